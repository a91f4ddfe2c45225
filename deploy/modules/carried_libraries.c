/* Having a module carry libraries. Whatever needs one of them is made to need it by the path of its
 * descriptor instead, so that no library of the node's or the worker's can stand in for it. */
#include "commands.h"

#include <stdlib.h>

#include "module/libraries.h"

struct libraries {
    char *const *paths;
    size_t count;
    struct grid_path folder; /* with a copy of each, named by its number */
    struct grid_argv names;  /* by which others need each */
    bool is_needed[GRID_LIBRARY_MAX];
};

/* One that has no SONAME is needed by the name of its file. */
static enum grid_status copy_library(struct libraries *libraries, size_t place)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer file = {0};
    struct grid_path copy;
    size_t names_size = libraries->names.words.end;
    GRID_TRY(grid_file_read(libraries->paths[place], GRID_MODULE_MAX, &file));
    if (!grid_bytes_start_with(grid_buffer_bytes(&file), grid_bytes_text(ELFMAG)))
        return grid_fail(GRID_ERR_INVALID, "%s is no shared library, so it cannot be carried",
                         libraries->paths[place]);
    grid_libraries_name(grid_buffer_bytes(&file), DT_SONAME, &libraries->names);
    if (libraries->names.words.end == names_size)
        grid_argv_add(&libraries->names, "%s", basename(libraries->paths[place]));
    GRID_TRY(grid_path_format(&copy, "%s/%zu", libraries->folder.text, place));
    return grid_file_save(copy.text, grid_buffer_bytes(&file), 0700, GRID_SAVE_REPLACE);
}

static enum grid_status redirect(struct libraries *libraries, const char *path)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer file = {0};
    GRID_CLEANUP(grid_argv_fini) struct grid_argv needed = {0}, command = {0};
    char **names = grid_argv_array(&libraries->names);
    GRID_TRY(names ? grid_file_read(path, GRID_MODULE_MAX, &file) : grid_fail_memory());
    grid_libraries_name(grid_buffer_bytes(&file), DT_NEEDED, &needed);
    grid_argv_add(&command, "patchelf");
    bool needs_any = false;
    char **needed_names = grid_argv_array(&needed);
    for (char **name = needed_names; name && *name; name++) {
        for (size_t i = 0; i < libraries->count; i++) {
            if (strcmp(basename(*name), basename(names[i])) != 0)
                continue;
            libraries->is_needed[i] = needs_any = true;
            grid_argv_add(&command, "--replace-needed");
            grid_argv_add(&command, "%s", *name);
            grid_argv_add(&command, "/proc/self/fd/%zu", GRID_LIBRARY_FD + i);
        }
    }
    grid_argv_add(&command, "%s", path);
    if (needs_any)
        return cli_run_tool(&command, "patchelf");
    return needed_names ? GRID_OK : grid_fail_memory();
}

/* The sections go in first, as objcopy cannot lay out again what patchelf has moved. */
static enum grid_status embed(const struct libraries *libraries, const char *module,
                              const char *draft)
{
    GRID_CLEANUP(grid_argv_fini) struct grid_argv command = {0};
    grid_argv_add(&command, "objcopy");
    for (size_t i = 0; i < libraries->count; i++)
        grid_argv_add(&command, "--add-section=" GRID_LIBRARY_SECTION "%zu=%s/%zu", i,
                      libraries->folder.text, i);
    grid_argv_add(&command, "%s%s", module[0] == '/' ? "" : "./", module);
    grid_argv_add(&command, "%s", draft);
    return cli_run_tool(&command, "binutils");
}

static enum grid_status carry(struct libraries *libraries, const char *module)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer file = {0};
    struct grid_bytes carried[GRID_LIBRARY_MAX];
    struct grid_path path;
    GRID_TRY(grid_file_read(module, GRID_MODULE_MAX, &file));
    grid_libraries_find(grid_buffer_bytes(&file), carried);
    if (carried->size > 0)
        return grid_fail(GRID_ERR_CONFLICT, "%s carries libraries already: link it again first",
                         module);
    for (size_t i = 0; i < libraries->count; i++)
        GRID_TRY(copy_library(libraries, i));
    for (size_t i = 0; i <= libraries->count; i++) {
        GRID_TRY(grid_path_format(&path, "%s/%zu", libraries->folder.text, i));
        if (i == libraries->count)
            GRID_TRY(embed(libraries, module, path.text));
        GRID_TRY(redirect(libraries, path.text));
    }
    for (size_t i = 0; i < libraries->count; i++)
        if (!libraries->is_needed[i])
            return grid_fail(
                GRID_ERR_INVALID,
                "neither the module nor what it carries uses %s: link it, or leave it out",
                libraries->paths[i]);
    grid_buffer_clear(&file);
    GRID_TRY(grid_file_read(path.text, GRID_MODULE_MAX, &file));
    return grid_file_save(module, grid_buffer_bytes(&file), 0777, GRID_SAVE_REPLACE);
}

enum grid_status cli_carry_in(const char *module, char *const *paths, size_t count)
{
    struct libraries libraries = {paths, count};
    if (count > GRID_LIBRARY_MAX)
        return grid_fail(GRID_ERR_LIMIT, "a module may carry %d libraries at most",
                         GRID_LIBRARY_MAX);
    GRID_TRY(
        grid_path_format(&libraries.folder, "%s%s.XXXXXX", module[0] == '/' ? "" : "./", module));
    if (!mkdtemp(libraries.folder.text))
        return grid_fail_errno("cannot make a folder beside %s", module);
    enum grid_status status = carry(&libraries, module);
    grid_folder_remove(libraries.folder.text);
    grid_argv_fini(&libraries.names);
    return status;
}

enum grid_status cli_carry(struct cli *cli)
{
    return cli_carry_in(cli->args[0], cli->args + 1, cli->arg_count - 1);
}
