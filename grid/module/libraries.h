/* The shared libraries that a file needs, and those that a module carries. */
#pragma once

#include <grid/abi.h>

#include <libelf.h>

#include "base/process.h"

/* For elf_end. The file is only read, and may be of any kind. */
Elf *grid_elf_open(struct grid_bytes file);

/* Adds the names under a tag of its dynamic section: DT_NEEDED or DT_SONAME. */
void grid_libraries_name(struct grid_bytes file, int64_t tag, struct grid_argv *names);

/* They lie within the module. Places that it does not use are empty. */
void grid_libraries_find(struct grid_bytes module, struct grid_bytes libraries[GRID_LIBRARY_MAX]);
