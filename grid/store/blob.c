#include "blob.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

enum grid_status grid_sealed_begin(struct grid_sealed *sealed)
{
    *sealed = (struct grid_sealed){.fd = memfd_create("module", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    return sealed->fd >= 0 ? GRID_OK : grid_fail_errno("cannot make a memory file");
}

enum grid_status grid_sealed_finish(struct grid_sealed *sealed)
{
    assert(sealed->fd >= 0 && sealed->bytes.size == 0);
    struct stat info;
    if (fcntl(sealed->fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) !=
            0 ||
        fstat(sealed->fd, &info) != 0)
        return grid_fail_errno("cannot seal a memory file");
    if (info.st_size > 0) {
        void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, sealed->fd, 0);
        if (data == MAP_FAILED)
            return grid_fail_errno("cannot map a memory file");
        sealed->bytes = grid_bytes_of(data, (size_t)info.st_size);
    }
    sealed->digest = grid_digest_of(sealed->bytes);
    return GRID_OK;
}

void grid_sealed_unmap(struct grid_sealed *sealed)
{
    if (sealed->bytes.size > 0)
        munmap((void *)sealed->bytes.data, sealed->bytes.size);
    sealed->bytes = GRID_NO_BYTES;
}

void grid_sealed_fini(struct grid_sealed *sealed)
{
    grid_sealed_unmap(sealed);
    grid_fd_close(&sealed->fd);
}

static enum grid_status path_of(struct grid_path *path, const char *folder,
                                const struct grid_hash *hash)
{
    return grid_path_format(path, "%s/%s", folder, grid_hash_text(hash).text);
}

enum grid_status grid_blob_save(const char *folder, const struct grid_sealed *sealed)
{
    struct grid_hash hash = grid_hash_of(&sealed->digest);
    struct grid_path path;
    GRID_TRY(path_of(&path, folder, &hash));
    return grid_file_save(path.text, sealed->bytes, 0400, GRID_SAVE_REPLACE);
}

static enum grid_status copy_in(const char *path, int to)
{
    GRID_CLEANUP(grid_fd_close) int from = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = from >= 0 ? 1 : -1;
    for (size_t left = GRID_MODULE_MAX + 1; count > 0 && left > 0; left -= (size_t)count)
        count = sendfile(to, from, NULL, left);
    return count >= 0 ? GRID_OK : grid_fail_errno("cannot read %s", path);
}

enum grid_status grid_blob_load(const char *folder, const struct grid_hash *hash,
                                struct grid_sealed *sealed)
{
    struct grid_path path;
    GRID_TRY(grid_sealed_begin(sealed));
    GRID_TRY(path_of(&path, folder, hash));
    GRID_TRY(copy_in(path.text, sealed->fd));
    GRID_TRY(grid_sealed_finish(sealed));
    struct grid_hash found = grid_hash_of(&sealed->digest);
    if (!grid_hash_equal(&found, hash))
        return grid_fail(GRID_ERR_DAMAGED, "%s is damaged or was altered", path.text);
    return GRID_OK;
}

static enum grid_status fail_to_use(const char *path)
{
    grid_note_errno("cannot read %s", path);
    return errno == ENOENT ? GRID_ERR_NOT_FOUND : GRID_ERR_SYSTEM;
}

bool grid_blob_exists(const char *folder, const struct grid_hash *hash)
{
    struct grid_path path;
    return path_of(&path, folder, hash) == GRID_OK && access(path.text, F_OK) == 0;
}

enum grid_status grid_blob_touch(const char *folder, const struct grid_hash *hash)
{
    struct grid_path path;
    GRID_TRY(path_of(&path, folder, hash));
    return utimensat(AT_FDCWD, path.text, NULL, 0) == 0 ? GRID_OK : fail_to_use(path.text);
}

enum grid_status grid_blob_read(const char *folder, const struct grid_hash *hash, uint64_t offset,
                                struct grid_buffer *out)
{
    struct grid_path path;
    GRID_TRY(path_of(&path, folder, hash));
    uint8_t *room = grid_buffer_reserve(out, GRID_BLOB_PIECE_SIZE);
    if (!room)
        return grid_fail_memory();
    GRID_CLEANUP(grid_fd_close) int fd = open(path.text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd >= 0 ? pread(fd, room, GRID_BLOB_PIECE_SIZE, (off_t)offset) : -1;
    grid_buffer_commit(out, (size_t)GRID_MAX(size, 0));
    return size >= 0 ? GRID_OK : fail_to_use(path.text);
}

/* Has the disk write each stretch while the next ones arrive, and waits for one from a while ago.
 * One sync of several GiB at the end would hold up all other work on this thread. */
static bool write_back(int fd, uint64_t from, uint64_t to)
{
    enum { STRETCH = 8 << 20, LAG = 4 * STRETCH };
    off_t start = (off_t)(from - from % STRETCH), size = (off_t)(to - to % STRETCH) - start;
    return size == 0 || (sync_file_range(fd, start, size, SYNC_FILE_RANGE_WRITE) == 0 &&
                         (start < LAG || sync_file_range(fd, start - LAG, size,
                                                         SYNC_FILE_RANGE_WAIT_BEFORE) == 0));
}

enum grid_status grid_blob_writer_write(struct grid_blob_writer *writer, const char *scratch,
                                        struct grid_bytes piece)
{
    if (!writer->draft.text[0]) {
        writer->fd = -1;
        GRID_TRY(grid_path_format(&writer->draft, "%s/intake-XXXXXX", scratch));
        if ((writer->fd = mkostemp(writer->draft.text, O_CLOEXEC)) < 0)
            return grid_fail_errno("cannot create %s", writer->draft.text);
    }
    GRID_TRY(grid_fd_write(writer->fd, writer->draft.text, piece));
    if (!write_back(writer->fd, writer->size, writer->size + piece.size))
        return grid_fail_errno("cannot write %s", writer->draft.text);
    writer->size += piece.size;
    return GRID_OK;
}

enum grid_status grid_blob_writer_add(struct grid_blob_writer *writer, const char *scratch,
                                      struct grid_bytes piece)
{
    grid_hasher_add(&writer->hasher, piece);
    return grid_blob_writer_write(writer, scratch, piece);
}

enum grid_status grid_blob_writer_finish(struct grid_blob_writer *writer, const char *folder,
                                         struct grid_hash *hash, bool is_expected)
{
    assert(writer->draft.text[0] && writer->fd >= 0);
    struct grid_path path;
    struct grid_hash found;
    GRID_TRY(grid_hasher_finish(&writer->hasher, &found));
    if (is_expected && !grid_hash_equal(&found, hash))
        return grid_fail(GRID_ERR_DAMAGED, "its copy is damaged or was altered");
    *hash = found;
    GRID_TRY(path_of(&path, folder, hash));
    if (fchmod(writer->fd, 0400) != 0 || fsync(writer->fd) != 0)
        return grid_fail_errno("cannot write %s", writer->draft.text);
    return grid_file_publish(writer->draft.text, path.text, GRID_SAVE_REPLACE);
}

void grid_blob_writer_fini(struct grid_blob_writer *writer)
{
    if (writer->draft.text[0]) {
        unlink(writer->draft.text);
        grid_fd_close(&writer->fd);
    }
    grid_hasher_fini(&writer->hasher);
    *writer = (struct grid_blob_writer){0};
}

static int compare_hashes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct grid_hash));
}

