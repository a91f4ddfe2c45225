#include "spill.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"

static enum grid_status append(struct grid_spill *spill, const char *folder,
                               struct grid_bytes bytes)
{
    struct grid_path path;
    GRID_TRY(grid_path_format(&path, "%s/replies-XXXXXX", folder));
    if (spill->size == 0 && ((spill->fd = mkostemp(path.text, O_CLOEXEC)) < 0 || unlink(path.text)))
        return grid_fail_errno("cannot make %s", path.text);
    if (spill->start > 0) /* a slow reader may never catch up with the end */
        fallocate(spill->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)spill->start);
    return grid_fd_write(spill->fd, path.text, bytes);
}

void grid_spill_take(struct grid_spill *spill, const char *folder, struct grid_buffer *buffer)
{
    if (spill->has_failed)
        return;
    if (spill->size == 0)
        *spill = (struct grid_spill){.fd = -1};
    if (append(spill, folder, grid_buffer_bytes(buffer)) == GRID_OK) {
        spill->size += grid_buffer_size(buffer);
        grid_buffer_consume(buffer, grid_buffer_size(buffer));
        return;
    }
    grid_log(GRID_LOG_WARN, "unread replies may pass --max-buffered: %s", grid_last_error());
    spill->has_failed = true;
    if (spill->size == 0)
        grid_fd_close(&spill->fd);
}

struct grid_bytes grid_spill_read(const struct grid_spill *spill, uint64_t offset, void *room,
                                  size_t size)
{
    ssize_t count = pread(spill->fd, room, GRID_MIN(size, spill->size - offset),
                          (off_t)(spill->start + offset));
    return grid_bytes_of(room, (size_t)GRID_MAX(count, 0));
}

uint64_t grid_spill_consume(struct grid_spill *spill, uint64_t size)
{
    size = GRID_MIN(size, spill->size);
    spill->start += size;
    spill->size -= size;
    if (size > 0 && spill->size == 0)
        grid_fd_close(&spill->fd);
    return size;
}
