#include "data.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/list.h"
#include "module/attached_data_sets.h"

/* A map that is no longer attached is spare. It stays in case it is wanted again, but not for long,
 * as it keeps a deleted file on the disk. */
enum { SPARE_MS = 1000, SPARE_MAX = 1024 };

struct map {
    struct grid_list link;
    struct grid_attachment attachment;
    struct grid_bytes bytes;
    uint64_t until_ms; /* while it is spare */
};

static struct {
    struct grid_list attached, spare; /* in their text's order; the oldest first */
    uint64_t spare_count, spare_size;
    uint32_t move_count;
    struct grid_segments *node; /* which it asks for files once it is confined */
} maps = {{&maps.attached, &maps.attached}, {&maps.spare, &maps.spare}};

/* A shared map of a file that is open for reading can never be made writable. Takes the
 * descriptor. */
static enum grid_status map_file(int fd, struct grid_bytes *bytes)
{
    struct stat info;
    const void *data = fd < 0 || fstat(fd, &info) != 0 ? MAP_FAILED
                       : info.st_size == 0
                           ? ""
                           : mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_SHARED, fd, 0);
    enum grid_status status = data == MAP_FAILED ? grid_fail_errno("cannot map it") : GRID_OK;
    if (status == GRID_OK)
        *bytes = grid_bytes_of(data, (size_t)info.st_size);
    grid_fd_close(&fd);
    return status;
}

/* With no folder, it asks the node. */
static int open_blob(const char *folder, const struct grid_hash *hash)
{
    struct grid_path path;
    if (!folder)
        return grid_segments_open_data_set(maps.node, hash);
    return grid_path_format(&path, "%s/%s", folder, grid_hash_text(hash).text) == GRID_OK
               ? open(path.text, O_RDONLY | O_CLOEXEC)
               : -1;
}

static void take_spare(struct map *map)
{
    grid_list_remove(&map->link);
    maps.spare_count--;
    maps.spare_size -= map->bytes.size;
}

static enum grid_status attach(const struct grid_attachment *attachment, const char *folder)
{
    grid_list_each (spare, &maps.spare, struct map, link) {
        if (grid_hash_equal(&spare->attachment.hash, &attachment->hash) &&
            strcmp(spare->attachment.name, attachment->name) == 0) {
            take_spare(spare);
            grid_list_append(&maps.attached, &spare->link);
            return GRID_OK;
        }
    }
    struct map *map = malloc(sizeof *map);
    if (!map)
        return grid_fail_memory();
    map->attachment = *attachment;
    enum grid_status status = map_file(open_blob(folder, &attachment->hash), &map->bytes);
    if (status == GRID_OK)
        grid_list_append(&maps.attached, &map->link);
    else
        free(map);
    return status;
}

/* Those that stay attached keep their addresses. */
static enum grid_status attach_only(const char *text, const char *folder)
{
    uint64_t until_ms = grid_now_ms() + SPARE_MS;
    for (struct map *map; (map = grid_list_pop(&maps.attached, struct map, link));) {
        map->until_ms = until_ms;
        grid_list_append(&maps.spare, &map->link);
        maps.spare_count++;
        maps.spare_size += map->bytes.size;
    }
    for (struct grid_attachment attachment; grid_attachment_next(&text, &attachment);)
        GRID_TRY(grid_within(attach(&attachment, folder), "the data set '%s'", attachment.name));
    return GRID_OK;
}

static void limit_spare(uint64_t size_limit)
{
    uint64_t now_ms = grid_now_ms();
    grid_list_each (map, &maps.spare, struct map, link) {
        if (now_ms < map->until_ms && maps.spare_count <= SPARE_MAX &&
            maps.spare_size <= size_limit)
            return;
        take_spare(map);
        if (map->bytes.size > 0)
            munmap((void *)map->bytes.data, map->bytes.size);
        free(map);
    }
}

enum grid_status grid_data_map(const struct grid_launch *launch)
{
    return attach_only(launch->data ? launch->data : "", launch->blobs);
}

enum grid_status grid_data_follow(const struct grid_ring_control *control,
                                  const struct grid_launch *launch, struct grid_segments *node)
{
    if (maps.spare_count > 0)
        limit_spare(launch->spare_data_size);
    if (maps.move_count == control->move_count)
        return GRID_OK;
    maps.move_count = control->move_count;
    maps.node = node;
    GRID_TRY(attach_only(control->data, NULL));
    limit_spare(launch->spare_data_size);
    return GRID_OK;
}

struct grid_bytes grid_data_find(const char *name, uint32_t *seen)
{
    *seen = 1;
    grid_list_each (map, &maps.attached, struct map, link) {
        if (name && strcmp(map->attachment.name, name) == 0)
            return map->bytes;
        *seen <<= 1;
    }
    *seen = GRID_SEEN_ABSENCE;
    return (struct grid_bytes){NULL, 0};
}
