/* grid new and grid build. */
#include "commands.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void add_compiler(struct grid_argv *command, char *const *sources, size_t count)
{
    bool cxx = false;
    for (size_t i = 0; i < count; i++)
        cxx |= cli_is_cxx(sources[i]);
    const char *chosen = getenv(cxx ? "CXX" : "CC");
    grid_argv_add_words(command, chosen && *chosen ? chosen : cxx ? "c++" : "cc");
    grid_argv_add_words(command, "-shared -fPIC -pthread -O2 -g -Wall -fstack-protector-strong");

    /* As in a program, its symbols are visible to its libraries, so that a variable which a header
     * defines exists once, and its own uses of them are bound as it is linked. */
    grid_argv_add_words(command, "-fno-semantic-interposition -Wl,-Bsymbolic");
}

/* Of several maps that fit a path, the compiler takes the last. */
static void hide_build_paths(struct grid_argv *command, const char *tree, const char *first_source)
{
    char *folder = get_current_dir_name();
    if (folder && strcmp(folder, "/") != 0)
        grid_argv_add(command, "-ffile-prefix-map=%s=.", folder);
    free(folder);
    int folder_size = (int)(basename(first_source) - first_source);
    if (folder_size > 0)
        grid_argv_add(command, "-ffile-prefix-map=%.*s=", folder_size, first_source);
    grid_argv_add(command, "-ffile-prefix-map=%sinclude=grid-sdk", tree);
}

static void add_source(struct grid_argv *command, const char *path)
{
    if (cli_is_c(path)) /* which a C++ compiler would take for C++ */
        grid_argv_add_words(command, "-x c");
    grid_argv_add(command, "%s%s", path[0] == '-' || path[0] == '@' ? "./" : "", path);
    if (cli_is_c(path))
        grid_argv_add_words(command, "-x none");
}

enum grid_status cli_run_tool(struct grid_argv *command, const char *package)
{
    pid_t pid;
    int end;
    const int fds[] = {-1, STDERR_FILENO, STDERR_FILENO};
    GRID_TRY(grid_within(grid_spawn(&(struct grid_spawn){command, .fds = fds, .fd_count = 3}, &pid),
                         "this takes Debian's %s, or its like", package));
    if (waitpid(pid, &end, 0) != pid || end != 0)
        return grid_fail(GRID_ERR_INVALID, "the build failed");
    return GRID_OK;
}

enum grid_status cli_compile(const struct cli *cli, char *const *sources, size_t count,
                             const char *output, bool for_debugger)
{
    struct grid_path tree;
    GRID_TRY(grid_path_installed(&tree, ""));
    for (size_t i = 0; i < count; i++)
        if (access(sources[i], R_OK) != 0)
            return grid_fail_errno("cannot read %s", sources[i]);

    GRID_CLEANUP(grid_argv_fini) struct grid_argv command = {0};
    add_compiler(&command, sources, count);
    if (for_debugger)
        grid_argv_add(&command, "-Og");
    else
        hide_build_paths(&command, tree.text, sources[0]);
    grid_argv_add(&command, "-I%sinclude", tree.text);
    grid_argv_add(&command, "-o");
    grid_argv_add(&command, "%s", output);
    for (size_t i = 0; i < count; i++)
        add_source(&command, sources[i]);
    for (size_t i = 0; i < cli->flag_count; i++)
        grid_argv_add(&command, "%s", cli->flags[i]);
    for (size_t i = 0; i < cli->carried.count; i++)
        add_source(&command, cli->carried.items[i]);
    grid_argv_add(&command, "-L%slib", tree.text);
    grid_argv_add_words(&command, "-Wl,--as-needed -lgrid -lm");
    GRID_TRY(cli_run_tool(&command, "build-essential"));
    if (cli->carried.count == 0)
        return GRID_OK;
    enum grid_status status =
        cli_carry_in(output, (char *const *)cli->carried.items, cli->carried.count);
    if (status != GRID_OK)
        unlink(output);
    return status;
}

enum grid_status cli_read_manifest(const char *path, struct grid_manifest *manifest)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer module = {0};
    GRID_TRY(grid_file_read(path, GRID_MODULE_MAX, &module));
    return grid_manifest_read(grid_buffer_bytes(&module), manifest);
}

enum grid_status cli_build(struct cli *cli)
{
    struct grid_path usual;
    const char *name = basename(cli->args[0]);
    GRID_TRY(grid_path_format(&usual, "%.*s.so", (int)strcspn(name, "."), name));
    const char *output = cli->output ? cli->output : usual.text;
    if (cli_is_source(output))
        return cli_fail_usage(cli, "invalid -o '%s': that would overwrite a source", output);
    GRID_TRY(cli_compile(cli, cli->args, cli->arg_count, output, false));
    GRID_CLEANUP(grid_manifest_fini) struct grid_manifest manifest = {0};
    if (cli_read_manifest(output, &manifest) != GRID_OK)
        cli_note("a node like this machine would refuse %s: %s", output, grid_last_error());
    return GRID_OK;
}

static enum grid_status copy_template(const char *template, const char *folder, const char *file,
                                      const char *name)
{
    struct grid_path tree, from, to;
    GRID_TRY(grid_path_installed(&tree, "share/grid/templates"));
    GRID_TRY(grid_path_format(&from, "%s/%s", tree.text, template));
    GRID_TRY(grid_path_format(&to, "%s/%s", folder, file));
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer text = {0}, filled = {0};
    GRID_TRY(grid_file_read(from.text, GRID_SMALL_FILE_MAX, &text));
    const char *rest = grid_buffer_text(&text);
    for (const char *mark; (mark = strstr(rest, "@NAME@")); rest = mark + strlen("@NAME@"))
        grid_buffer_printf(&filled, "%.*s%s", (int)(mark - rest), rest, name);
    grid_buffer_printf(&filled, "%s", rest);
    GRID_TRY(grid_buffer_status(&filled));
    return grid_file_save(to.text, grid_buffer_bytes(&filled), 0666, GRID_SAVE_NEW);
}

enum grid_status cli_new(struct cli *cli)
{
    const char *folder = cli->args[0], *name = basename(folder);
    struct grid_path source;
    GRID_TRY(cli_misuse(cli, grid_module_check_name(grid_bytes_text(name))));
    GRID_TRY(grid_path_format(&source, "%s.c", name));
    if (mkdir(folder, 0777) != 0)
        return grid_fail_errno("cannot make the folder %s", folder);
    GRID_TRY(copy_template("module.c", folder, source.text, name));
    GRID_TRY(copy_template("Makefile", folder, "Makefile", name));
    cli_note("made %s/%s. Next:\n"
             "grid run %s/%s square 12\n"
             "grid push %s/%s\n"
             "grid call %s.greet world",
             folder, source.text, folder, source.text, folder, source.text, name);
    return GRID_OK;
}
