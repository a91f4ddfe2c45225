#include "crash_handler.h"

#include <grid/abi.h>

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "registers.h"

enum { HANDLER_STACK_SIZE = 256 << 10, UNWIND_MAX = 64 };

/* However deep a library was, there is room left to say where the module called it. */
enum { LIBRARY_FRAMES_MAX = GRID_CRASH_FRAMES_MAX - 4 };

static struct {
    struct grid_crash *crash;
    const char *path;
    void (*on_crash)(const siginfo_t *end);
    bool (*repair)(const void *address);
    uintptr_t stack_end; /* above every frame of a task on the main thread */
    atomic_flag sprung;
} trap = {.sprung = ATOMIC_FLAG_INIT};

/* As a frame numbers it, or -1 for a file that is no part of the module. */
static long number_file(const char *path)
{
    static const char descriptors[] = "/proc/self/fd/";
    if (strcmp(path, trap.path) == 0)
        return 0;
    if (strncmp(path, descriptors, strlen(descriptors)) != 0)
        return -1;
    long place = strtol(path + strlen(descriptors), NULL, 10) - GRID_LIBRARY_FD;
    return place >= 0 && place < GRID_LIBRARY_MAX ? place + 1 : -1;
}

/* A return address may already belong to the next line, so all but the faulting one step back. */
static void record_frames(struct grid_crash *crash, uintptr_t faulting)
{
    void *addresses[UNWIND_MAX];
    int count = backtrace(addresses, UNWIND_MAX);
    for (int i = 0; i < count && crash->frame_count < GRID_CRASH_FRAMES_MAX; i++) {
        struct dl_find_object object;
        if (_dl_find_object(addresses[i], &object) != 0)
            continue;
        long file = number_file(object.dlfo_link_map->l_name);
        if (file < 0 || (file > 0 && crash->frame_count >= LIBRARY_FRAMES_MAX))
            continue;
        uintptr_t address = (uintptr_t)addresses[i];
        uint64_t offset = address - object.dlfo_link_map->l_addr - (address != faulting);
        uint64_t frame = (uint64_t)file << GRID_CRASH_OFFSET_BITS | offset;
        if (crash->frame_count == 0 || crash->frames[crash->frame_count - 1] != frame)
            crash->frames[crash->frame_count++] = frame;
    }
}

/* The stack has overflowed if the fault is just below its pointer, or in a frame just made. */
static void record_fault(struct grid_crash *crash, const siginfo_t *info, uintptr_t stack_pointer)
{
    crash->has_address = (info->si_signo == SIGSEGV || info->si_signo == SIGBUS) &&
                         info->si_code > 0 && info->si_code != SI_KERNEL;
    crash->address = (uintptr_t)info->si_addr;
    crash->stack_overflow = crash->has_address && gettid() == getpid() &&
                            crash->address + 4096 >= stack_pointer &&
                            crash->address < trap.stack_end;
}

/* errno is the only sign that the crash followed from an allocation that the task did not check. */
static void record_errno(struct grid_crash *crash)
{
    crash->recorded = true;
    crash->out_of_memory = errno == ENOMEM;
}

static void on_signal(int number, siginfo_t *info, void *raw_context)
{
    ucontext_t *context = raw_context;
    if (number == SIGSEGV && info->si_code == SEGV_ACCERR && trap.repair &&
        trap.repair(info->si_addr))
        return;
    if (atomic_flag_test_and_set(&trap.sprung)) {
        sleep(1); /* another thread crashed first; let it finish its record */
    } else if (trap.crash) {
        uintptr_t faulting = PROGRAM_COUNTER(context);
        record_errno(trap.crash);
        record_fault(trap.crash, info, STACK_POINTER(context));
        if (trap.crash->has_address && trap.crash->address == faulting)
            undo_call(context); /* through a bad pointer, where the unwinder would find nothing */
        record_frames(trap.crash, faulting);
        fflush_unlocked(stdout);
        if (trap.on_crash)
            trap.on_crash(&(siginfo_t){.si_code = CLD_KILLED, .si_status = number});
    }
    signal(number, SIG_DFL);
    raise(number);
}

static void on_process_exit(int code, void *unused)
{
    (void)unused;
    if (!trap.crash || atomic_flag_test_and_set(&trap.sprung))
        return;
    record_errno(trap.crash);
    record_frames(trap.crash, 0);
    if (trap.on_crash)
        trap.on_crash(&(siginfo_t){.si_code = CLD_EXITED, .si_status = code});
}

void grid_trap_set(struct grid_crash *crash, const char *path,
                   void (*on_crash)(const siginfo_t *end))
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
    static char handler_stack[HANDLER_STACK_SIZE];
    trap.crash = crash;
    trap.path = path;
    trap.on_crash = on_crash;
    trap.stack_end = (uintptr_t)__builtin_frame_address(0);

    void *first;
    backtrace(&first, 1); /* loads libgcc */
    sigaltstack(&(stack_t){.ss_sp = handler_stack, .ss_size = sizeof handler_stack}, NULL);
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < GRID_COUNT(signals); i++)
        sigaction(signals[i], &action, NULL);
    on_exit(on_process_exit, NULL);
}

void grid_trap_set_repair(bool (*repair)(const void *address))
{
    trap.repair = repair;
}

void grid_trap_clear(void)
{
    trap.crash = NULL;
}
