#include "files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum grid_status cli_read_file(const char *path, size_t limit, struct grid_buffer *out)
{
    return strcmp(path, "-") == 0 ? grid_fd_read(STDIN_FILENO, "stdin", limit, out)
                                  : grid_file_read(path, limit, out);
}

enum grid_status cli_read_from(struct cli *cli, const char *path, cli_stream *use)
{
    struct stat info;
    GRID_CLEANUP(grid_fd_close)
    int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return grid_fail_errno("cannot read %s", path);
    if (fstat(fd, &info) == 0 && S_ISDIR(info.st_mode))
        return grid_fail(GRID_ERR_INVALID, "%s is a folder: name a file", path);
    return use(cli, fd);
}

static const int fatal_signals[] = {SIGINT, SIGTERM, SIGHUP};

/* The file that is being written, which a signal must not leave behind. */
static struct {
    struct grid_path path;
    struct sigaction before[GRID_COUNT(fatal_signals)];
} draft;

static void unguard_draft(void)
{
    for (size_t i = 0; i < GRID_COUNT(fatal_signals); i++)
        sigaction(fatal_signals[i], &draft.before[i], NULL);
}

static void on_fatal_signal(int number)
{
    unlink(draft.path.text);
    unguard_draft();
    raise(number);
}

static void guard_draft(void)
{
    for (size_t i = 0; i < GRID_COUNT(fatal_signals); i++)
        sigaction(fatal_signals[i], NULL, &draft.before[i]);
    for (size_t i = 0; i < GRID_COUNT(fatal_signals); i++)
        if (draft.before[i].sa_handler != SIG_IGN) /* as under nohup */
            sigaction(fatal_signals[i], &(struct sigaction){.sa_handler = on_fatal_signal}, NULL);
}

static enum grid_status write_through_draft(struct cli *cli, const char *path, cli_stream *fill)
{
    GRID_CLEANUP(grid_fd_close) int fd = mkostemp(draft.path.text, O_CLOEXEC);
    if (fd < 0)
        return grid_fail_errno("cannot write %s", path);
    enum grid_status status = fill(cli, fd);
    if (status == GRID_OK)
        status = fsync(fd) == 0 ? grid_file_publish(draft.path.text, path, GRID_SAVE_REPLACE)
                                : grid_fail_errno("cannot write %s", path);
    if (status != GRID_OK)
        unlink(draft.path.text);
    return status;
}

enum grid_status cli_write_to(struct cli *cli, const char *path, cli_stream *fill)
{
    struct stat old;
    if (strcmp(path, "-") == 0 && !isatty(STDOUT_FILENO))
        return fill(cli, STDOUT_FILENO);
    if (strcmp(path, "-") == 0 || (stat(path, &old) == 0 && !S_ISREG(old.st_mode)))
        return cli_fail_usage(cli, "cannot write it to '%s': name a file, or - for a pipe", path);
    GRID_TRY(grid_path_format(&draft.path, "%s.partial-XXXXXX", path));
    guard_draft();
    enum grid_status status = write_through_draft(cli, path, fill);
    unguard_draft();
    return status;
}

enum grid_status cli_open_temporary(FILE **file)
{
    struct grid_path path;
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : P_tmpdir;
    GRID_TRY(grid_path_format(&path, "%s/grid-XXXXXX", folder));
    int fd = mkostemp(path.text, O_CLOEXEC);
    if (fd >= 0 && unlink(path.text) == 0 && (*file = fdopen(fd, "w+")))
        return GRID_OK;
    enum grid_status status = grid_fail_errno("cannot make a temporary file in %s", folder);
    grid_fd_close(&fd);
    return status;
}

/* Machines and containers may share a home, and a process id means something only in its own. */
static uint32_t name_process_space(void)
{
    struct {
        char host[HOST_NAME_MAX + 8];
        char namespace[64];
    } space = {0};
    uint32_t hash[crypto_generichash_BYTES_MIN / sizeof(uint32_t)];
    gethostname(space.host, sizeof space.host);
    (void)!readlink("/proc/self/ns/pid", space.namespace, sizeof space.namespace);
    crypto_generichash((uint8_t *)hash, sizeof hash, (uint8_t *)&space, sizeof space, NULL, 0);
    return hash[0];
}

static bool is_abandoned(int folder_fd, const char *name, uint32_t own_space)
{
    enum { FOREIGN_KEPT_S = 7 * 86400 };
    struct stat info;
    char *end;
    pid_t pid = (pid_t)strtol(name, &end, 10);
    if (pid <= 0 || *end != '-')
        return false;
    if (strtoul(end + 1, NULL, 16) == own_space)
        return kill(pid, 0) != 0 && errno == ESRCH;
    return fstatat(folder_fd, name, &info, 0) == 0 && info.st_mtime + FOREIGN_KEPT_S < time(NULL);
}

enum grid_status cli_choose_scratch(struct grid_path *path, const char *suffix)
{
    struct grid_path folder;
    uint32_t space = name_process_space();
    GRID_TRY(grid_path_in_home(&folder, "run"));
    GRID_TRY(grid_folder_make(folder.text, 0700));
    DIR *listing = opendir(folder.text);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (is_abandoned(dirfd(listing), entry->d_name, space) &&
            grid_path_format(path, "%s/%s", folder.text, entry->d_name) == GRID_OK)
            grid_folder_remove(path->text);
    if (listing)
        closedir(listing);
    return grid_path_format(path, "%s/%d-%08x-%08x%s", folder.text, getpid(), space,
                            randombytes_random(), suffix);
}

bool cli_is_c(const char *path)
{
    return fnmatch("*.c", path, 0) == 0;
}

bool cli_is_cxx(const char *path)
{
    return fnmatch("*.@(cc|cpp|cxx|c++|C)", path, FNM_EXTMATCH) == 0;
}

bool cli_is_source(const char *path)
{
    return cli_is_c(path) || cli_is_cxx(path);
}
