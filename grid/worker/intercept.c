#include "intercept.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "registers.h"
#include "ring/ring.h"

/* The one place from which the filter lets a call through. */
__asm__(".pushsection .text\n"
        ".globl grid_syscall_make, grid_syscall_made\n"
        ".hidden grid_syscall_make, grid_syscall_made\n"
        ".type grid_syscall_make, %function\n"
        ".balign 16\n"
        "grid_syscall_make:\n"
        ".cfi_startproc\n" MAKE_CALL "grid_syscall_made:\n"
        "ret\n"
        ".cfi_endproc\n"
        ".size grid_syscall_make, . - grid_syscall_make\n"
        ".popsection");
extern const char grid_syscall_made[];

enum { INTERCEPTED = 1 }; /* in si_errno, where the allow-list's traps have zero */

#define UNBLOCKABLE (1ULL << (SIGSYS - 1))

_Atomic unsigned grid_changes;
static struct grid_denials *denials;
static const char *scratch;

/* Only writes to the standard descriptors are trapped, so any other for their pipe hides some. */
static atomic_bool sees_printing, has_printed = true;

/* A call that has been trapped, and its row of the table below. */
struct trapped {
    struct grid_syscall call;
    const struct rule *rule;
    ucontext_t *context;
};

struct rule {
    int number;
    long (*make)(struct trapped *trapped);
    unsigned changes;
    unsigned subject; /* the argument that is its path, mask or descriptor */
    enum { ALWAYS, IF_GIVEN, IF_STANDARD, IF_WORKERS } when; /* by what that argument is */
};

static void *subject_of(const struct trapped *trapped)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (void *)trapped->call.arguments[trapped->rule->subject];
}

static long make_plainly(struct trapped *trapped)
{
    return grid_syscall_make(&trapped->call);
}

static long make_with(struct trapped *trapped, const void *subject)
{
    trapped->call.arguments[trapped->rule->subject] = (long)subject;
    return make_plainly(trapped);
}

/* Signals */

struct kernel_action {
    void (*handler)(int number, siginfo_t *info, void *context);
    uintptr_t flags, restorer;
    uint64_t mask;
};

/* Returning from the handler installs the context's mask, so the new one is copied there. Unwinders
 * pass a bad pointer with a bad operation, to learn from the error whether they may read it. */
static long set_mask(struct trapped *trapped)
{
    if ((unsigned)trapped->call.arguments[0] > SIG_SETMASK)
        return make_plainly(trapped);
    uint64_t mask = *(const uint64_t *)subject_of(trapped) & ~UNBLOCKABLE;
    long result = make_with(trapped, &mask);
    grid_syscall_make(&(struct grid_syscall){
        SYS_rt_sigprocmask, {SIG_BLOCK, 0, (long)&trapped->context->uc_sigmask, sizeof mask}});
    return result;
}

static long set_action(struct trapped *trapped)
{
    struct kernel_action action = *(const struct kernel_action *)subject_of(trapped);
    action.mask &= ~UNBLOCKABLE;
    return make_with(trapped, (int)trapped->call.arguments[0] == SIGSYS ? NULL : &action);
}

static long wait_masked(struct trapped *trapped)
{
    uint64_t mask = *(const uint64_t *)subject_of(trapped) & ~UNBLOCKABLE;
    return make_with(trapped, &mask);
}

static long select_masked(struct trapped *trapped)
{
    struct sized_mask {
        const uint64_t *mask;
        size_t size;
    } given = *(const struct sized_mask *)subject_of(trapped);
    uint64_t mask = given.mask ? *given.mask & ~UNBLOCKABLE : 0;
    return make_with(trapped, &(struct sized_mask){given.mask ? &mask : NULL, given.size});
}

/* Files */

/* To the task the worker's own descriptors are not open, as in a plain program. */
static long close_file(struct trapped *trapped)
{
    int fd = (int)trapped->call.arguments[0];
    return fd > STDERR_FILENO ? -EBADF : make_plainly(trapped);
}

