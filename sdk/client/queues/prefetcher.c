/* A prefetcher takes as many messages at a time as its reader gets through in a moment. Each ack is
 * written at once, so that a crash cannot lose it, and they share the node's commits. A thread
 * gives back what a reader that has slowed down leaves waiting. */
#include "message.h"

#include <stdlib.h>

enum {
    DEFAULT_MOST = 2048,
    MOST_MAX = 8192,
    GROWTH = 64,             /* a few quick messages say little of the next thousand */
    EARLY_SHARE = 4,         /* the next take starts once a quarter of this one's are given */
    WORK_NS = 20000000,      /* what one take should last for */
    WAIT_MAX_NS = 100000000, /* after which the rest of it is given back */
};

/* An ack or a release that is under way. */
struct settling {
    struct grid_message *message;
    struct grid_future *future;
};

struct grid_prefetcher {
    struct grid_client *client;
    char channel[GRID_CHANNEL_MAX + 1];
    size_t most;
    pthread_t thread;
    bool has_thread;

    /* Under this lock, which is never held through a wait for the node. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_closed;
    struct grid_buffer settlings;
    struct grid_outcome failure; /* the first of theirs that is yet to be told */
    struct grid_future *next_take;
    size_t asked_count; /* by the latest take */
    uint64_t taken_ns;
    size_t given_count, count; /* while they are equal, the messages are the reader's to fill in */
    struct grid_message *messages[];
};

static enum grid_status lock(struct grid_prefetcher *prefetcher)
{
    if (prefetcher->client->fork_count != grid_fork_count)
        return grid_client_lock(prefetcher->client); /* which says why not */
    pthread_mutex_lock(&prefetcher->lock);
    return GRID_OK;
}

/* From here to grid_prefetcher_open, each function has the lock, and drops it while it waits. */

static enum grid_status settle(struct grid_prefetcher *prefetcher, struct grid_message *message,
                               enum grid_ack_mode mode)
{
    struct settling settling = {message};
    enum grid_status status = grid_buffer_reserve(&prefetcher->settlings, sizeof settling)
                                  ? grid_settle_start(message, mode, NULL, &settling.future)
                                  : grid_fail_memory();
    prefetcher->settlings.failed = false; /* what it held is intact */
    if (status == GRID_OK)
        grid_buffer_append(&prefetcher->settlings, grid_bytes_of(&settling, sizeof settling));
    else
        grid_message_drop(message, status);
    return status;
}

static void release_all(struct grid_prefetcher *prefetcher, struct grid_message **messages,
                        size_t count)
{
    for (size_t i = 0; i < count; i++)
        settle(prefetcher, messages[i], GRID_ACK_MODE_RELEASE);
}

static bool is_answered(const struct grid_future *future)
{
    return future->state == GRID_FUTURE_ANSWERED;
}

/* Under the client's lock. */
static bool check(const struct grid_future *future, bool (*test)(const struct grid_future *))
{
    pthread_mutex_lock(&future->client->lock);
    bool holds = test(future);
    pthread_mutex_unlock(&future->client->lock);
    return holds;
}

/* It keeps the lock if the take is answered already. */
static enum grid_status collect_take(struct grid_prefetcher *prefetcher,
                                     struct grid_message **messages, size_t *count)
{
    struct grid_future *take = prefetcher->next_take;
    prefetcher->next_take = NULL;
    if (!check(take, is_answered)) {
        pthread_mutex_unlock(&prefetcher->lock);
        grid_future_wait(take, GRID_FOREVER);
        pthread_mutex_lock(&prefetcher->lock);
    }
    return grid_fetch_collect(&take, grid_message_make, messages, count);
}

static void give_back(struct grid_prefetcher *prefetcher)
{
    size_t count = prefetcher->count - prefetcher->given_count;
    release_all(prefetcher, prefetcher->messages + prefetcher->given_count, count);
    prefetcher->count = prefetcher->given_count;
    if (!prefetcher->next_take)
        return;
    struct grid_message **taken = malloc(prefetcher->most * sizeof(struct grid_message *));
    if (!taken) {
        grid_future_free(prefetcher->next_take); /* which leaves its messages to a reclaim */
        prefetcher->next_take = NULL;
    } else if (collect_take(prefetcher, taken, &count) == GRID_OK) {
        release_all(prefetcher, taken, count);
    }
    free(taken);
}

static struct settling oldest_settling(const struct grid_prefetcher *prefetcher)
{
    struct settling oldest = {0};
    if (grid_buffer_size(&prefetcher->settlings) > 0)
        memcpy(&oldest, grid_buffer_bytes(&prefetcher->settlings).data, sizeof oldest);
    return oldest;
}

