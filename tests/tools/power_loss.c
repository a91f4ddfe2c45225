/* Preloaded into a node: keeps in the folder named by DURABLE just what a power failure would
 * leave. A sync copies a file, or a folder's listing, to a file there that is named after its
 * inode. While DURABLE/sync-off exists, a sync does nothing. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define INTERPOSED __attribute__((visibility("default")))

/* Where SQLite has written to each descriptor since its last sync, so that only that is copied. */
static _Thread_local struct span {
    ino_t inode; /* of that sync */
    off_t start, end;
} spans[1024];

static struct span *span_of(int fd)
{
    return &spans[(size_t)fd < sizeof spans / sizeof *spans ? fd : 0];
}

INTERPOSED ssize_t pwrite64(int fd, const void *buf, size_t n, off_t offset)
{
    struct span *span = span_of(fd);
    span->start = span->end > 0 ? MIN(span->start, offset) : offset;
    span->end = MAX(span->end, offset + (off_t)n);
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}

static void keep_listing(int durable, const char *name, const char *folder)
{
    char draft[32];
    snprintf(draft, sizeof draft, "draft-%d", gettid());
    int to = openat(durable, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    DIR *listing = opendir(folder);
    if (!listing)
        abort();
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_type == DT_REG || (entry->d_type == DT_DIR && entry->d_name[0] != '.'))
            dprintf(to, "%lu %c %s\n", entry->d_ino, entry->d_type == DT_DIR ? 'd' : 'f',
                    entry->d_name);
    if (closedir(listing) || close(to) || renameat(durable, draft, durable, name))
        abort();
}

/* As on a disk, a sync that is cut short leaves part of what it was to keep. */
static void keep_contents(int durable, const char *name, int from, struct span span, off_t size)
{
    int to = openat(durable, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    lseek(to, span.start, SEEK_SET);
    for (off_t end = MIN(span.end, size); span.start < end;)
        if (sendfile(to, from, &span.start, (size_t)(end - span.start)) <= 0)
            abort();
    if (ftruncate(to, size) || close(to))
        abort();
}

static int keep(int fd)
{
    char self[32], name[32];
    struct stat info;
    int durable = open(getenv("DURABLE") ?: "", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fstat(fd, &info) != 0 || faccessat(durable, "sync-off", F_OK, 0) == 0)
        return close(durable);
    snprintf(self, sizeof self, "/proc/self/fd/%d", fd);
    snprintf(name, sizeof name, "%lu", info.st_ino);
    struct span span = *span_of(fd);
    if (span.inode != info.st_ino || span.end == 0)
        span = (struct span){.end = info.st_size};
    *span_of(fd) = (struct span){.inode = info.st_ino};
    /* A second descriptor stays open: closing it would drop the process's locks on the file. */
    int from = (fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY ? open(self, O_RDONLY | O_CLOEXEC) : fd;
    if (S_ISDIR(info.st_mode))
        keep_listing(durable, name, self);
    else
        keep_contents(durable, name, from, span, info.st_size);
    return close(durable);
}

INTERPOSED int fsync(int fd)
{
    return keep(fd);
}

INTERPOSED int fdatasync(int fildes)
{
    return keep(fildes);
}
