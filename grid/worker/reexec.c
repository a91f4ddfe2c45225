#include "reexec.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "base/sanitizer.h"
#include "base/units.h"
#include "module/libraries.h"
#include "ring/launch.h"

char **grid_program_arguments;

static bool is_loaded(const char *name)
{
    void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    return library && dlclose(library) == 0;
}

static bool is_allocator(const char *name, struct grid_path *path)
{
    static const char *const folders[] = {"/usr/local/lib", "/usr/local/lib64",
                                          GRID_MULTIARCH_FOLDER, "/usr/lib64", "/usr/lib"};
    for (size_t i = 0; i < GRID_COUNT(folders); i++) {
        struct grid_bytes file;
        int fd = grid_path_format(path, "%s/%s", folders[i], name) == GRID_OK
                     ? open(path->text, O_RDONLY | O_CLOEXEC)
                     : -1;
        bool is_there = fd >= 0 && grid_map_file(fd, &file) == GRID_OK;
        grid_fd_close(&fd);
        if (!is_there)
            continue;
        bool has_malloc = grid_defines_function(file, SHT_DYNSYM, "malloc");
        grid_unmap_file(file);
        return has_malloc;
    }
    return false;
}

/* The first of the module's libraries to have a malloc, as those after libc lose to it. It will
 * load before the process is confined, so only the system's own folders are searched. LD_PRELOAD
 * would split a name at a space or a colon. */
static bool find_allocator(struct grid_bytes module, struct grid_path *path)
{
    struct grid_argv needed = {0};
    bool found = false;
    grid_libraries_name(module, DT_NEEDED, &needed);
    for (char **name = grid_argv_array(&needed);
         name && *name && !found && strcmp(*name, LIBC_SO) != 0; name++)
        found = !strpbrk(*name, "/ :$") && !is_loaded(*name) && is_allocator(*name, path);
    grid_argv_fini(&needed);
    return found;
}

/* A sanitizer and valgrind, which is preloaded, take the place of every allocator. The compiler's
 * unwinder must come before any that the allocator needs, as it does in a program, or an exception
 * would be thrown by one and resumed by the other. */
static bool preload_allocator(const struct grid_loaded_module *loaded)
{
    struct grid_path allocator, list;
    return !GRID_SANITIZED && !getenv("LD_PRELOAD") && find_allocator(loaded->file, &allocator) &&
           grid_path_format(&list, "%s " LIBGCC_S_SO, allocator.text) == GRID_OK &&
           setenv("LD_PRELOAD", list.text, 1) == 0;
}

enum grid_status grid_restart_for(const struct grid_loaded_module *loaded)
{
    struct rlimit stack;
    struct grid_path program;
    getrlimit(RLIMIT_STACK, &stack);
    bool needs_stack = loaded->manifest.stack && loaded->manifest.stack != stack.rlim_cur;
    if (needs_stack &&
        setrlimit(RLIMIT_STACK, &(struct rlimit){loaded->manifest.stack, stack.rlim_max}) != 0)
        return grid_fail_errno("it needs a stack of %s, which ulimit -Hs must allow",
                               grid_size_text(loaded->manifest.stack).text);
    if (!preload_allocator(loaded) && !needs_stack)
        return GRID_OK;
    GRID_TRY(grid_path_installed(&program, GRID_WORKER_PATH));
    execv(program.text, grid_program_arguments);
    return grid_fail_errno("cannot run %s", program.text);
}