static bool always(const struct grid_future *future)
{
    (void)future;
    return true;
}

static bool is_socket_behind(const struct grid_future *future)
{
    const struct grid_client *client = future->client;
    return !grid_list_empty(&client->queued) || grid_buffer_size(&client->link.outbox) > 0 ||
           grid_channel_blocked(&client->link.end.channel);
}

/* Once a wait has been interrupted, the rest go on with nobody waiting for them. */
static void collect_settlings(struct grid_prefetcher *prefetcher,
                              bool (*goes_on)(const struct grid_future *))
{
    bool is_interrupted = false;
    for (struct settling oldest;
         (oldest = oldest_settling(prefetcher)).future && check(oldest.future, goes_on);) {
        grid_buffer_consume(&prefetcher->settlings, sizeof oldest);
        pthread_mutex_unlock(&prefetcher->lock);
        enum grid_status status = GRID_OK;
        if (is_interrupted)
            grid_future_free(oldest.future);
        else
            status = grid_future_collect(oldest.future, NULL);
        grid_message_drop(oldest.message, status);
        pthread_mutex_lock(&prefetcher->lock);
        is_interrupted |= status == GRID_ERR_CANCELLED;
        if (status != GRID_OK && prefetcher->failure.status == GRID_OK)
            grid_outcome_keep(&prefetcher->failure, grid_within(status, "an earlier message"));
    }
}

static enum grid_status tell_failure(struct grid_prefetcher *prefetcher)
{
    if (prefetcher->failure.status == GRID_OK)
        return GRID_OK;
    enum grid_status status = grid_outcome_raise(&prefetcher->failure);
    prefetcher->failure.status = GRID_OK;
    return status;
}

/* It gives back only once it can without a wait. A take of the reader's could otherwise overtake
 * the releases, and get later messages or none. */
static void *watch_reader(void *argument)
{
    struct grid_prefetcher *prefetcher = argument;
    pthread_mutex_lock(&prefetcher->lock);
    while (!prefetcher->is_closed) {
        uint64_t now_ns = grid_now_ns(), due_ns = prefetcher->taken_ns + WAIT_MAX_NS;
        if (prefetcher->next_take && !check(prefetcher->next_take, is_answered))
            due_ns = GRID_MAX(due_ns, now_ns + WORK_NS);
        struct timespec due = {(time_t)(due_ns / 1000000000), (long)(due_ns % 1000000000)};
        if (prefetcher->given_count == prefetcher->count && !prefetcher->next_take)
            pthread_cond_wait(&prefetcher->changed, &prefetcher->lock);
        else if (now_ns < due_ns)
            pthread_cond_clockwait(&prefetcher->changed, &prefetcher->lock, CLOCK_MONOTONIC, &due);
        else
            give_back(prefetcher);
    }
    pthread_mutex_unlock(&prefetcher->lock);
    return NULL;
}

/* By the pace of the messages given since the last take.
 * With no thread to watch them, there is only one. */
static size_t count_to_take(struct grid_prefetcher *prefetcher)
{
    uint64_t spent_ns = grid_now_ns() - prefetcher->taken_ns + 1;
    uint64_t count = GRID_MIN(prefetcher->given_count * WORK_NS / spent_ns,
                              GRID_MIN(prefetcher->given_count * GROWTH, prefetcher->most));
    if (count > 1 && !prefetcher->has_thread)
        prefetcher->has_thread =
            grid_thread_start(&prefetcher->thread, watch_reader, prefetcher) == GRID_OK;
    return count > 1 && prefetcher->has_thread ? count : 1;
}

static enum grid_status start_take(struct grid_prefetcher *prefetcher, int wait_ms)
{
    prefetcher->asked_count = count_to_take(prefetcher);
    return grid_fetch_start(
        prefetcher->client,
        GRID_PACKET(GRID_QUEUE_TAKE,
                    .queue_take = {.count = prefetcher->asked_count,
                                   .wait_ms = wait_ms < 0 ? GRID_NEVER : (uint64_t)wait_ms,
                                   .lease_ms = GRID_WHILE_CONNECTED,
                                   .flags = GRID_TAKE_IN_ORDER,
                                   .channel = grid_bytes_text(prefetcher->channel)}),
        &prefetcher->next_take);
}

static enum grid_status finish_take(struct grid_prefetcher *prefetcher)
{
    size_t count;
    enum grid_status status = collect_take(prefetcher, prefetcher->messages, &count);
    prefetcher->given_count = 0;
    prefetcher->count = count;
    prefetcher->taken_ns = grid_now_ns();
    if (count > 1)
        pthread_cond_signal(&prefetcher->changed);
    return status;
}

