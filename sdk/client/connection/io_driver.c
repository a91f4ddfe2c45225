/* Who drives the socket. A caller that waits does it itself, because handing over to another
 * thread would cost two wake-ups a call. An event loop does it by steps. The helper thread does it
 * only while nobody else does, so that replies are confirmed and a lost connection is restored. */
#include "internal.h"

#include <grid/binding.h>

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

enum {
    HOLD_MS = 1,          /* how long a request may wait to share a write */
    HOLD_COST = 96 << 10, /* and how much is enough for a write */
    BURST_COUNT = 16,
    TICK_MS = 20, /* how soon the helper notices that nobody drives */
    INTERRUPT_MS = 300
};

static void clear(int event_fd)
{
    eventfd_t count;
    eventfd_read(event_fd, &count);
}

/* Waits without the lock, spinning until `spin_ns` and then asleep. Returns what the socket is
 * ready for. */
static short wait_on(struct grid_client *client, struct grid_watch watch, int wake_fd,
                     uint64_t spin_ns)
{
    struct pollfd fds[] = {{watch.fd, watch.events, 0}, {wake_fd, POLLIN, 0}};
    int count = 0;
    pthread_mutex_unlock(&client->lock);
    if (wake_fd == client->helper_wake) {
        uint64_t trim_ms = grid_segments_trim(&client->own_segments, UINT64_MAX);
        watch.until_ms = GRID_MIN(watch.until_ms, trim_ms);
    }
    while (count == 0 && spin_ns && grid_spin_on(&client->spin, spin_ns))
        count = poll(fds, GRID_COUNT(fds), 0);
    if (count == 0)
        poll(fds, GRID_COUNT(fds), grid_timeout_until(watch.until_ms, grid_now_ms()));
    if (fds[1].revents)
        clear(wake_fd);
    pthread_mutex_lock(&client->lock);
    return (short)(watch.connection_number == client->link.connection_number ? fds[0].revents : 0);
}

static void wake_helper(struct grid_client *client)
{
    client->helper_state = GRID_HELPER_TICKING;
    client->helper_watch.until_ms = 0;
    eventfd_write(client->helper_wake, 1);
}

static void wake_driver(struct grid_client *client)
{
    if (client->driver_watch.until_ms != 0)
        eventfd_write(client->driver_wake, 1);
    client->driver_watch.until_ms = 0;
}

static void wake_loop(struct grid_client *client)
{
    if (client->has_event_loop && !client->is_loop_woken && !client->closed)
        eventfd_write(client->loop_wake, 1);
    client->is_loop_woken = client->has_event_loop;
}

static bool outdated(const struct grid_watch *old, const struct grid_watch *now)
{
    return old->until_ms != 0 && (now->until_ms < old->until_ms || (now->events & ~old->events) ||
                                  now->connection_number != old->connection_number);
}

static void update_epoll(struct grid_client *client, const struct grid_watch *now)
{
    struct grid_watch *old = &client->loop_watch;
    struct epoll_event event = {.events = (uint32_t)now->events};
    if (now->fd >= 0 && (old->fd < 0 || old->events != now->events))
        epoll_ctl(client->epoll, old->fd < 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, now->fd, &event);
    *old = *now;
}

void grid_drive_forget_socket(struct grid_client *client)
{
    if (client->loop_watch.fd >= 0)
        epoll_ctl(client->epoll, EPOLL_CTL_DEL, client->loop_watch.fd, NULL);
    client->loop_watch.fd = -1;
}

void grid_drive_wake(struct grid_client *client)
{
    struct grid_watch now = grid_link_watch(client);
    if (client->closed)
        return;
    if (client->has_event_loop)
        update_epoll(client, &now);
    else if (!grid_list_empty(&client->callbacks) && client->callback_depth == 0)
        now.until_ms = 0;

    if (client->driver) {
        if (outdated(&client->driver_watch, &now))
            wake_driver(client);
    } else if (client->helper_state == GRID_HELPER_DRIVING
                   ? outdated(&client->helper_watch, &now)
                   : client->helper_state == GRID_HELPER_PARKED ||
                         client->flush_ms < client->helper_watch.until_ms) {
        wake_helper(client);
    }
}

