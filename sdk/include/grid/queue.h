/* libgrid: durable queues, named by channel and made on first use.
 *
 * A put is durable once it returns, and the library's own resends store it once. Messages leave by
 * priority, then in the order they were put. One that is taken stays on the queue, under a lease,
 * until it is acknowledged, so each is delivered at least once. */
#ifndef GRID_QUEUE_H
#define GRID_QUEUE_H

#include <grid/client.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GRID_PRIORITY_MIN (-32768)
#define GRID_PRIORITY_MAX 32767

/* To put one, zero it and set what you need. */
struct grid_message {
    struct grid_bytes body;
    int priority;      /* higher goes first */
    uint64_t delay_ms; /* until it can be taken */
    uint64_t ttl_ms;   /* from then until it is dropped untaken; zero for the channel's */
    const char *key;   /* a second put with this key, within the channel's window, adds nothing */
    const char *reply_to;    /* a channel */
    const char *correlation; /* what its reply will carry */

    /* The grid sets these. */
    uint64_t id;
    bool duplicate;          /* after a put: its key was known, and the id is the first one's */
    unsigned attempts;       /* how often it has been taken, this time included */
    enum grid_status status; /* of a dead letter, or of a reply that reports a task's failure */
    const char *reason;      /* the message for that status, or "" */
};

/* Putting. A batch is stored whole or not at all, and may hold GRID_BODY_MAX bytes in all. A full
 * channel or disk gives GRID_ERR_FULL. */

GRID_SIZED_API(grid_queue_put,
               (struct grid_client *client, const char *channel, struct grid_message *message),
               (client, channel, message), message, 1);
GRID_SIZED_API(grid_queue_put_batch,
               (struct grid_client *client, const char *channel, struct grid_message *messages,
                size_t count),
               (client, channel, messages, count), messages, count);

/* Copies them and returns at once. Collect the future with a NULL reply. */
GRID_SIZED_API(grid_queue_put_start,
               (struct grid_client *client, const char *channel,
                const struct grid_message *messages, size_t count, struct grid_future **future),
               (client, channel, messages, count, future), messages, count);

/* Taking */

/* Zero-initialise it. A NULL pointer to it polls, with a lease of 30 s. */
struct grid_take_options {
    int64_t wait_ms;         /* or GRID_FOREVER */
    uint64_t lease_ms;       /* it also ends soon after the client has gone */
    bool confirm;            /* no lease: one commit, and lost if this program fails */
    const char *correlation; /* only replies that carry it */
};

/* Both give GRID_ERR_EMPTY if there is none. The second waits only for the first message. A message
 * that was taken is the caller's to end, with one of the functions below. Its body and texts are
 * never NULL, and the body is aligned to 16 bytes and followed by a zero. */
GRID_SIZED_API(grid_queue_take,
               (struct grid_client *client, const char *channel,
                const struct grid_take_options *options, struct grid_message **message),
               (client, channel, options, message), options, 1);
GRID_SIZED_API(grid_queue_take_batch,
               (struct grid_client *client, const char *channel,
                const struct grid_take_options *options, struct grid_message **messages,
                size_t capacity, size_t *count),
               (client, channel, options, messages, capacity, count), options, 1);

/* Each of these frees the message, whatever it returns. GRID_ERR_EXPIRED means that the lease had
 * ended, so nothing was changed and another taker may have the message. */

GRID_API enum grid_status grid_message_ack(struct grid_message *message);
GRID_API enum grid_status grid_message_ack_batch(struct grid_message **messages, size_t count);

/* For a loop: these acknowledge what the last call took, and take again, in one round trip and one
 * commit. Start with *message NULL, or *count zero. If the ack fails, they take nothing. */
GRID_SIZED_API(grid_queue_ack_and_take,
               (struct grid_client *client, const char *channel,
                const struct grid_take_options *options, struct grid_message **message),
               (client, channel, options, message), options, 1);
GRID_SIZED_API(grid_queue_ack_and_take_batch,
               (struct grid_client *client, const char *channel,
                const struct grid_take_options *options, struct grid_message **messages,
                size_t capacity, size_t *count),
               (client, channel, options, messages, capacity, count), options, 1);

/* Gives it back without costing it an attempt. */
GRID_API enum grid_status grid_message_release(struct grid_message *message, uint64_t delay_ms);

/* It comes again after a backoff, or once out of attempts becomes a dead letter with this reason,
 * which then also goes to its reply channel.
 */
GRID_API enum grid_status grid_message_fail(struct grid_message *message, const char *reason);

/* It becomes a dead letter now. */
GRID_API enum grid_status grid_message_reject(struct grid_message *message, const char *reason);

/* Acknowledges it and puts `next` in one commit: both happen, or neither. If the put is refused,
 * the message is released. */
GRID_SIZED_API(grid_message_ack_and_put,
               (struct grid_message *message, const char *channel, struct grid_message *next),
               (message, channel, next), next, 1);

/* The same, with a reply to the channel and correlation id that the message names, if it does. */
GRID_API enum grid_status grid_message_reply(struct grid_message *message, struct grid_bytes body);

/* Releases it, without waiting, if it has a lease. */
GRID_API void grid_message_free(struct grid_message *message);

/* Makes the lease end this long from now. The message stays the caller's. */
GRID_API enum grid_status grid_message_extend(struct grid_message *message, uint64_t lease_ms);

/* Puts a request and waits for its own reply, for grid_message_free. Unless the request names them,
 * it gets a random correlation id and the reply channel "grid.replies", whose messages live for ten
 * minutes. Gives GRID_ERR_TIMEOUT after wait_ms, and a reply that reports a failure as that. A
 * request that is given up on is withdrawn, unless it has been taken. */
