/* Preloaded into a node: syncing its store fails while the file named by FAIL_SYNC exists. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int sync_or_fail(long call, int fd)
{
    char link[32], path[4096] = "";
    const char *trigger = getenv("FAIL_SYNC");
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (trigger && access(trigger, F_OK) == 0 && readlink(link, path, sizeof path - 1) > 0 &&
        strstr(path, "/store.db")) {
        errno = EIO;
        return -1;
    }
    return (int)syscall(call, fd);
}

__attribute__((visibility("default"))) int fsync(int fd)
{
    return sync_or_fail(SYS_fsync, fd);
}

__attribute__((visibility("default"))) int fdatasync(int fildes)
{
    return sync_or_fail(SYS_fdatasync, fildes);
}