static enum grid_status refill(struct grid_prefetcher *prefetcher, int wait_ms)
{
    enum grid_status status = prefetcher->next_take ? finish_take(prefetcher) : GRID_ERR_EMPTY;
    if (status == GRID_ERR_EMPTY && (status = start_take(prefetcher, wait_ms)) == GRID_OK)
        status = finish_take(prefetcher);
    if (status != GRID_OK && status != GRID_ERR_EMPTY)
        return status;
    collect_settlings(prefetcher, is_answered);
    GRID_TRY(tell_failure(prefetcher));
    return status;
}

/* After a take that was full, the next is committed while the reader is still busy. */
static void take_early(struct grid_prefetcher *prefetcher)
{
    if (prefetcher->count == prefetcher->asked_count &&
        prefetcher->given_count == prefetcher->count / EARLY_SHARE && !prefetcher->next_take)
        start_take(prefetcher, 0);
}

enum grid_status grid_prefetcher_open(struct grid_client *client, const char *channel, size_t most,
                                      struct grid_prefetcher **made)
{
    struct grid_bytes name = grid_bytes_text(channel);
    *made = NULL;
    most = most ? most : DEFAULT_MOST;
    GRID_TRY(grid_check_size("the channel's name", name.size, GRID_CHANNEL_MAX));
    if (most > MOST_MAX)
        return grid_fail(GRID_ERR_INVALID, "invalid prefetch %zu: expected %d at most", most,
                         MOST_MAX);
    GRID_TRY(grid_client_lock(client));
    struct grid_prefetcher *prefetcher = *made =
        malloc(sizeof *prefetcher + most * sizeof(struct grid_message *));
    client->future_count += prefetcher != NULL;
    grid_client_unlock(client);
    if (!prefetcher)
        return grid_fail_memory();
    *prefetcher = (struct grid_prefetcher){.client = client,
                                           .most = most,
                                           .lock = PTHREAD_MUTEX_INITIALIZER,
                                           .changed = PTHREAD_COND_INITIALIZER};
    grid_bytes_to_text(name, prefetcher->channel, sizeof prefetcher->channel);
    return GRID_OK;
}

enum grid_status grid_prefetcher_next(struct grid_prefetcher *prefetcher, int wait_ms,
                                      struct grid_message **message)
{
    *message = NULL;
    GRID_TRY(lock(prefetcher));
    enum grid_status status = GRID_OK;
    while (status == GRID_OK && prefetcher->given_count == prefetcher->count)
        status = refill(prefetcher, wait_ms);
    if (status == GRID_OK) {
        *message = prefetcher->messages[prefetcher->given_count++];
        take_early(prefetcher);
    }
    pthread_mutex_unlock(&prefetcher->lock);
    return status;
}

/* An ack that the socket has not taken would die with the program, so the reader waits for it. */
enum grid_status grid_prefetcher_ack(struct grid_prefetcher *prefetcher,
                                     struct grid_message *message)
{
    GRID_TRY(lock(prefetcher));
    enum grid_status status = settle(prefetcher, message, GRID_ACK_MODE_ACK);
    if (status == GRID_OK) {
        collect_settlings(prefetcher, is_socket_behind);
        status = tell_failure(prefetcher);
    }
    pthread_mutex_unlock(&prefetcher->lock);
    return status;
}

enum grid_status grid_prefetcher_flush(struct grid_prefetcher *prefetcher)
{
    GRID_TRY(lock(prefetcher));
    give_back(prefetcher);
    collect_settlings(prefetcher, always);
    enum grid_status status = tell_failure(prefetcher);
    pthread_mutex_unlock(&prefetcher->lock);
    return status;
}

static void destroy(struct grid_prefetcher *prefetcher)
{
    struct grid_client *client = prefetcher->client;
    if (prefetcher->has_thread)
        pthread_join(prefetcher->thread, NULL);
    grid_prefetcher_flush(prefetcher);
    pthread_cond_destroy(&prefetcher->changed);
    grid_buffer_fini(&prefetcher->settlings);
    free(prefetcher);
    pthread_mutex_lock(&client->lock);
    client->future_count--;
    grid_client_unlock(client);
}

/* This is often called on the way out with an error. */
void grid_prefetcher_close(struct grid_prefetcher *prefetcher)
{
    struct grid_outcome earlier;
    grid_outcome_keep(&earlier, GRID_ERR_TASK);
    if (prefetcher && lock(prefetcher) == GRID_OK) {
        prefetcher->is_closed = true;
        pthread_cond_signal(&prefetcher->changed);
        pthread_mutex_unlock(&prefetcher->lock);
        destroy(prefetcher);
    }
    grid_outcome_raise(&earlier);
}
