#include "storage.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/units.h"

enum { DISK_LEFT_FREE = 1 << 30 }; /* for the store, which shares the disk */

static bool take_memory(struct grid_object *object, uint64_t size, uint64_t limit)
{
    struct grid_objects *objects = object->objects;
    if (size > limit)
        return false;
    while (objects->memory_size > limit - size || objects->fd_count >= objects->fd_max)
        if (!grid_objects_evict(objects))
            return false;
    object->fd = memfd_create("object", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (object->fd < 0 || ftruncate(object->fd, (off_t)size) != 0 ||
        fcntl(object->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
        grid_fd_close(&object->fd);
        return false;
    }
    object->storage = GRID_STORED_IN_MEMORY;
    objects->memory_size += object->capacity = size;
    objects->fd_count++;
    return true;
}

static enum grid_status take_disk(struct grid_object *object, uint64_t size)
{
    struct grid_objects *objects = object->objects;
    const struct grid_config *config = objects->runtime->config;
    struct statvfs disk;
    while (size > config->object_disk - objects->disk_size)
        if (size > config->object_disk || !grid_objects_evict(objects))
            return grid_fail(GRID_ERR_FULL,
                             "the node at %s has no room for an object of %s: its objects take %s "
                             "of --object-memory and %s of --object-disk",
                             objects->runtime->address.text, grid_size_text(size).text,
                             grid_size_text(objects->memory_size).text,
                             grid_size_text(objects->disk_size).text);
    if (fstatvfs(objects->runtime->folder_fd, &disk) == 0 &&
        disk.f_bavail * disk.f_frsize < size + DISK_LEFT_FREE)
        return grid_fail(GRID_ERR_FULL,
                         "the node at %s has no room for an object of %s: its --object-memory is "
                         "used up, and its disk is nearly full",
                         objects->runtime->address.text, grid_size_text(size).text);
    object->storage = GRID_STORED_ON_DISK;
    objects->disk_size += object->capacity = size;
    return GRID_OK;
}

/* What may as well travel with its call gets only half of the memory, which leaves the rest to what
 * would otherwise go to the disk. */
enum grid_status grid_storage_take(struct grid_object *object, uint64_t size, uint64_t wanted,
                                   bool may_spill)
{
    const struct grid_config *config = object->objects->runtime->config;
    assert(object->storage == GRID_STORED_NOWHERE);
    GRID_TRY(grid_within(
        grid_check_size("the object", size, GRID_MAX(config->object_memory, config->object_disk)),
        "the node's --object-memory and --object-disk are too small"));
    uint64_t limit = may_spill ? config->object_memory : config->object_memory / 2;
    if ((wanted > size && take_memory(object, wanted, limit)) || take_memory(object, size, limit))
        return GRID_OK;
    return may_spill ? take_disk(object, size)
                     : grid_fail(GRID_ERR_FULL, "the node's --object-memory is used up");
}

/* The writer's own mapping stays writable, which is what lets it fill the segment again. */
enum grid_status grid_storage_seal(const struct grid_object *object)
{
    return object->fd < 0 || fcntl(object->fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE) == 0
               ? GRID_OK
               : grid_fail_errno("cannot seal an object");
}

static enum grid_status make_path(const struct grid_object *object, struct grid_path *path)
{
    return grid_path_format(path, "%s/%" PRIu64, object->objects->runtime->config->objects.text,
                            object->segment);
}

static enum grid_status open_file(const struct grid_object *object, int flags, int *fd)
{
    struct grid_path path;
    GRID_TRY(make_path(object, &path));
    *fd = open(path.text, flags | O_CLOEXEC, 0600);
    return *fd >= 0 ? GRID_OK : grid_fail_errno("cannot open %s", path.text);
}

static struct grid_object_io *io_of(struct grid_background_work *background)
{
    return GRID_OWNER(background, struct grid_object_io, background);
}

static enum grid_status transfer(struct grid_object_io *io, bool is_write)
{
    int fd = io->object->fd;
    if (fd < 0)
        GRID_TRY(open_file(io->object, is_write ? O_WRONLY | O_CREAT : O_RDONLY, &fd));
    errno = ENOSPC; /* which is why a write falls short */
    ssize_t count = is_write ? pwrite(fd, io->bytes.memory, io->size, (off_t)io->offset)
                             : pread(fd, io->bytes.memory, io->size, (off_t)io->offset);
    enum grid_status status =
        count == (ssize_t)io->size ? GRID_OK
        : is_write || count < 0
            ? grid_fail_errno("cannot %s an object", is_write ? "write" : "read")
            : grid_fail(GRID_ERR_DAMAGED, "an object's file has been cut short");
    if (fd != io->object->fd)
        close(fd);
    return status;
}

static enum grid_status read_piece(struct grid_background_work *background)
{
    struct grid_object_io *io = io_of(background);
    if (!grid_buffer_reserve(&io->bytes, io->size))
        return grid_fail_memory();
    grid_buffer_commit(&io->bytes, io->size);
    return transfer(io, false);
}

static enum grid_status write_piece(struct grid_background_work *background)
{
    GRID_TRY(grid_buffer_status(&io_of(background)->bytes));
    return transfer(io_of(background), true);
}

static enum grid_status open_to_read(struct grid_background_work *background)
{
    return open_file(io_of(background)->object, O_RDONLY, &io_of(background)->fd);
}

static enum grid_status open_to_write(struct grid_background_work *background)
{
    struct grid_object_io *io = io_of(background);
    GRID_TRY(open_file(io->object, O_RDWR | O_CREAT, &io->fd));
    return ftruncate(io->fd, (off_t)io->object->capacity) == 0
               ? GRID_OK
               : grid_fail_errno("cannot make an object's file");
}

static void on_done(struct grid_background_work *background, enum grid_status status)
{
    io_of(background)->on_done(io_of(background), status);
}

static void start(struct grid_object_io *io,
                  enum grid_status (*work)(struct grid_background_work *))
{
    assert(io->object->pin_count > 0 && io->object->storage != GRID_STORED_NOWHERE);
    io->background.work = work;
    io->background.on_done = on_done;
    grid_background_add(&io->object->objects->thread, &io->background);
}

void grid_storage_read(struct grid_object_io *io)
{
    start(io, read_piece);
}

void grid_storage_write(struct grid_object_io *io)
{
    io->size = grid_buffer_size(&io->bytes);
    start(io, write_piece);
}

void grid_storage_open(struct grid_object_io *io, bool for_writing)
{
    io->fd = -1;
    start(io, for_writing ? open_to_write : open_to_read);
}

/* Freeing a GiB takes a tenth of a second. */
struct disposal {
    struct grid_background_work background;
    struct grid_object object;
};

static enum grid_status dispose_of(struct grid_object *object)
{
    struct grid_path path;
    if (object->storage == GRID_STORED_ON_DISK && make_path(object, &path) == GRID_OK)
        unlink(path.text);
    grid_fd_close(&object->fd);
    return GRID_OK;
}

static enum grid_status dispose(struct grid_background_work *background)
{
    return dispose_of(&GRID_OWNER(background, struct disposal, background)->object);
}

static void on_disposed(struct grid_background_work *background, enum grid_status status)
{
    (void)status;
    free(GRID_OWNER(background, struct disposal, background));
}

void grid_storage_free(struct grid_object *object)
{
    struct grid_objects *objects = object->objects;
    if (object->storage == GRID_STORED_NOWHERE)
        return;
    *(object->fd >= 0 ? &objects->memory_size : &objects->disk_size) -= object->capacity;
    objects->fd_count -= object->fd >= 0;
    struct disposal *disposal = malloc(sizeof *disposal);
    if (!disposal) {
        dispose_of(object);
        return;
    }
    *disposal = (struct disposal){{.work = dispose, .on_done = on_disposed}, *object};
    grid_background_add(&objects->thread, &disposal->background);
}
