/* Running host.sh on a host, and the release that goes with it. */
#include "fleet.h"

#include <sodium.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/line_reader.h"

/* All that a login shell ever sees. `read` leaves the rest of stdin to the script. */
#define BOOTSTRAP "read -r s; eval \"$(echo $s | base64 -d)\""
#define MARK "grid: "

enum { SSH_FAILED = 255, PRINTED_MAX = 1 << 20, SHOWN_MAX = 800 };

static const char *const release_files[] = {"bin/grid",
                                            "bin/gridd",
                                            "lib/libgrid.so.1",
                                            "libexec/grid-worker",
                                            "lib/grid/plugins/demo.so",
                                            "share/grid/gridd.service"};

static void append_base64_line(struct grid_buffer *out, struct grid_bytes bytes)
{
    size_t size = sodium_base64_encoded_len(bytes.size, sodium_base64_VARIANT_ORIGINAL);
    char *room = (char *)grid_buffer_reserve(out, size);
    if (!room)
        return;
    sodium_bin2base64(room, size, bytes.data, bytes.size,
                      sodium_base64_VARIANT_ORIGINAL)[size - 1] = '\n';
    grid_buffer_commit(out, size);
}

static enum grid_status read_installed(const char *name, struct grid_buffer *out)
{
    struct grid_path path;
    GRID_TRY(grid_path_installed(&path, name));
    return grid_file_read(path.text, GRID_MODULE_MAX, out);
}

enum grid_status fleet_load_release(struct fleet *fleet)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer script = {0}, all = {0};
    GRID_TRY(read_installed("share/grid/host.sh", &script));
    append_base64_line(&fleet->script, grid_buffer_bytes(&script));
    for (size_t i = 0; i < GRID_COUNT(release_files); i++)
        GRID_TRY(read_installed(release_files[i], &all));
    struct grid_digest digest = grid_digest_of(grid_buffer_bytes(&all));
    struct grid_hash hash = grid_hash_of(&digest);
    snprintf(fleet->release.text, sizeof fleet->release.text, GRID_VERSION "-%.12s",
             grid_hash_text(&hash).text);
    return GRID_OK;
}

static enum grid_status read_back(int fd, size_t limit, struct grid_buffer *out)
{
    lseek(fd, 0, SEEK_SET);
    return grid_fd_read(fd, "what it printed", limit, out);
}

/* Its streams are files in memory, so neither side can block on the other. */
static enum grid_status run_program(struct grid_argv *words, struct grid_bytes input, size_t limit,
                                    struct grid_buffer *output)
{
    GRID_CLEANUP(grid_fd_close) int in = memfd_create("deploy", MFD_CLOEXEC);
    GRID_CLEANUP(grid_fd_close) int out = memfd_create("deploy", MFD_CLOEXEC);
    GRID_CLEANUP(grid_fd_close) int err = memfd_create("deploy", MFD_CLOEXEC);
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer errors = {0};
    pid_t pid;
    int end = 0;
    GRID_TRY(grid_fd_write(in, "a file in memory", input));
    lseek(in, 0, SEEK_SET);
    GRID_TRY(grid_spawn(&(struct grid_spawn){words, NULL, (int[]){in, out, err}, 3}, &pid));
    waitpid(pid, &end, 0);
    if (end == 0)
        return read_back(out, limit, output);
    read_back(err, PRINTED_MAX, &errors);
    while (errors.end > 0 && strchr("\r\n", errors.memory[errors.end - 1]))
        errors.end--;
    grid_buffer_consume(&errors, errors.end - GRID_MIN(errors.end, SHOWN_MAX));
    return grid_fail(WEXITSTATUS(end) == SSH_FAILED ? GRID_ERR_UNREACHABLE : GRID_ERR_SYSTEM, "%s",
                     errors.end ? grid_buffer_text(&errors) : "it failed, and did not say why");
}

static enum grid_status pack(struct fleet *fleet)
{
    struct grid_path root;
    GRID_CLEANUP(grid_argv_fini) struct grid_argv words = {0};
    if (fleet->archive.end > 0)
        return GRID_OK;
    GRID_TRY(grid_path_installed(&root, "."));
    grid_argv_add_words(&words, "tar --dereference --mode=a+rX,go-w -cf - -I");
    grid_argv_add(&words, "gzip --fast");
    grid_argv_add(&words, "-C");
    grid_argv_add(&words, "%s", root.text);
    for (size_t i = 0; i < GRID_COUNT(release_files); i++)
        grid_argv_add(&words, "%s", release_files[i]);
    return grid_within(run_program(&words, GRID_NO_BYTES, GRID_MODULE_MAX, &fleet->archive),
                       "cannot pack the release");
}