void grid_drive_notify(struct grid_future *future)
{
    struct grid_client *client = future->client;
    wake_loop(client);
    if (future->waiter && future->waiter == client->driver)
        wake_driver(client);
    else if (future->waiter)
        pthread_cond_signal(&future->waiter->wake);
}

/* After a burst, the first request of what may be the next is held back too. */
void grid_drive_send_soon(struct grid_client *client)
{
    bool full =
        client->queued_cost >= HOLD_COST && !grid_channel_blocked(&client->link.end.channel);
    if (full || (grid_list_empty(&client->sent) && client->burst_count < BURST_COUNT)) {
        grid_link_flush(client);
    } else if (client->flush_ms == GRID_NEVER) {
        client->flush_ms = grid_deadline(grid_now_ms(), HOLD_MS);
        client->holding_count++;
    } else {
        return;
    }
    grid_drive_wake(client);
}

static void note_visit(struct grid_client *client)
{
    client->visit_count++;
    if (client->helper_state == GRID_HELPER_DRIVING)
        wake_helper(client);
}

/* The node counts a task as waiting until it next sends it something, or hears otherwise. */
static void report_waiting(struct grid_client *client, bool waiting)
{
    struct grid_link *link = &client->link;
    if (link->end.state != GRID_CLIENT_END_UP ||
        waiting == (client->told_waiting && client->told_at == link->end.received))
        return;
    client->told_waiting = waiting;
    client->told_at = link->end.received;
    grid_requests_transmit(client);
    grid_link_send(client, GRID_PACKET(GRID_WAIT, .wait = {waiting, link->end.received}));
    grid_link_flush(client);
}

/* The cache and quick tasks answer in less time than it takes to wake a core. But with several
 * calls under way, their workers need every core. */
static bool is_worth_spinning(const struct grid_future *future)
{
    const struct grid_client *client = future->client;
    return !client->is_in_task &&
           (future->type == GRID_CACHE_GET || future->type == GRID_CACHE_PUT ||
            future->packed_count > 0 ||
            (future->type == GRID_CALL && client->sent_by_sequence.count == 1));
}

/* It spins only if that would have paid off last time. */
static void drive(struct grid_future *future, uint64_t deadline_ms)
{
    struct grid_client *client = future->client;
    uint64_t until_ns = is_worth_spinning(future) ? grid_now_ns() + GRID_SPIN_NS : 0;
    struct grid_watch watch = grid_link_watch(client);
    watch.until_ms = GRID_MIN(watch.until_ms, deadline_ms);
    assert(!client->driver);
    client->driver = future->waiter;
    client->driver_watch = watch;
    short ready = wait_on(client, watch, client->driver_wake,
                          client->answers_are_quick && deadline_ms ? until_ns : 0);
    if (until_ns)
        client->answers_are_quick = grid_now_ns() < until_ns;
    client->driver = NULL;
    grid_link_pump(client, ready);
}

void grid_wait_until(struct grid_client *client, pthread_cond_t *condition, uint64_t deadline_ms)
{
    struct timespec until = {(time_t)(deadline_ms / 1000), (long)(deadline_ms % 1000) * 1000000};
    if (deadline_ms == GRID_NEVER)
        pthread_cond_wait(condition, &client->lock);
    else
        pthread_cond_clockwait(condition, &client->lock, CLOCK_MONOTONIC, &until);
}

static void follow(struct grid_client *client, struct grid_waiter *waiter, uint64_t deadline_ms)
{
    grid_drive_wake(client);
    grid_list_append(&client->waiters, &waiter->link);
    grid_wait_until(client, &waiter->wake, deadline_ms);
    grid_list_remove(&waiter->link);
}

