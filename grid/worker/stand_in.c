/* Two calls that standard libraries make in good faith, and that the filter cannot allow as they
 * are. It traps them, and this does something harmless in their place, under the same confinement.
 */
#include "confine.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "registers.h"

static struct grid_path pattern;

/* tmpfile() opens a nameless file in /tmp, whatever TMPDIR says. It gets one in scratch. */
static long open_nameless(void)
{
    struct grid_path path = pattern;
    int fd = mkstemp(path.text);
    if (fd < 0)
        return -errno;
    unlink(path.text);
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

static void on_trapped_call(int number, siginfo_t *info, void *raw_context)
{
    (void)number;
    ucontext_t *context = raw_context;
    int error = errno;
    CALL_RESULT(context) = info->si_syscall == SYS_fchmod
                               ? feign_chmod((int)CALL_FIRST(context), (mode_t)CALL_SECOND(context))
                               : open_nameless();
    errno = error;
}

void grid_stand_in(const char *scratch)
{
    grid_path_format(&pattern, "%s/tmpXXXXXX", scratch ? scratch : "");
    sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = on_trapped_call, .sa_flags = SA_SIGINFO},
              NULL);
}