GRID_SIZED_API(grid_queue_request,
               (struct grid_client *client, const char *channel,
                const struct grid_message *request, int64_t wait_ms, struct grid_message **reply),
               (client, channel, request, wait_ms, reply), request, 1);

/* Consuming: a thread of the library's calls back with one message at a time. */

struct grid_consumer;

struct grid_consume_options {
    /* GRID_OK acknowledges the message. GRID_ERR_CANCELLED releases it, and any other status fails
     * it with grid_last_error() as the reason. It is valid until the callback returns. */
    enum grid_status (*on_message)(struct grid_consumer *consumer,
                                   const struct grid_message *message, void *context);
    /* Optional: a take or an ack failed. The consumer goes on, also across a restart of the node.
     */
    void (*on_error)(struct grid_consumer *consumer, enum grid_status status, void *context);
    void *context;
    unsigned prefetch; /* the most that it holds at once; 16 by default */
    uint64_t lease_ms; /* GRID_WHILE_CONNECTED by default */
};

GRID_SIZED_API(grid_queue_consume,
               (struct grid_client *client, const char *channel,
                const struct grid_consume_options *options, struct grid_consumer **consumer),
               (client, channel, options, consumer), options, 1);

/* Within the callback: has its ack also put this reply, in the same commit. Copies the body. */
GRID_API enum grid_status grid_consumer_reply(struct grid_consumer *consumer,
                                              struct grid_bytes body);

/* A paused consumer gives back what it has fetched ahead. The callback may call this too. */
GRID_API void grid_consumer_pause(struct grid_consumer *consumer, bool paused);

/* Waits for a running callback, gives back the rest and frees it. Call it before grid_disconnect,
 * and not from the callback. */
GRID_API void grid_consumer_cancel(struct grid_consumer *consumer);

/* Prefetching: consuming in a loop of your own.
 *
 * It takes what the loop has lately got through in 20 ms, and gives back what has waited for 100.
 * The leases last while the client is connected. If the program dies, only its oldest message loses
 * an attempt. One thread reads it, and any may acknowledge and flush. */

struct grid_prefetcher;

/* `most` limits a take, and is 2,048 if it is zero. */
GRID_API enum grid_status grid_prefetcher_open(struct grid_client *client, const char *channel,
                                               size_t most, struct grid_prefetcher **prefetcher);

/* As grid_queue_take, but it also fails if an earlier grid_prefetcher_ack has. */
GRID_API enum grid_status grid_prefetcher_next(struct grid_prefetcher *prefetcher, int wait_ms,
                                               struct grid_message **message);

/* Sends an ack and frees the message. It waits for the commit only if the node is behind. */
GRID_API enum grid_status grid_prefetcher_ack(struct grid_prefetcher *prefetcher,
                                              struct grid_message *message);

/* Gives back what it has fetched ahead, and waits for the acks. The second also frees it. */
GRID_API enum grid_status grid_prefetcher_flush(struct grid_prefetcher *prefetcher);
GRID_API void grid_prefetcher_close(struct grid_prefetcher *prefetcher);

/* Looking after queues */

/* The numbers are part of the store's format. Zero is each one's default. */
enum grid_queue_setting {
    GRID_QUEUE_MAX_COUNT = 0,     /* messages, not counting dead letters; no limit */
    GRID_QUEUE_MAX_SIZE = 1,      /* bytes of their bodies; no limit */
    GRID_QUEUE_ATTEMPTS = 2,      /* 5 */
    GRID_QUEUE_BACKOFF_MS = 3,    /* before the first retry, doubling after; 500 */
    GRID_QUEUE_TTL_MS = 4,        /* for messages with none of their own; for ever */
    GRID_QUEUE_KEY_WINDOW_MS = 5, /* how long a key lasts if its message goes sooner; an hour */
    GRID_QUEUE_VOLATILE = 6,      /* 1: new messages are kept in memory alone */
    GRID_QUEUE_PAUSED = 7,        /* 1: puts go on, and nothing can be taken */
    GRID_QUEUE_SETTING_COUNT
};

GRID_API enum grid_status grid_queue_set(struct grid_client *client, const char *channel,
                                         enum grid_queue_setting setting, uint64_t value);

/* Has the grid run a task for each message, or with NULL stop doing so. The result goes to the
 * message's reply channel. For a typed function, body and reply are text. */
GRID_API enum grid_status grid_queue_bind(struct grid_client *client, const char *channel,
                                          const char *task);

/* A report (see <grid/admin.h>) on one channel, or with NULL a list of them all. */
GRID_API enum grid_status grid_queue_stats(struct grid_client *client, const char *channel,
                                           struct grid_reply **report);

/* That list a page at a time. *cursor is zero at first, and again after the last page. */
GRID_API enum grid_status grid_queue_list(struct grid_client *client, uint64_t *cursor,
                                          struct grid_reply **page);

/* Copies of the next ready messages, or dead letters, each for grid_message_free. */
GRID_API enum grid_status grid_queue_peek(struct grid_client *client, const char *channel,
                                          bool dead, struct grid_message **messages,
                                          size_t capacity, size_t *count);

/* These two work in steps, so one that fails may be partly done. *count says how far it got. */

/* Deletes the dead letters, or else the messages that are ready or delayed. */
GRID_API enum grid_status grid_queue_purge(struct grid_client *client, const char *channel,
                                           bool dead, uint64_t *count);

/* Makes a dead letter ready again, with all its attempts, or with an id of zero all of them. */
GRID_API enum grid_status grid_queue_requeue(struct grid_client *client, const char *channel,
                                             uint64_t id, uint64_t *count);

#ifdef __cplusplus
}
#endif

#endif