void grid_drive_yield(struct grid_client *client)
{
    struct grid_waiter *next = grid_list_first(&client->waiters, struct grid_waiter, link);
    if (next && !client->driver)
        pthread_cond_signal(&next->wake);
    grid_drive_wake(client);
}

static void leave(struct grid_client *client)
{
    if (client->is_in_task && !client->driver && grid_list_empty(&client->waiters))
        report_waiting(client, false);
    grid_drive_yield(client);
}

static _Thread_local bool (*interrupter)(void);

void grid_thread_interrupt_by(bool (*is_interrupted)(void))
{
    interrupter = is_interrupted;
}

bool grid_is_interrupted(uint64_t *check_ms)
{
    if (!interrupter || *check_ms > grid_now_ms())
        return false;
    bool is_interrupted = *check_ms > 0 && interrupter();
    *check_ms = grid_now_ms() + INTERRUPT_MS;
    return is_interrupted;
}

/* Returns when to check again. */
static uint64_t check_interrupt(struct grid_future *future, uint64_t due_ms)
{
    struct grid_client *client = future->client;
    if (!interrupter || due_ms > grid_now_ms())
        return interrupter ? due_ms : GRID_NEVER;
    if (due_ms > 0) {
        grid_drive_yield(client);
        pthread_mutex_unlock(&client->lock);
        bool is_interrupted = interrupter();
        pthread_mutex_lock(&client->lock);
        client->owes_reclaim |= is_interrupted && future->is_take;
        if (is_interrupted)
            grid_future_cancel_now(future);
    }
    return grid_now_ms() + INTERRUPT_MS;
}

bool grid_drive_await(struct grid_future *future, int wait_ms)
{
    struct grid_client *client = future->client;
    note_visit(client);
    if (grid_future_finished(future))
        return true;

    struct grid_waiter waiter = {.wake = PTHREAD_COND_INITIALIZER};
    uint64_t deadline_ms = wait_ms < 0    ? GRID_NEVER
                           : wait_ms == 0 ? 0
                                          : grid_deadline(grid_now_ms(), (uint64_t)wait_ms);
    uint64_t check_ms = 0;
    future->waiter = &waiter;
    for (bool last = false;; last = deadline_ms != GRID_NEVER && grid_now_ms() >= deadline_ms) {
        check_ms = check_interrupt(future, check_ms);
        grid_callbacks_deliver(client);
        if (grid_future_finished(future) || last)
            break;
        if (client->is_in_task)
            report_waiting(client, true);
        grid_link_flush(client);
        if (grid_future_finished(future) || grid_callbacks_deliverable(client))
            continue;
        if (client->driver)
            follow(client, &waiter, GRID_MIN(deadline_ms, check_ms));
        else
            drive(future, GRID_MIN(deadline_ms, check_ms));
    }
    future->waiter = NULL;
    pthread_cond_destroy(&waiter.wake);
    leave(client);
    return grid_future_finished(future);
}

/* What the helper last saw of the callers. */
struct visit {
    uint64_t visit_count, holding_count;
};

static void stand_by(struct grid_client *client, struct visit *seen)
{
    uint64_t now_ms = grid_now_ms();
    if (client->flush_ms <= now_ms) {
        grid_link_flush(client);
        grid_drive_wake(client);
    }
    /* Ticking fast while requests are being held back spares a wake-up for each batch. */
    bool holding = seen->holding_count != client->holding_count || client->flush_ms != GRID_NEVER;
    bool parked = client->driver && !holding && seen->visit_count == client->visit_count;
    *seen = (struct visit){client->visit_count, client->holding_count};
    client->helper_state = parked ? GRID_HELPER_PARKED : GRID_HELPER_TICKING;
    client->helper_watch = (struct grid_watch){
        .fd = -1, .until_ms = parked ? GRID_NEVER : now_ms + (holding ? HOLD_MS : TICK_MS)};
    wait_on(client, client->helper_watch, client->helper_wake, 0);
}

