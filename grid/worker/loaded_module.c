#include "loaded_module.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/sanitizer.h"
#include "module/libraries.h"

/* Were it not sealed, a task could grow it past the memory cap. */
static enum grid_status open_library(struct grid_bytes library, int place)
{
    int fd = memfd_create("library", MFD_ALLOW_SEALING);
    enum grid_status status = grid_fd_write(fd, "a library that it carries", library);
    if (status == GRID_OK &&
        (fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_WRITE) != 0 ||
         dup2(fd, place) < 0))
        status = grid_fail_errno("cannot open a library that it carries");
    grid_fd_close(&fd);
    return status;
}

enum grid_status grid_map_file(int fd, struct grid_bytes *file)
{
    struct stat info;
    void *memory = fstat(fd, &info) == 0
                       ? mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                       : MAP_FAILED;
    if (memory == MAP_FAILED)
        return grid_fail_errno("cannot read it");
    *file = grid_bytes_of(memory, (size_t)info.st_size);
    return GRID_OK;
}

void grid_unmap_file(struct grid_bytes file)
{
    munmap((void *)file.data, file.size);
}

enum grid_status grid_loaded_module_open(struct grid_loaded_module *loaded, int fd)
{
    struct grid_bytes libraries[GRID_LIBRARY_MAX];
    GRID_TRY(grid_map_file(fd, &loaded->file));
    GRID_TRY(grid_manifest_read(loaded->file, &loaded->manifest));
    grid_libraries_find(loaded->file, libraries);
    for (int i = 0; i < GRID_LIBRARY_MAX && libraries[i].size > 0; i++)
        GRID_TRY(open_library(libraries[i], GRID_LIBRARY_FD + i));
    return GRID_OK;
}

static enum grid_status explain_load_failure(const char *path)
{
    static const char *const remedies[][2] = {
        {"undefined symbol", "link the library that has it, as in grid build ... -- -lz"},
        {"cannot open shared object",
         "the node lacks it, so build the module with --carry and the library's path"},
        {"version `", "it was built against a newer library than the node has, so build it on a "
                      "system as old as the node's"},
        {"static TLS", "that library cannot be loaded into a running program, so build it with "
                       "-ftls-model=global-dynamic"}};
    struct grid_bytes reason = grid_bytes_text(dlerror());
    if (grid_bytes_skip(&reason, path))
        grid_bytes_skip(&reason, ": ");
    for (size_t i = 0; i < GRID_COUNT(remedies); i++)
        if (memmem(reason.data, reason.size, remedies[i][0], strlen(remedies[i][0])))
            return grid_fail(GRID_ERR_MODULE, "%.*s: %s", GRID_SHOW(reason), remedies[i][1]);
    return grid_fail(GRID_ERR_MODULE, "%.*s", GRID_SHOW(reason));
}

/* ISO C has no cast from dlsym's pointer to a function's. */
void (*grid_loaded_module_find(const struct grid_loaded_module *loaded, const char *name))(void)
{
    void (*function)(void);
    void *symbol = dlsym(loaded->handle, name);
    memcpy(&function, &symbol, sizeof function);
    return function;
}

static enum grid_status find_exports(struct grid_loaded_module *loaded)
{
    loaded->entries = calloc(loaded->manifest.task_count, sizeof *loaded->entries);
    if (!loaded->entries)
        return grid_fail_memory();
    for (size_t i = 0; i < loaded->manifest.task_count; i++) {
        char name[sizeof "grid_entry_" + GRID_NAME_MAX];
        snprintf(name, sizeof name, "grid_entry_%s", loaded->manifest.tasks[i].name);
        loaded->entries[i] = grid_loaded_module_find(loaded, name);
        if (!loaded->entries[i])
            return grid_fail(
                GRID_ERR_MODULE,
                "it does not export %s: let grid_* through the linker's version script", name);
    }
    loaded->init = (grid_init_hook *)grid_loaded_module_find(loaded, "grid_module_init");
    loaded->teardown =
        (grid_teardown_hook *)grid_loaded_module_find(loaded, "grid_module_teardown");
    loaded->flush_stream = (void *(*)(void *))grid_loaded_module_find(loaded, "_ZNSo5flushEv");
    loaded->cout = loaded->flush_stream ? dlsym(loaded->handle, "_ZSt4cout") : NULL;
    return GRID_OK;
}

enum grid_status grid_loaded_module_load(struct grid_loaded_module *loaded, const char *path)
{
    /* The module stands where a program would: first for itself and its libraries, and seen by any
     * that are loaded later. Without DEEPBIND, its own crc32() or error() would lose to one in a
     * library that the worker has loaded. A sanitizer forbids that, as it relies on coming first.
     */
    loaded->handle = dlopen(path, RTLD_NOW | RTLD_GLOBAL | (GRID_SANITIZED ? 0 : RTLD_DEEPBIND));
    return loaded->handle ? find_exports(loaded) : explain_load_failure(path);
}

void grid_loaded_module_flush(const struct grid_loaded_module *loaded)
{
    if (loaded->cout && *(void **)loaded->cout) /* constructed */
        loaded->flush_stream(loaded->cout);
    /* Their locks would cost more than a small task does. */
    if (__fpending(stdout))
        fflush(stdout);
    if (__fpending(stderr))
        fflush(stderr);
}
