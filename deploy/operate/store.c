/* The store commands. */
#include "commands.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "wire/archive.h"
#include "wire/credential.h"

static enum grid_status read_through(struct grid_archive *archive, int fd)
{
    enum { READ_SIZE = 1 << 20 };
    for (;;) {
        struct grid_frame entry;
        enum grid_status status;
        uint8_t *room = grid_buffer_reserve(&archive->bytes, READ_SIZE);
        ssize_t size = room ? read(fd, room, READ_SIZE) : -1;
        if (size < 0)
            return grid_fail_errno("cannot read it");
        grid_buffer_commit(&archive->bytes, (size_t)size);
        while ((status = grid_archive_take(archive, size == 0, &entry)) == GRID_OK)
            continue;
        if (status != GRID_ERR_PENDING)
            return status == GRID_ERR_EMPTY ? GRID_OK : status;
    }
}

static enum grid_status check_backup(struct cli *cli, int fd)
{
    struct grid_archive archive = {0};
    enum grid_status status = read_through(&archive, fd);
    grid_buffer_fini(&archive.bytes);
    return grid_within(status, "%s", cli->args[0]);
}

struct origin {
    bool is_empty, is_backup;
    uint8_t cluster[GRID_CLUSTER_ID_SIZE]; /* zeroed if it does not say */
};

static struct origin read_origin(int fd)
{
    struct origin origin = {0};
    struct grid_archive archive = {0};
    struct grid_frame entry;
    uint8_t start[128];
    ssize_t size = pread(fd, start, sizeof start, 0);
    grid_buffer_append(&archive.bytes, grid_bytes_of(start, (size_t)GRID_MAX(size, 0)));
    if (grid_archive_take(&archive, true, &entry) == GRID_OK) {
        struct grid_cursor record = grid_cursor_over(entry.body);
        if (grid_cursor_varint(&record) == GRID_ARCHIVE_ORIGIN_ID &&
            grid_cursor_varint(&record) == sizeof origin.cluster)
            grid_cursor_copy(&record, origin.cluster, sizeof origin.cluster);
    }
    origin.is_empty = size == 0;
    origin.is_backup = archive.started;
    grid_buffer_fini(&archive.bytes);
    return origin;
}

static struct origin replaced = {.is_empty = true};
static struct grid_outcome missing_files; /* of a backup that is whole, but for some files */

/* The node names the files that it lacks only after it has sent all the rest. */
static enum grid_status receive(struct cli *cli, int fd)
{
    enum grid_status status = grid_store_backup(cli->client, fd);
    if (status != GRID_ERR_DAMAGED || fd == STDOUT_FILENO)
        return status;
    grid_outcome_keep(&missing_files, status);
    if (lseek(fd, 0, SEEK_SET) == 0 && check_backup(cli, fd) == GRID_OK)
        return GRID_OK;
    return grid_outcome_raise(&missing_files);
}

static enum grid_status back_up(struct cli *cli, int fd)
{
    GRID_TRY(receive(cli, fd));
    if (cli->force || replaced.is_empty)
        return GRID_OK;
    if (!sodium_is_zero(replaced.cluster, sizeof replaced.cluster) &&
        memcmp(replaced.cluster, read_origin(fd).cluster, sizeof replaced.cluster) != 0)
        return grid_fail(GRID_ERR_CONFLICT,
                         "%s is a backup of another cluster: name another file, or add --force",
                         cli->args[0]);
    if (missing_files.status != GRID_OK)
        return grid_fail(GRID_ERR_CONFLICT,
                         "%s may have what this backup would lack, so name another file, or add "
                         "--force: %s",
                         cli->args[0], missing_files.message);
    return GRID_OK;
}

/* Only a backup is replaced, so that a mistyped path costs no other file. */
enum grid_status cli_store_backup(struct cli *cli)
{
    const char *path = cli->args[0];
    struct stat old;
    if (strcmp(path, "-") != 0 && stat(path, &old) == 0 && S_ISREG(old.st_mode)) {
        GRID_CLEANUP(grid_fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
        replaced = read_origin(fd);
    }
    if (!replaced.is_empty && !replaced.is_backup)
        return grid_fail(GRID_ERR_CONFLICT, "%s exists and is not a backup: name another file",
                         path);
    GRID_TRY(cli_write_to(cli, path, back_up));
    return grid_within(grid_outcome_raise(&missing_files), "%s is saved, but not complete", path);
}

static enum grid_status restore(struct cli *cli, int fd)
{
    GRID_TRY(
        cli_confirm(cli, "replacing every module, queue and job with those in %s", cli->args[0]));
    return grid_within(grid_store_restore(cli->client, fd), "%s", cli->args[0]);
}

enum grid_status cli_store_restore(struct cli *cli)
{
    return cli_read_from(cli, cli->args[0], restore);
}

enum grid_status cli_store_check(struct cli *cli)
{
    if (cli->arg_count == 0)
        GRID_TRY(cli_connect(cli));
    GRID_TRY(cli->arg_count > 0 ? cli_read_from(cli, cli->args[0], check_backup)
                                : grid_store_check(cli->client));
    printf("the %s is sound\n", cli->arg_count > 0 ? "backup" : "store");
    return GRID_OK;
}