static void take_over(struct grid_client *client, const struct visit *seen)
{
    if (!grid_requests_pending(client)) {
        grid_channel_trim(&client->link.end.channel);
        grid_buffer_trim(&client->link.end.inbox, 0);
        grid_buffer_trim(&client->link.outbox, 0);
        grid_buffer_fini(&client->packed_items);
    }
    assert(!client->driver);
    client->helper_state = GRID_HELPER_DRIVING;
    client->helper_watch = grid_link_watch(client);
    if (!client->has_event_loop && grid_callbacks_deliverable(client))
        client->helper_watch.until_ms = 0;
    short ready = wait_on(client, client->helper_watch, client->helper_wake, 0);
    client->helper_state = GRID_HELPER_TICKING;
    client->helper_watch.until_ms = 0;
    if (client->closed || client->driver || seen->visit_count != client->visit_count)
        return;
    grid_link_pump(client, ready);
    if (!client->has_event_loop)
        grid_callbacks_deliver(client);
    grid_drive_wake(client);
}

static void *run_helper(void *argument)
{
    struct grid_client *client = argument;
    struct visit seen = {0};
    pthread_mutex_lock(&client->lock);
    while (!client->closed) {
        if (client->driver || seen.visit_count != client->visit_count)
            stand_by(client, &seen);
        else
            take_over(client, &seen);
    }
    pthread_mutex_unlock(&client->lock);
    return NULL;
}

void grid_client_flush(struct grid_client *client)
{
    if (grid_client_lock(client) != GRID_OK)
        return;
    if (!grid_list_empty(&client->queued)) {
        grid_link_flush(client);
        grid_drive_wake(client);
    }
    grid_client_unlock(client);
}

/* The application's signals must not land on a thread that it does not know of. */
enum grid_status grid_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    int error = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    errno = error;
    return error ? grid_fail_errno("cannot start a thread") : GRID_OK;
}

enum grid_status grid_helper_start(struct grid_client *client)
{
    assert(!client->helper_started);
    GRID_TRY(grid_thread_start(&client->helper, run_helper, client));
    client->helper_started = true;
    return GRID_OK;
}

void grid_helper_stop(struct grid_client *client)
{
    if (!client->helper_started)
        return;
    wake_helper(client);
    pthread_mutex_unlock(&client->lock);
    pthread_join(client->helper, NULL);
    pthread_mutex_lock(&client->lock);
}

int grid_client_fd(struct grid_client *client)
{
    if (grid_client_lock(client) != GRID_OK)
        return -1;
    if (!client->has_event_loop) {
        epoll_ctl(client->epoll, EPOLL_CTL_ADD, client->loop_wake,
                  &(struct epoll_event){.events = EPOLLIN});
        client->has_event_loop = true;
        wake_loop(client);
        grid_drive_wake(client);
    }
    int fd = client->epoll;
    grid_client_unlock(client);
    return fd;
}

int grid_client_timeout(struct grid_client *client)
{
    if (grid_client_lock(client) != GRID_OK)
        return -1;
    /* The loop is about to sleep, so no more requests will join those that are held back. */
    uint64_t until_ms = client->flush_ms == GRID_NEVER ? grid_link_watch(client).until_ms : 0;
    grid_client_unlock(client);
    return grid_timeout_until(until_ms, grid_now_ms());
}

void grid_client_step(struct grid_client *client)
{
    if (grid_client_lock(client) != GRID_OK)
        return;
    note_visit(client);
    if (client->is_loop_woken)
        clear(client->loop_wake);
    client->is_loop_woken = true; /* what this step finishes needs no further wake-up */

    if (client->is_in_task && grid_requests_pending(client))
        report_waiting(client, true); /* for its own loop may be about to sleep */
    struct grid_watch watch = grid_link_watch(client);
    struct pollfd socket = {watch.fd, watch.events, 0};
    poll(&socket, 1, 0);
    grid_link_pump(client, socket.revents);
    grid_callbacks_deliver(client);
    client->is_loop_woken = false;
    grid_drive_wake(client);
    grid_client_unlock(client);
}