static long print(struct trapped *trapped)
{
    long result = make_plainly(trapped);
    has_printed = true;
    return result;
}

static long copy_file(struct trapped *trapped)
{
    const long *arguments = trapped->call.arguments;
    bool names_copy = trapped->call.number != SYS_dup;
    if ((int)arguments[0] <= STDERR_FILENO)
        sees_printing = false;
    if (names_copy && (int)arguments[1] <= STDERR_FILENO)
        grid_changes |= GRID_CHANGED_STREAMS;
    return make_plainly(trapped);
}

static long control_file(struct trapped *trapped)
{
    int command = (int)trapped->call.arguments[1];
    if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
        sees_printing = false;
    return make_plainly(trapped);
}

bool grid_may_have_printed(void)
{
    return !sees_printing || (has_printed && atomic_exchange(&has_printed, false));
}

/* Landlock does not judge access(), which therefore tells its refusals from a file's own mode. In
 * the calls that take folders, each comes just before its path. */
static void note_path(const struct trapped *trapped, unsigned place, enum grid_denial_kind kind)
{
    const struct grid_syscall *call = &trapped->call;
    const char *path = (const char *)call->arguments[place]; /* NOLINT(performance-no-int-to-ptr) */
    int folder = trapped->rule->subject > 0 ? (int)call->arguments[place - 1] : AT_FDCWD;
    if (faccessat(folder, path, kind == GRID_DENIED_READ ? R_OK : W_OK, 0) != 0) {
        if (errno != ENOENT)
            return;
        kind = GRID_DENIED_ENTRY;
    }
    struct grid_denial denial = {.kind = kind};
    size_t size = 0;
    if (*path != '/' && folder == AT_FDCWD && getcwd(denial.path, sizeof denial.path / 2)) {
        size = strlen(denial.path);
        if (size > 1)
            denial.path[size++] = '/';
    }
    strncpy(denial.path + size, path, sizeof denial.path - size - 1);
    if (!scratch || !grid_path_within(denial.path, scratch) || strstr(denial.path, "/.."))
        grid_denials_add(denials, &denial);
}

static long open_file(struct trapped *trapped)
{
    long flags = trapped->call.arguments[trapped->rule->subject + 1];
    bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & O_CREAT);
    if (writes)
        grid_changes |= GRID_CHANGED_FILES;
    long result = grid_stand_in_open(subject_of(trapped), flags, make_plainly(trapped));
    struct stat info;
    if (writes && result >= 0 && fstat((int)result, &info) == 0 && S_ISFIFO(info.st_mode))
        sees_printing = false; /* /dev/stdout */
    if (result == -EACCES)
        note_path(trapped, trapped->rule->subject, writes ? GRID_DENIED_WRITE : GRID_DENIED_READ);
    return result;
}

static long change_entry(struct trapped *trapped)
{
    long result = make_plainly(trapped);
    if (result == -EACCES)
        note_path(trapped, trapped->rule->subject, GRID_DENIED_ENTRY);
    return result;
}

/* Either end may be at fault. The second follows the first, in the same form. */
static long move_entry(struct trapped *trapped)
{
    long result = change_entry(trapped);
    if (result == -EACCES)
        note_path(trapped, 2 * trapped->rule->subject + 1, GRID_DENIED_ENTRY);
    return result;
}

static long get_affinity(struct trapped *trapped)
{
    return grid_stand_in_affinity(subject_of(trapped), make_plainly(trapped));
}

/* A handler that a timer has run may have been left by longjmp, with its signal still blocked. */
enum { TIMERS = GRID_CHANGED_TIMERS | GRID_CHANGED_SIGNALS };

