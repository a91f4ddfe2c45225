/* Calls that libraries make in good faith, and that a confined task cannot have as they are. Each
 * gets something harmless in its place, under the same confinement. */
#include "intercept.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"

static struct {
    uint64_t count;
    char list[24];
} processors; /* that the task is told of */

static char pattern[PATH_MAX];

void grid_stand_in_init(const struct grid_launch *launch)
{
    snprintf(pattern, sizeof pattern, "%s/tmpXXXXXX", launch->scratch ? launch->scratch : "");
    processors.count =
        GRID_MIN(GRID_MAX(launch->slots, 1), (uint64_t)sysconf(_SC_NPROCESSORS_ONLN));
    snprintf(processors.list, sizeof processors.list, "0-%u\n", (unsigned)processors.count - 1);
}

static long open_nameless(void)
{
    char *path = strdupa(pattern); /* a signal stack may be too small for a whole PATH_MAX */
    int fd = mkstemp(path);
    if (fd < 0)
        return -errno;
    unlink(path);
    return fd;
}

/* Copying a file ends with fchmod. For real it would also work on a file that is only readable. One
 * that is meant to shut other users out must not seem to have done so. */
static long feign_chmod(int fd, mode_t mode)
{
    struct stat info;
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY || fstat(fd, &info) != 0)
        return -EPERM;
    return info.st_mode & ~mode & (S_IRWXG | S_IRWXO) ? -EPERM : 0;
}

/* tmpfile() opens a nameless file in /tmp, whatever TMPDIR says. It gets one in scratch. */
long grid_stand_in_refused(const struct grid_syscall *call)
{
    if (call->number == SYS_fchmod)
        return feign_chmod((int)call->arguments[0], (mode_t)call->arguments[1]);
    if (call->number == SYS_openat && (call->arguments[2] & O_TMPFILE) == O_TMPFILE)
        return open_nameless();
    return -EPERM;
}

static long open_text(const char *text)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -errno;
    ssize_t size = write(ends[1], text, strlen(text));
    close(ends[1]);
    return size < 0 ? -EIO : ends[0];
}

long grid_stand_in_open(const char *path, long flags, long result)
{
    /* LLVM's OpenMP aborts without this file, by which it looks for a second copy of itself. */
    static const char registry[] = "/dev/shm/__KMP_REGISTERED_LIB_";
    if (result < 0 && result != -EFAULT && (flags & O_CREAT) &&
        strncmp(path, registry, strlen(registry)) == 0)
        return open_nameless();

    /* Pools that heed no setting have a thread for each processor, by this file or the affinity. */
    if (result < 0 || strcmp(path, "/sys/devices/system/cpu/online") != 0)
        return result;
    close((int)result);
    return open_text(processors.list);
}

long grid_stand_in_affinity(uint8_t *mask, long size)
{
    uint64_t count = 0;
    for (long i = 0; i < 8 * size; i++)
        if ((mask[i / 8] >> i % 8 & 1) && ++count > processors.count)
            mask[i / 8] ^= (uint8_t)(1 << i % 8);
    return size;
}