void fleet_add_word(struct fleet_request *request, const char *format, ...)
{
    char word[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(word, sizeof word, format, arguments);
    va_end(arguments);
    grid_buffer_printf(&request->lines, "%.*s\n", (int)strcspn(word, "\n"), word);
}

void fleet_add_file(struct fleet_request *request, const char *name, struct grid_bytes bytes)
{
    fleet_add_word(request, "%s", name);
    append_base64_line(&request->lines, bytes);
}

/* A local host's node runs as this user, and keeps its files in GRID_HOME unless told otherwise. */
static enum grid_status write_header(const struct fleet *fleet, const struct fleet_host *host,
                                     const char *verb, struct fleet_request *header)
{
    struct grid_path folder, home = {""};
    GRID_TRY(host->is_local && !host->entry.folder
                 ? fleet_path(fleet, "hosts", &folder)
                 : grid_path_format(&folder, "%s", host->entry.folder ? host->entry.folder : ""));
    if (fleet->adopts && host->is_local &&
        strcmp(host->name, cli_text(fleet->applied, "founder")) == 0)
        GRID_TRY(grid_path_in_home(&home, "."));
    grid_buffer_append(&header->lines, grid_buffer_bytes(&fleet->script));
    fleet_add_word(header, "%s", verb);
    fleet_add_word(header, "%s-%s", fleet->name, host->name);
    fleet_add_word(header, "%s", host->is_local ? "local" : "ssh");
    fleet_add_word(header, "%s", folder.text);
    fleet_add_word(header, "%s", home.text);
    fleet_add_word(header, "%s", host->entry.user ? host->entry.user : "");
    fleet_add_word(header, "%s", fleet->release.text);
    return GRID_OK;
}

static enum grid_status write_command(const struct fleet *fleet, const struct fleet_host *host,
                                      struct grid_argv *words)
{
    struct grid_path config;
    if (host->is_local) {
        grid_argv_add_words(words, "sh -c");
        grid_argv_add(words, BOOTSTRAP);
        return GRID_OK;
    }
    if (fleet->ssh_config)
        GRID_TRY(fleet_locate(fleet, fleet->ssh_config, &config));
    grid_argv_add_words(words, "ssh -T -o ConnectTimeout=20 -o ServerAliveInterval=15");
    if (fleet->ssh_config)
        grid_argv_add(words, "-F%s", config.text);
    grid_argv_add(words, "--");
    grid_argv_add(words, "%s", host->entry.ssh);
    grid_argv_add(words, "sh -c '" BOOTSTRAP "'");
    return GRID_OK;
}

static enum grid_status run_script(struct fleet *fleet, const struct fleet_host *host,
                                   const char *verb, const struct fleet_request *request,
                                   struct grid_buffer *printed)
{
    GRID_CLEANUP(fleet_request_fini) struct fleet_request whole = {0};
    GRID_CLEANUP(grid_argv_fini) struct grid_argv words = {0};
    GRID_TRY(write_header(fleet, host, verb, &whole));
    grid_buffer_append(&whole.lines, grid_buffer_bytes(&request->lines));
    fleet_add_word(&whole, "%s", "");
    if (request->sends_release) {
        GRID_TRY(pack(fleet));
        grid_buffer_append(&whole.lines, grid_buffer_bytes(&fleet->archive));
    }
    if (whole.lines.failed || request->lines.failed)
        return grid_fail_memory();
    GRID_TRY(write_command(fleet, host, &words));
    return run_program(&words, grid_buffer_bytes(&whole.lines), PRINTED_MAX, printed);
}

/* Only marked lines are output, as a login may print lines of its own. */
enum grid_status fleet_run(struct fleet *fleet, const struct fleet_host *host, const char *verb,
                           const struct fleet_request *request)
{
    GRID_CLEANUP(grid_reader_fini) struct grid_reader printed = {.fd = -1, .ended = true};
    request = request ? request : &(const struct fleet_request){0};
    GRID_TRY(
        grid_within(run_script(fleet, host, verb, request, &printed.buffer), "%s", host->name));
    for (struct grid_bytes line; request->output && (line = grid_reader_field(&printed)).size > 0;)
        if (grid_bytes_skip(&line, MARK))
            grid_buffer_printf(request->output, "%.*s\n", GRID_SHOW(line));
    return GRID_OK;
}
