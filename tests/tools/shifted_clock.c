/* Preloaded into a node: its wall clock is off by the seconds that the link CLOCK_SHIFT points to.
 */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

__attribute__((visibility("default"))) int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    char seconds[32] = "";
    int result = (int)syscall(SYS_clock_gettime, clock_id, tp);
    const char *link = clock_id == CLOCK_REALTIME ? getenv("CLOCK_SHIFT") : NULL;
    if (link && readlink(link, seconds, sizeof seconds - 1) > 0)
        tp->tv_sec += strtol(seconds, NULL, 10);
    return result;
}

__attribute__((visibility("default"))) time_t time(time_t *timer)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return timer ? *timer = now.tv_sec : now.tv_sec;
}
