#include "confine.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <nss.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/sanitizer.h"
#include "data.h"
#include "intercept.h"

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

static enum grid_status enter_scratch(const struct grid_launch *launch)
{
    if (!launch->scratch)
        return GRID_OK;
    if (mkdir(launch->scratch, 0700) != 0 || chdir(launch->scratch) != 0) {
        grid_note_errno("cannot make the scratch folder %s", launch->scratch);
        return GRID_ERR_FULL;
    }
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

/* Any other source takes a Unix socket, and each lookup would count as refused. */
static void read_users_from_files(void)
{
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
}

enum grid_status grid_confine(const struct grid_launch *launch, struct grid_denials *denials)
{
    /* Had the node died before the first call, nothing would end this process. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || (uint64_t)getppid() != launch->parent)
        return grid_fail(GRID_ERR_SYSTEM, "the node has gone");
    signal(SIGPIPE, SIG_IGN);
    volunteer_for_oom_kill();
    GRID_TRY(limit(RLIMIT_CORE, 0));
    GRID_TRY(limit(RLIMIT_NOFILE, OPEN_FILES_MAX));
    if (!GRID_SANITIZED) /* a sanitizer maps terabytes */
        GRID_TRY(limit(RLIMIT_DATA, launch->mapped_size));
    GRID_TRY(grid_data_map(launch));
    GRID_TRY(enter_scratch(launch));
    if (launch->no_sandbox)
        return GRID_OK;
    GRID_TRY(drop_privileges());
    GRID_TRY(grid_confine_files(launch));
    read_users_from_files();
    GRID_TRY(grid_intercept(launch, denials));
    return grid_confine_calls(launch->network);
}