static const struct rule rules[] = {
    {SYS_openat, open_file, 0, 1},
    {SYS_rt_sigprocmask, set_mask, GRID_CHANGED_SIGNALS, 1, IF_GIVEN},
    {SYS_rt_sigaction, set_action, GRID_CHANGED_SIGNALS, 1, IF_GIVEN},
    {SYS_rt_sigsuspend, wait_masked, 0, 0, IF_GIVEN},
    {SYS_ppoll, wait_masked, 0, 3, IF_GIVEN},
    {SYS_epoll_pwait, wait_masked, 0, 4, IF_GIVEN},
    {SYS_pselect6, select_masked, 0, 5, IF_GIVEN},
    {SYS_tgkill, make_plainly, GRID_CHANGED_SIGNALS},
    {SYS_kill, make_plainly, GRID_CHANGED_SIGNALS},
    {SYS_setitimer, make_plainly, TIMERS},
    {SYS_timer_settime, make_plainly, TIMERS},
    {SYS_chdir, make_plainly, GRID_CHANGED_FOLDER},
    {SYS_fchdir, make_plainly, GRID_CHANGED_FOLDER},
    {SYS_umask, make_plainly, GRID_CHANGED_FOLDER},
    {SYS_close, close_file, GRID_CHANGED_STREAMS, 0, IF_WORKERS},
    {SYS_write, print, 0, 0, IF_STANDARD},
    {SYS_writev, print, 0, 0, IF_STANDARD},
    {SYS_pwritev2, print, 0, 0, IF_STANDARD},
    {SYS_sendfile, print, 0, 0, IF_STANDARD},
    {SYS_dup, copy_file, 0, 0, IF_STANDARD},
    {SYS_dup3, copy_file},
    {SYS_fcntl, control_file, GRID_CHANGED_STREAMS, 0, IF_STANDARD},
    {SYS_mkdirat, change_entry, GRID_CHANGED_FILES, 1},
    {SYS_unlinkat, change_entry, 0, 1},
    {SYS_renameat, move_entry, GRID_CHANGED_FILES, 1},
    {SYS_renameat2, move_entry, GRID_CHANGED_FILES, 1},
    {SYS_sched_getaffinity, get_affinity, 0, 2},
#ifdef SYS_open /* the older forms, which aarch64 never had */
    {SYS_open, open_file},
    {SYS_creat, change_entry, GRID_CHANGED_FILES},
    {SYS_alarm, make_plainly, TIMERS},
    {SYS_dup2, copy_file},
    {SYS_mkdir, change_entry, GRID_CHANGED_FILES},
    {SYS_rmdir, change_entry},
    {SYS_unlink, change_entry},
    {SYS_rename, move_entry, GRID_CHANGED_FILES},
#endif
};

/* The handler */

static long make(struct trapped *trapped)
{
    for (trapped->rule = rules; trapped->rule->number != trapped->call.number;)
        trapped->rule++;
    grid_changes |= trapped->rule->changes;
    return trapped->rule->make(trapped);
}

static long refuse(const struct grid_syscall *call)
{
    struct grid_denial denial = {GRID_DENIED_CALL, (int32_t)call->number};
    int family = call->number == SYS_socket ? (int)call->arguments[0] : AF_UNSPEC;
    if (family == AF_UNIX)
        denial.kind = GRID_DENIED_UNIX_SOCKET;
    else if (family == AF_INET || family == AF_INET6)
        denial.kind = GRID_DENIED_NETWORK;
    long result = grid_stand_in_refused(call);
    if (result == -EPERM)
        grid_denials_add(denials, &denial);
    return result;
}

static void on_trapped(int number, siginfo_t *info, void *raw_context)
{
    (void)number;
    ucontext_t *context = raw_context;
    if (info->si_code <= 0) /* it was sent, and not raised by a filter */
        return;
    int error = errno;
    struct trapped trapped = {{info->si_syscall}, .context = context};
    for (size_t i = 0; i < GRID_COUNT(trapped.call.arguments); i++)
        trapped.call.arguments[i] = CALL_ARGUMENT(context, i);
    CALL_RESULT(context) = info->si_errno == INTERCEPTED ? make(&trapped) : refuse(&trapped.call);
    errno = error;
}

