#include "threads.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "ids.h"

/* A pool's threads spin for some milliseconds before they sleep. The first limit is on each
 * thread's processor time, so that a busy machine does not make them seem to stay at work. */
enum { SPIN_MS = 50, WAIT_MS = 1000, PAUSE_US = 200 };

enum activity { IDLE, RUNNING, WAITING /* for a time, or for an event from outside */ };

void grid_threads_list(struct grid_buffer *ids)
{
    grid_buffer_clear(ids);
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return;
    for (const struct dirent *entry; (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            grid_ids_add(ids, (int)strtol(entry->d_name, NULL, 10));
    closedir(threads);
}

struct report {
    char text[160];
};

/* Empty if the thread has gone. */
static struct report read_report(int thread, const char *name)
{
    struct report report;
    snprintf(report.text, sizeof report.text, "/proc/self/task/%d/%s", thread, name);
    int fd = open(report.text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, report.text, sizeof report.text - 1);
    report.text[GRID_MAX(size, 0)] = '\0';
    grid_fd_close(&fd);
    return report;
}

static bool is_own(const struct report *stat)
{
    return strstr(stat->text, "(" GRID_OWN_THREAD_NAME ")");
}

bool grid_threads_exist(void)
{
    struct grid_buffer all = {0};
    size_t count = 0;
    if (!__libc_single_threaded)
        grid_threads_list(&all);
    for (size_t i = 0; i < grid_ids_count(&all) && count < 2; i++) {
        struct report stat = read_report(grid_ids_at(&all, i), "stat");
        count += stat.text[0] && !is_own(&stat);
    }
    grid_buffer_fini(&all);
    return count > 1;
}

/* "stat" has the name in brackets and then the state. "syscall" has the number and the arguments of
 * the call that the thread is blocked in, if it is. */
static enum activity find_activity(int thread)
{
    struct report stat = read_report(thread, "stat");
    if (is_own(&stat))
        return IDLE;
    if (!strstr(stat.text, ") S "))
        return RUNNING;

    struct report call = read_report(thread, "syscall");
    unsigned long words[5];
    char *rest = call.text;
    for (size_t i = 0; i < GRID_COUNT(words); i++)
        words[i] = strtoul(rest, &rest, 0);
    if (rest == call.text)
        return RUNNING;
    unsigned long operation = words[2] & (unsigned long)FUTEX_CMD_MASK, timeout = words[4];
    return words[0] == SYS_futex && !timeout &&
                   (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET)
               ? IDLE
               : WAITING;
}

/* The worst of the new threads', with how many those are. */
static enum activity gather(const struct grid_buffer *known, struct grid_buffer *all, size_t *count)
{
    enum activity worst = IDLE;
    grid_threads_list(all);
    *count = 0;
    for (size_t i = 0; i < grid_ids_count(all) && worst != WAITING; i++) {
        if (grid_ids_have(known, grid_ids_at(all, i)))
            continue;
        enum activity activity = find_activity(grid_ids_at(all, i));
        worst = GRID_MAX(worst, activity);
        ++*count;
    }
    return worst;
}

/* They must be idle twice running, as one may have been waiting for a lock that another held. */
bool grid_threads_settle(struct grid_buffer *known)
{
    if (__libc_single_threaded)
        return true;
    struct grid_buffer all = {0};
    uint64_t began_ms = grid_now_ms(), used_ms = grid_clock_ms(CLOCK_PROCESS_CPUTIME_ID);
    size_t count, most = 0;
    enum activity now, before = RUNNING;
    while ((now = gather(known, &all, &count)) != WAITING && count > 0 &&
           (now != IDLE || before != IDLE)) {
        most = GRID_MAX(most, count);
        if (now == RUNNING && (grid_clock_ms(CLOCK_PROCESS_CPUTIME_ID) - used_ms > most * SPIN_MS ||
                               grid_now_ms() - began_ms > WAIT_MS))
            break;
        if (now == RUNNING)
            usleep(PAUSE_US);
        before = now;
    }
    grid_buffer_fini(known);
    *known = all;
    return now == IDLE;
}
