#include "libraries.h"

#include <gelf.h>
#include <pthread.h>
#include <stdlib.h>

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

Elf *grid_elf_open(struct grid_bytes file)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    return elf_memory((char *)file.data, file.size);
}

void grid_libraries_name(struct grid_bytes file, int64_t tag, struct grid_argv *names)
{
    enum { ENTRIES_MAX = 4096 };
    Elf *elf = grid_elf_open(file);
    GElf_Shdr header;
    GElf_Dyn entry;
    Elf_Scn *section = NULL;
    while ((section = elf_nextscn(elf, section)) &&
           !(gelf_getshdr(section, &header) && header.sh_type == SHT_DYNAMIC))
        continue;
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    for (int i = 0; data && i < ENTRIES_MAX && gelf_getdyn(data, i, &entry); i++) {
        const char *name =
            entry.d_tag == tag ? elf_strptr(elf, header.sh_link, entry.d_un.d_val) : NULL;
        if (name)
            grid_argv_add(names, "%.4096s", name);
    }
    elf_end(elf);
}

void grid_libraries_find(struct grid_bytes module, struct grid_bytes libraries[GRID_LIBRARY_MAX])
{
    Elf *elf = grid_elf_open(module);
    GElf_Shdr header;
    size_t names = 0, prefix_size = strlen(GRID_LIBRARY_SECTION);
    memset(libraries, 0, GRID_LIBRARY_MAX * sizeof *libraries);
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (!name || strncmp(name, GRID_LIBRARY_SECTION, prefix_size) != 0)
            continue;
        unsigned long place = strtoul(name + prefix_size, NULL, 10);
        if (place < GRID_LIBRARY_MAX && header.sh_offset <= module.size &&
            header.sh_size <= module.size - header.sh_offset)
            libraries[place] =
                grid_bytes_of((const char *)module.data + header.sh_offset, header.sh_size);
    }
    elf_end(elf);
}