/* The handler blocks nothing, so that a call which it makes can be interrupted as usual. It takes
 * the signal stack where there is one, since a coroutine's may have no room to spare.
 *
 * ThreadSanitizer's sigaction wraps each handler and has it block every signal, which is undone. */
static void install_handler(void)
{
    sigaction(SIGSYS,
              &(struct sigaction){.sa_sigaction = on_trapped,
                                  .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK},
              NULL);
    for (long number = 1; number < SIGRTMIN; number++) {
        struct kernel_action action = {0};
        const long place = (long)&action, size = sizeof action.mask;
        grid_syscall_make(&(struct grid_syscall){SYS_rt_sigaction, {number, 0, place, size}});
        action.handler = number == SIGSYS ? on_trapped : action.handler;
        action.mask = number == SIGSYS ? 0 : action.mask & ~UNBLOCKABLE;
        grid_syscall_make(&(struct grid_syscall){SYS_rt_sigaction, {number, place, 0, size}});
    }
}

/* The filter, which libseccomp cannot write as it has no test of the instruction pointer. It looks
 * at the number first, so the kernel learns which calls always pass, and skips it for those. */

#define LOAD(member, half)             \
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, \
             (uint32_t)(offsetof(struct seccomp_data, member) + sizeof(uint32_t) * (half)))
#define JUMP_IF(test, value, yes, no) BPF_JUMP(BPF_JMP | (test) | BPF_K, (uint32_t)(value), yes, no)

enum { STEPS_PER_RULE = 12 };

static void write_rule(const struct rule *rule, struct sock_filter *steps)
{
    const uint32_t fd_counts[] = {[IF_STANDARD] = GRID_FD_MODULE, [IF_WORKERS] = GRID_FD_CLIENT};
    const struct sock_filter to_place = BPF_STMT(BPF_JMP | BPF_JA, 4),
                             to_subject = BPF_STMT(BPF_JMP | BPF_JA, 0);
    const uint64_t place = (uintptr_t)grid_syscall_made;
    const struct sock_filter written[STEPS_PER_RULE] = {
        JUMP_IF(BPF_JEQ, rule->number, 0, STEPS_PER_RULE - 1),
        rule->when == ALWAYS ? to_place : to_subject,

        LOAD(args, 2 * rule->subject),
        rule->when == IF_GIVEN ? (struct sock_filter)JUMP_IF(BPF_JEQ, 0, 0, 2)
                               : (struct sock_filter)JUMP_IF(BPF_JGE, fd_counts[rule->when], 6, 2),
        LOAD(args, 2 * rule->subject + 1),
        JUMP_IF(BPF_JEQ, 0, 4, 0),

        LOAD(instruction_pointer, 0),
        JUMP_IF(BPF_JEQ, place, 0, 3),
        LOAD(instruction_pointer, 1),
        JUMP_IF(BPF_JEQ, place >> 32, 0, 1),

        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP | INTERCEPTED)};
    memcpy(steps, written, sizeof written);
}

enum grid_status grid_intercept(const struct grid_launch *launch, struct grid_denials *refused)
{
    struct sock_filter steps[GRID_COUNT(rules) * STEPS_PER_RULE + 2] = {LOAD(nr, 0)};
    for (size_t i = 0; i < GRID_COUNT(rules); i++)
        write_rule(&rules[i], steps + 1 + i * STEPS_PER_RULE);
    steps[GRID_COUNT(steps) - 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

    denials = refused;
    scratch = launch->scratch;
    grid_stand_in_init(launch);
    install_handler();
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
              &(struct sock_fprog){GRID_COUNT(steps), steps}) != 0)
        return grid_fail_errno("cannot enforce seccomp");
    sees_printing = true;
    return GRID_OK;
}
