/* The node's lock on its data folder. */
#include "runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "store/reserve.h"

#define LOCK_NAME "gridd.lock"

static enum grid_status write_pid(const struct grid_runtime *runtime)
{
    int fd =
        openat(runtime->folder_fd, GRID_PID_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    bool written = fd >= 0 && dprintf(fd, "%d\n", getpid()) > 0;
    enum grid_status status =
        written ? GRID_OK
                : grid_fail_errno("cannot write %s/" GRID_PID_NAME, runtime->config->data.text);
    grid_fd_close(&fd);
    return status;
}

/* The folder's own lock is how other programs on this machine tell that a node is running. */
static enum grid_status lock_folder(struct grid_runtime *runtime)
{
    const char *data = runtime->config->data.text;
    struct grid_path path = grid_config_path(runtime->config, LOCK_NAME);
    runtime->folder_fd = open(data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    enum grid_status status = GRID_ERR_CONFLICT;
    if (runtime->folder_fd >= 0 && flock(runtime->folder_fd, LOCK_EX | LOCK_NB) == 0)
        status = grid_file_lock(path.text, false, &runtime->lock_fd);
    else if (errno != EWOULDBLOCK)
        status = grid_fail_errno("cannot lock %s", data);
    if (status != GRID_ERR_CONFLICT)
        return status;
    return grid_fail(status,
                     "another node is already running in %s, here or on a machine that shares it: "
                     "stop it, or use another data folder",
                     data);
}

/* On a disk that is full, even the first small files take some of the store's reserve. */
static void draw_on_reserve(const struct grid_config *config)
{
    struct grid_path folder = grid_config_path(config, config->has_etcd ? GRID_MIRROR_NAME : "");
    struct grid_reserve reserve = {-1};
    if (config->owns_store || config->has_etcd)
        grid_reserve_open(&reserve, folder.text);
    grid_fd_close(&reserve.fd);
}

enum grid_status grid_data_folder_claim(struct grid_runtime *runtime)
{
    const struct grid_config *config = runtime->config;
    GRID_TRY(lock_folder(runtime));
    draw_on_reserve(config);
    GRID_TRY(write_pid(runtime));
    GRID_TRY(grid_folder_remove(grid_config_path(config, GRID_RESTORE_NAME).text));
    GRID_TRY(grid_folder_remove(config->scratch.text));
    GRID_TRY(grid_folder_make(config->scratch.text, 0700));
    return grid_folder_make(config->blobs.text, 0700);
}

void grid_data_folder_release(struct grid_runtime *runtime)
{
    if (runtime->lock_fd >= 0)
        unlinkat(runtime->folder_fd, GRID_PID_NAME, 0);
    grid_fd_close(&runtime->lock_fd);
    grid_fd_close(&runtime->folder_fd);
}
