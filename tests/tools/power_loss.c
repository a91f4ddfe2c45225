/* Preloaded into a node: keeps in the folder named by DURABLE just what a power failure would
 * leave. A sync copies a file, or a folder's listing, to a file there that is named after its
 * inode. While DURABLE/sync-off exists, a sync does nothing. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

static void copy_listing(const char *folder, int to)
{
    DIR *listing = opendir(folder);
    if (!listing)
        abort();
    for (const struct dirent *entry; (entry = readdir(listing));)
        dprintf(to, "%lu %s\n", entry->d_ino, entry->d_name);
    closedir(listing);
}

static int keep(int fd)
{
    char self[32], draft[32], name[32];
    struct stat info;
    int durable = open(getenv("DURABLE") ?: "", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fstat(fd, &info) != 0 || faccessat(durable, "sync-off", F_OK, 0) == 0)
        return close(durable);
    snprintf(self, sizeof self, "/proc/self/fd/%d", fd);
    snprintf(draft, sizeof draft, "draft-%d", gettid());
    snprintf(name, sizeof name, "%lu", info.st_ino);
    int to = openat(durable, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    /* A second descriptor stays open, since closing it would drop the process's locks on the file.
     */
    int from = (fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY ? open(self, O_RDONLY | O_CLOEXEC) : fd;
    if (S_ISDIR(info.st_mode))
        copy_listing(self, to);
    else if (sendfile(to, from, &(off_t){0}, (size_t)info.st_size) != info.st_size)
        abort();
    return close(to) || renameat(durable, draft, durable, name) || close(durable);
}

__attribute__((visibility("default"))) int fsync(int fd)
{
    return keep(fd);
}

__attribute__((visibility("default"))) int fdatasync(int fildes)
{
    return keep(fildes);
}
