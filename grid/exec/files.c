/* Opening files for a worker, which is confined and cannot open the node's. */
#include "internal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "base/file.h"
#include "ring/descriptors.h"

/* -1 unless it is one of the pool's data sets. */
static int open_data(const struct grid_pool *pool, const struct grid_hash *hash)
{
    struct grid_attachment attachment;
    struct grid_path path;
    for (const char *rest = pool->data.text; grid_attachment_next(&rest, &attachment);)
        if (grid_hash_equal(&attachment.hash, hash) &&
            grid_path_format(&path, "%s/%s", pool->exec->settings->blob_folder,
                             grid_hash_text(hash).text) == GRID_OK)
            return open(path.text, O_RDONLY | O_CLOEXEC);
    return -1;
}

void grid_worker_on_file_request(void *owner, int events)
{
    (void)events;
    struct grid_worker *worker = owner;
    struct grid_hash hash;
    ssize_t size = recv(worker->files_fd, &hash, sizeof hash, MSG_DONTWAIT);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    int fd = size == sizeof hash ? open_data(worker->pool, &hash) : -1;
    if (size <= 0 ||
        !grid_descriptor_give(worker->files_fd, grid_bytes_of(&hash, (size_t)size), fd)) {
        grid_poller_close(&worker->files_poller);
        grid_fd_close(&worker->files_fd); /* so that the worker does not wait for ever */
    }
    grid_fd_close(&fd);
}
