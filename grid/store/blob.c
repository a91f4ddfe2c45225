#include "blob.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

enum grid_status grid_sealed_begin(struct grid_sealed *sealed)
{
    *sealed = (struct grid_sealed){.fd = memfd_create("module", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    return sealed->fd >= 0 ? GRID_OK : grid_fail_errno("cannot make a memory file");
}

enum grid_status grid_sealed_finish(struct grid_sealed *sealed)
{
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
    int from = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = from >= 0 ? sendfile(to, from, NULL, GRID_MODULE_MAX + 1) : -1;
    enum grid_status status = count >= 0 ? GRID_OK : grid_fail_errno("cannot read %s", path);
    grid_fd_close(&from);
    return status;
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

static int compare_hashes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct grid_hash));
}

enum grid_status grid_blobs_sweep(const char *folder, struct grid_hash *keep, size_t count)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return grid_fail_errno("cannot list %s", folder);
    if (count > 0)
        qsort(keep, count, sizeof *keep, compare_hashes);
    enum grid_status status = GRID_OK;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct grid_hash hash;
        bool kept = count > 0 && grid_hash_parse(grid_bytes_text(entry->d_name), &hash) &&
                    bsearch(&hash, keep, count, sizeof *keep, compare_hashes);
        if (!kept && entry->d_name[0] != '.' && unlinkat(dirfd(listing), entry->d_name, 0) != 0)
            status = grid_fail_errno("cannot delete %s/%s", folder, entry->d_name);
    }
    closedir(listing);
    return status;
}
