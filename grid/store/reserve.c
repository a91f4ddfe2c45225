#include "reserve.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"

enum { FULL_SIZE = 64 << 20 };

static uint64_t free_size(const struct grid_reserve *reserve)
{
    struct statvfs disk;
    return fstatvfs(reserve->fd, &disk) == 0 ? (uint64_t)disk.f_bavail * disk.f_frsize : 0;
}

enum grid_status grid_reserve_open(struct grid_reserve *reserve, const char *folder)
{
    struct grid_path path;
    struct statvfs disk;
    GRID_TRY(grid_path_format(&path, "%s/store.reserve", folder));
    reserve->fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (reserve->fd < 0 || fstatvfs(reserve->fd, &disk) != 0)
        return grid_fail_errno("cannot open %s", path.text);
    reserve->size = (uint64_t)lseek(reserve->fd, 0, SEEK_END);
    reserve->full_size = GRID_MIN((uint64_t)disk.f_blocks * disk.f_frsize / 4, FULL_SIZE);
    return GRID_OK;
}

uint64_t grid_reserve_yield(struct grid_reserve *reserve, uint64_t size)
{
    uint64_t available = free_size(reserve);
    uint64_t given = GRID_MIN(size - GRID_MIN(available, size), reserve->size);
    if (given == 0 || ftruncate(reserve->fd, (off_t)(reserve->size - given)) != 0)
        return available;
    reserve->size -= given;
    return available + given;
}

/* Data is written twice, to the log and then to the database, and pages are not always full. */
uint64_t grid_reserve_restock(struct grid_reserve *reserve)
{
    uint64_t available = free_size(reserve), margin = reserve->full_size / 4;
    uint64_t spare = available - GRID_MIN(margin, available);
    uint64_t missing = reserve->full_size - GRID_MIN(reserve->size, reserve->full_size);
    uint64_t growth = GRID_MIN(spare, missing);
    if (growth > 0 && posix_fallocate(reserve->fd, (off_t)reserve->size, (off_t)growth) == 0)
        reserve->size += growth;
    return (spare - growth) / 3;
}
