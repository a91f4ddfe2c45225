#include "confine.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/file.h"
#include "base/sanitizer.h"
#include "base/units.h"
#include "data.h"

enum { OPEN_FILES_MAX = 1024 };

static enum grid_status limit(int resource, uint64_t most)
{
    struct rlimit current;
    getrlimit(resource, &current);
    most = GRID_MIN(most, current.rlim_max);
    if (setrlimit(resource, &(struct rlimit){most, most}) != 0)
        return grid_fail_errno("cannot set a resource limit");
    return GRID_OK;
}

/* The data limit is the cap. It counts neither the ring nor address space that malloc only
 * reserves. The limit on address space is a loose second one, for maps that the first misses. */
static enum grid_status limit_memory(uint64_t cap, uint64_t data_size)
{
    const uint64_t slack = (1ULL << 30) + (256ULL << 20) * (uint64_t)sysconf(_SC_NPROCESSORS_CONF);
    if (GRID_SANITIZED || cap == 0) /* a sanitizer maps terabytes */
        return GRID_OK;
    GRID_TRY(limit(RLIMIT_DATA, cap));
    return limit(RLIMIT_AS, 2 * cap + slack + data_size);
}

char **grid_program_arguments;

enum grid_status grid_confine_stack(uint64_t size)
{
    struct rlimit stack;
    struct grid_path program;
    getrlimit(RLIMIT_STACK, &stack);
    if (size == 0 || size == stack.rlim_cur)
        return GRID_OK;
    stack.rlim_cur = size;
    GRID_TRY(grid_path_installed(&program, GRID_WORKER_PATH));
    if (setrlimit(RLIMIT_STACK, &stack) == 0)
        execv(program.text, grid_program_arguments);
    return grid_fail_errno("it needs a stack of %s, which ulimit -Hs must allow",
                           grid_size_text(size).text);
}

static enum grid_status enter_scratch(const struct grid_launch *launch)
{
    if (!launch->scratch)
        return GRID_OK;
    if (mkdir(launch->scratch, 0700) != 0 || chdir(launch->scratch) != 0)
        return grid_fail_errno("cannot make the scratch folder %s", launch->scratch);
    signal(SIGXFSZ, SIG_IGN); /* so that a write past the limit fails, as on a full disk */
    return launch->writes.count > 0 ? GRID_OK : limit(RLIMIT_FSIZE, launch->scratch_size);
}

/* If the machine runs out of memory, the kernel should end a task and not the node. */
static void volunteer_for_oom_kill(void)
{
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        grid_fd_write(fd, "oom_score_adj", grid_bytes_text("1000"));
    grid_fd_close(&fd);
}

static enum grid_status drop_privileges(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || syscall(SYS_capset, &header, none) != 0)
        return grid_fail_errno("cannot drop privileges");
    return GRID_OK;
}

enum grid_status grid_confine(const struct grid_launch *launch)
{
    /* Had the node died before the first call, nothing would end this process. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || (uint64_t)getppid() != launch->parent)
        return grid_fail(GRID_ERR_SYSTEM, "the node has gone");
    signal(SIGPIPE, SIG_IGN);
    volunteer_for_oom_kill();
    GRID_TRY(limit(RLIMIT_CORE, 0));
    GRID_TRY(limit(RLIMIT_NOFILE, OPEN_FILES_MAX));
    uint64_t data_size = 0;
    GRID_TRY(grid_data_map(launch, &data_size));
    GRID_TRY(limit_memory(launch->memory, data_size));
    GRID_TRY(enter_scratch(launch));
    if (launch->no_sandbox)
        return GRID_OK;
    GRID_TRY(drop_privileges());
    GRID_TRY(grid_confine_files(launch));
    grid_stand_in(launch->scratch);
    return grid_confine_calls(launch->network);
}
