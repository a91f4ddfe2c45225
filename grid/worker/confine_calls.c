/* The seccomp layer: an allow-list. Any other call traps to intercept.c, which fails it with EPERM.
 */
#include "confine.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define S(name) SCMP_SYS(name)

/* clang-format off */
static const int free_calls[] = {
    /* open descriptors */
    S(read), S(readv), S(pread64), S(preadv), S(write), S(writev), S(pwrite64), S(pwritev), S(lseek),
    S(preadv2), S(pwritev2), S(readahead), S(close), S(dup), S(dup2), S(dup3), S(fsync),
    S(fdatasync), S(ftruncate), S(fadvise64), S(getdents64), S(sendfile), S(copy_file_range), S(flock),
    S(pipe), S(pipe2),
    /* paths, over which Landlock has the last word */
    S(stat), S(lstat), S(fstat), S(newfstatat), S(statx), S(statfs), S(fstatfs), S(access),
    S(faccessat), S(faccessat2), S(readlink), S(readlinkat), S(getcwd), S(chdir), S(fchdir), S(umask),
    S(creat), S(mkdir), S(mkdirat), S(rmdir), S(unlink), S(unlinkat), S(rename), S(renameat), S(renameat2),
    /* memory */
    S(brk), S(munmap), S(mremap), S(mprotect), S(madvise), S(msync), S(mincore), S(membarrier),
    S(get_mempolicy), S(mbind), S(mlock), S(munlock),
    /* threads */
    S(futex), S(set_robust_list), S(set_tid_address), S(rseq), S(gettid), S(sched_yield),
    S(sched_getaffinity), S(sched_getparam), S(sched_getscheduler), S(sched_get_priority_min),
    S(sched_get_priority_max), S(getcpu), S(exit), S(exit_group),
    /* its own signals and timers */
    S(rt_sigaction), S(rt_sigprocmask), S(rt_sigreturn), S(rt_sigpending), S(rt_sigsuspend),
    S(rt_sigtimedwait), S(sigaltstack), S(restart_syscall), S(pause), S(alarm), S(setitimer), S(getitimer),
    S(timer_create), S(timer_settime), S(timer_gettime), S(timer_getoverrun), S(timer_delete),
    /* time and waiting */
    S(clock_gettime), S(clock_getres), S(gettimeofday), S(time), S(times), S(nanosleep),
    S(clock_nanosleep), S(poll), S(ppoll), S(select), S(pselect6), S(eventfd2), S(epoll_create1),
    S(epoll_ctl), S(epoll_wait), S(epoll_pwait), S(timerfd_create), S(timerfd_settime),
    S(timerfd_gettime), S(epoll_create), S(eventfd),
    /* facts */
    S(getpid), S(getppid), S(getuid), S(geteuid), S(getgid), S(getegid), S(getrlimit), S(getrusage),
    S(sysinfo), S(uname), S(getrandom), S(getgroups), S(getresuid), S(getresgid), S(getpgrp),
    /* the connected sockets to the node */
    S(sendto), S(recvfrom), S(recvmsg), S(shutdown),
};

static const int network_calls[] = {
    S(connect), S(bind), S(listen), S(accept), S(accept4), S(sendmsg), S(sendmmsg),
    S(recvmmsg), S(getsockname), S(getpeername), S(getsockopt), S(setsockopt),
};
/* clang-format on */

struct filter {
    scmp_filter_ctx context;
    int error;
};

static void rule(struct filter *filter, uint32_t action, int call, unsigned count,
                 const struct scmp_arg_cmp *tests)
{
    if (!filter->error)
        filter->error = -seccomp_rule_add_array(filter->context, action, call, count, tests);
}

static void allow_all(struct filter *filter, const int *calls, size_t count)
{
    for (size_t i = 0; i < count; i++)
        rule(filter, SCMP_ACT_ALLOW, calls[i], 0, NULL);
}

/* Allows the call if the bits of `mask` in that argument are `value`. */
static void allow_if(struct filter *filter, int call, unsigned argument, uint64_t mask,
                     uint64_t value)
{
    rule(filter, SCMP_ACT_ALLOW, call, 1, &SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, value));
}

