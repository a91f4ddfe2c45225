/* Files that a command streams from or to. */
#include "cli.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum grid_status cli_read_from(struct cli *cli, const char *path, cli_stream *use)
{
    struct stat info;
    int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return grid_fail_errno("cannot read %s", path);
    enum grid_status status = fstat(fd, &info) == 0 && S_ISDIR(info.st_mode)
                                  ? grid_fail(GRID_ERR_INVALID, "%s is a folder: name a file", path)
                                  : use(cli, fd);
    close(fd);
    return status;
}

enum grid_status cli_write_to(struct cli *cli, const char *path, cli_stream *fill)
{
    struct grid_path draft;
    struct stat old;
    if (strcmp(path, "-") == 0 && !isatty(STDOUT_FILENO))
        return fill(cli, STDOUT_FILENO);
    if (strcmp(path, "-") == 0 || (stat(path, &old) == 0 && !S_ISREG(old.st_mode)))
        return cli_misuse(cli,
                          grid_fail(GRID_ERR_INVALID,
                                    "cannot write it to '%s': name a file, or - for a pipe", path));
    GRID_TRY(grid_path_format(&draft, "%s.partial-XXXXXX", path));
    int fd = mkostemp(draft.text, O_CLOEXEC);
    if (fd < 0)
        return grid_fail_errno("cannot write %s", path);
    enum grid_status status = fill(cli, fd);
    if (status == GRID_OK)
        status = fsync(fd) == 0 ? grid_file_publish(draft.text, path, GRID_SAVE_REPLACE)
                                : grid_fail_errno("cannot write %s", path);
    if (status != GRID_OK)
        unlink(draft.text);
    close(fd);
    return status;
}