static void sort(struct grid_buffer *hashes)
{
    if (hashes->end > 0)
        qsort(hashes->memory, hashes->end / GRID_HASH_SIZE, GRID_HASH_SIZE, compare_hashes);
}

static bool is_among(const struct grid_buffer *sorted, const struct grid_hash *hash)
{
    return sorted->end > 0 && bsearch(hash, sorted->memory, sorted->end / GRID_HASH_SIZE,
                                      GRID_HASH_SIZE, compare_hashes);
}

static bool is_kept(const struct grid_keep *keep, int folder_fd, const char *name)
{
    struct grid_hash hash;
    struct stat info;
    if (!grid_hash_parse(grid_bytes_text(name), &hash))
        return name[0] == '.';
    return is_among(&keep->needed, &hash) ||
           (is_among(&keep->wanted, &hash) && fstatat(folder_fd, name, &info, 0) == 0 &&
            grid_deadline((uint64_t)info.st_mtime * 1000 + 1000, keep->idle_ms) > grid_wall_ms());
}

enum grid_status grid_blobs_sweep(const char *folder, struct grid_keep *keep)
{
    GRID_TRY(grid_buffer_status(&keep->needed));
    GRID_TRY(grid_buffer_status(&keep->wanted));
    DIR *listing = opendir(folder);
    if (!listing)
        return grid_fail_errno("cannot list %s", folder);
    sort(&keep->needed);
    sort(&keep->wanted);
    enum grid_status status = GRID_OK;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (!is_kept(keep, dirfd(listing), entry->d_name) &&
            unlinkat(dirfd(listing), entry->d_name, 0) != 0)
            status = grid_fail_errno("cannot delete %s/%s", folder, entry->d_name);
    closedir(listing);
    return status;
}