/* Below Landlock's ABI 3, opening for reading with O_TRUNC would empty a file that it guards. */
static void allow_opening(struct filter *filter, int call, unsigned flags)
{
    const uint64_t nameless = O_TMPFILE & ~O_DIRECTORY;
    allow_if(filter, call, flags, nameless | O_ACCMODE | O_TRUNC, O_RDONLY);
    allow_if(filter, call, flags, nameless | O_ACCMODE, O_WRONLY);
    allow_if(filter, call, flags, nameless | O_ACCMODE, O_RDWR);
}

static void allow_files(struct filter *filter)
{
    /* Not F_SETOWN or F_SETLEASE, which send signals to others. */
    static const int commands[] = {F_DUPFD,  F_DUPFD_CLOEXEC, F_GETFD,     F_SETFD,
                                   F_GETFL,  F_SETFL,         F_GETLK,     F_SETLK,
                                   F_SETLKW, F_OFD_GETLK,     F_OFD_SETLK, F_OFD_SETLKW};
    for (size_t i = 0; i < GRID_COUNT(commands); i++)
        allow_if(filter, S(fcntl), 1, UINT32_MAX, (uint64_t)commands[i]);
    allow_opening(filter, S(open), 1);
    allow_opening(filter, S(openat), 2);
    rule(filter, SCMP_ACT_ALLOW, S(ioctl), 1, &SCMP_A1(SCMP_CMP_EQ, FIONREAD));
    rule(filter, SCMP_ACT_ERRNO(ENOTTY), S(ioctl), 1, &SCMP_A1(SCMP_CMP_NE, FIONREAD));
    rule(filter, SCMP_ACT_ERRNO(EOPNOTSUPP), S(fallocate), 0, NULL); /* libc then writes instead */
}

/* The memory cap would not count a shared anonymous map. */
static void allow_mapping(struct filter *filter)
{
    allow_if(filter, S(mmap), 3, MAP_ANONYMOUS, 0);
    allow_if(filter, S(mmap), 3, MAP_SHARED, 0);
}

static void allow_self(struct filter *filter)
{
    /* The flags of clone3 lie in memory, beyond a filter's sight. On ENOSYS libc uses clone. */
    rule(filter, SCMP_ACT_ERRNO(ENOSYS), S(clone3), 0, NULL);
    allow_if(filter, S(clone), 0, CLONE_THREAD, CLONE_THREAD);
    allow_if(filter, S(kill), 0, UINT32_MAX, (uint64_t)getpid());
    allow_if(filter, S(tgkill), 0, UINT32_MAX, (uint64_t)getpid());
    allow_if(filter, S(prctl), 0, UINT32_MAX, PR_SET_NAME);
    allow_if(filter, S(prctl), 0, UINT32_MAX, PR_GET_NAME);
    allow_if(filter, S(getpriority), 1, UINT32_MAX, 0);
    rule(filter, SCMP_ACT_ALLOW, S(prlimit64), 2,
         (struct scmp_arg_cmp[]){SCMP_A0(SCMP_CMP_EQ, 0), SCMP_A2(SCMP_CMP_EQ, 0)});
    /* It must seem to work, or OpenMP exits. */
    rule(filter, SCMP_ACT_ERRNO(0), S(sched_setaffinity), 0, NULL);
}

/* Never a Unix socket, through which a task could reach the node as its owner. */
static void allow_network(struct filter *filter)
{
    allow_all(filter, network_calls, GRID_COUNT(network_calls));
    allow_if(filter, S(socket), 0, UINT32_MAX, AF_INET);
    allow_if(filter, S(socket), 0, UINT32_MAX, AF_INET6);
}

enum grid_status grid_confine_calls(bool network)
{
    struct filter filter = {.context = seccomp_init(SCMP_ACT_TRAP)};
    if (!filter.context)
        return grid_fail_memory();
    allow_all(&filter, free_calls, GRID_COUNT(free_calls));
    allow_files(&filter);
    allow_mapping(&filter);
    allow_self(&filter);
    if (network)
        allow_network(&filter);
    if (!filter.error)
        filter.error = -seccomp_load(filter.context);
    seccomp_release(filter.context);
    errno = filter.error;
    return filter.error ? grid_fail_errno("cannot enforce seccomp") : GRID_OK;
}
