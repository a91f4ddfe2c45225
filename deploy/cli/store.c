/* The store commands. */
#include "cli.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "terminal.h"
#include "wire/archive.h"

/* Only a backup is replaced, so that a slip of the hand costs no other file. */
static enum grid_status check_replaceable(const char *path)
{
    struct grid_archive archive = {0};
    struct grid_frame entry;
    uint8_t start[64];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd >= 0 ? read(fd, start, sizeof start) : 0;
    grid_fd_close(&fd);
    grid_buffer_append(&archive.bytes, grid_bytes_of(start, (size_t)GRID_MAX(size, 0)));
    grid_archive_take(&archive, true, &entry);
    grid_buffer_fini(&archive.bytes);
    if (size != 0 && !archive.started)
        return grid_fail(GRID_ERR_CONFLICT, "%s exists and is not a backup: name another file",
                         path);
    return GRID_OK;
}

static enum grid_status back_up(struct cli *cli, int fd)
{
    return grid_store_backup(cli->client, fd);
}

enum grid_status cli_store_backup(struct cli *cli)
{
    struct stat old;
    if (stat(cli->words[0], &old) == 0 && S_ISREG(old.st_mode))
        GRID_TRY(check_replaceable(cli->words[0]));
    return cli_write_to(cli, cli->words[0], back_up);
}

static enum grid_status restore(struct cli *cli, int fd)
{
    GRID_TRY(
        cli_confirm(cli, "replacing every module, queue and job with those in %s", cli->words[0]));
    return grid_within(grid_store_restore(cli->client, fd), "%s", cli->words[0]);
}

enum grid_status cli_store_restore(struct cli *cli)
{
    return cli_read_from(cli, cli->words[0], restore);
}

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
    return grid_within(status, "%s", cli->words[0]);
}

enum grid_status cli_store_check(struct cli *cli)
{
    if (cli->word_count == 0)
        GRID_TRY(cli_connect(cli));
    GRID_TRY(cli->word_count > 0 ? cli_read_from(cli, cli->words[0], check_backup)
                                 : grid_store_check(cli->client));
    printf("the %s is sound\n", cli->word_count > 0 ? "backup" : "store");
    return GRID_OK;
}
