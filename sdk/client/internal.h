/* The inside of libgrid: a state machine that never blocks, under one lock.
 *
 * connection/link.c keeps a connection to a node, requests/requests.c tracks the requests that
 * cross it, and connection/io_driver.c decides which thread waits on the socket and runs callbacks.
 * Every function here is called with the lock held unless it says otherwise. */
#pragma once

#include <grid/client.h>

#include <assert.h>
#include <pthread.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/list.h"
#include "base/spin.h"
#include "base/table.h"
#include "calls/result_types.h"
#include "wire/address.h"
#include "wire/cbor.h"
#include "wire/client_end.h"
#include "wire/credential.h"
#include "wire/segments.h"
#include "wire/stream.h"

/* A callback that is due: an item of a stream, or with kind zero the future's on_done. */
struct grid_callback {
    struct grid_list link;
    struct grid_future *future;
    uint64_t stream; /* the request whose credit it holds, or zero */
    enum grid_item_kind kind;
    struct grid_bytes body;
};

enum grid_future_state {
    GRID_FUTURE_NEW,
    GRID_FUTURE_QUEUED,
    GRID_FUTURE_SENT,
    GRID_FUTURE_JOINED, /* it is part of a shared request, and has that one's outcome */
    GRID_FUTURE_ANSWERED
};

struct grid_waiter {
    struct grid_list link;
    pthread_cond_t wake;
};

struct grid_future {
    struct grid_list link; /* in held, queued, sent, uncollected, spare or parts */
    struct grid_table_entry entry;
    struct grid_client *client;
    struct grid_buffer bytes; /* the request's fields, then the reply's body or message */

    /* From here on, a future is zeroed for each use. */
    enum grid_packet_type type;
    enum grid_future_state state;
    enum grid_status status;
    bool may_have_run;      /* it was sent to a node that is now lost */
    bool is_safe_to_repeat; /* it changes nothing that outlasts its session */
    bool needs_level;       /* it has a tail, or is of a kind that the first level lacks */
    bool is_take;           /* its reply holds leases */
    bool is_ordered;        /* of a shared request's bulletins */
    uint64_t fetch_count;   /* of a take, a read or a peek: the most that the caller has room for */
    bool is_parked;         /* it counts as sent, but waits for the next node */
    bool cancelled;         /* a cancel is owed or on its way */
    bool abandoned;         /* its owner has released it */
    unsigned pending_callback_count; /* those that are due, or running for an item */
    unsigned running_callback_count; /* those of either kind that are running */
    uint64_t sequence, parent, deadline_ms;
    struct grid_bytes borrowed; /* the end of its fields, which is still the caller's */
    uint64_t first_sent_ms;     /* of a request to the coordinator */
    struct grid_list unsettled_link;
    struct grid_list parts; /* zeroed, unless it is a shared request */
    size_t bulletin_count;  /* in a shared request */
    size_t packed_count;    /* of a batch's pack: its requests, which each have a number */
    size_t item_count;      /* of a chunk, each of which costs the node as a request does */
    uint64_t end_offset;    /* of its frame, among the bytes for this connection */
    struct grid_waiter *waiter;
    struct grid_call_options options;
    void (*on_answered)(void *owner, struct grid_future *future); /* under the lock */
    /* Optional: takes each request's answer where it lies, and says whether that was the last. */
    bool (*on_reply)(void *owner, size_t offset, enum grid_status status, struct grid_bytes body);
    void *owner;
    struct grid_heap_entry timer;
    struct grid_stream_receiver stream;
    struct grid_callback done_callback;
    struct grid_typed_result result;

    /* See objects/ref.h. Each is NULL unless the call uses references. */
    struct grid_inputs *inputs;
    struct grid_ref *ref; /* to its result */
    struct grid_loaded_result *loaded;
    bool is_by_reference; /* its result is that reference's value, and not in `bytes` */
};

/* A reply is a future that succeeded. */
struct grid_reply {
    struct grid_future future;
};

struct grid_endpoint {
    struct sockaddr_storage address;
    socklen_t size;
};

enum { GRID_ENDPOINT_MAX = 32 };

struct grid_link {
    /* Where to: a data folder, or TCP endpoints, or neither for a task's inherited socket. */
    char *folder;
    SSL_CTX *tls;
    char *credential_path; /* which is read again once it has been renewed */
    struct grid_file_stamp credential_stamp;
    uint8_t serial[GRID_SERIAL_SIZE];
    struct grid_endpoint endpoints[GRID_ENDPOINT_MAX];
    size_t endpoint_count, endpoint;
    size_t given_count;         /* the rest have been learned */
    struct grid_buffer members; /* the text of an ADDRESSES */
    char *members_path;
    bool has_new_members;

    struct grid_client_end end;
    struct grid_buffer outbox;  /* the ordered lane */
    struct grid_bytes borrowed; /* what is left to write of a future's, within that lane */
    size_t borrowed_at;         /* how much of the outbox comes before it */
    uint64_t connection_number; /* changes with the socket */
    uint64_t written;           /* ordered bytes that this connection has taken */

    bool is_leaving;         /* its node is stopping */
    unsigned level;          /* the node's, up to this library's; zero until it has said */
    uint64_t bound_sequence; /* the node has bound the requests up to this one */

    uint64_t due_ms;     /* the next dial, or the end of this one */
    uint64_t give_up_ms; /* zero unless reconnecting */
    unsigned failure_count;
};

/* What a thread that sleeps on the client's behalf would wake for. */
struct grid_watch {
    uint64_t until_ms;
    uint64_t connection_number;
    int fd;
    short events;
};

enum grid_helper_state {
    GRID_HELPER_TICKING, /* someone else drives; it looks in now and then */
    GRID_HELPER_PARKED,  /* someone has driven for long; it waits to be told that they left */
    GRID_HELPER_DRIVING
};

struct grid_bulletin_sender {
    struct grid_list held;       /* shared requests, of which the first is of the other kind */
    size_t open_count;           /* those that are queued or sent */
    bool is_ordered;             /* their kind */
    struct grid_place places[2]; /* of the latest plain and ordered bulletins */
};

struct grid_client {
    pthread_mutex_t lock;
    unsigned fork_count;           /* of the process that it belongs to */
    struct grid_list process_link; /* see connection/fork_handlers.c */
    bool closed;
    struct grid_link link;

    uint64_t last_sequence;
    uint64_t last_bindable; /* that of the latest call or submit */
    struct grid_list queued, sent, spare;
    struct grid_table sent_by_sequence;
    struct grid_heap timers;
    size_t queued_cost, sent_cost, spare_count;
    size_t future_count; /* with messages, batches and references; each keeps this struct alive */
    uint64_t flush_ms;   /* when held-back requests must leave, or GRID_NEVER */
    uint64_t holding_count; /* how often any were held back */
    size_t burst_count;     /* how many last left together */

    struct grid_list unsettled;           /* the unanswered requests that take effect once */
    struct grid_list leases, uncollected; /* the second has takes that are answered */
    size_t batch_count;                   /* that are open */
    bool has_taken, owes_reclaim;
    uint64_t outage_began_ms, outage_seen_ms; /* of the store, as waits for jobs have met it */
    bool has_connection_tuples;               /* tuples that last only while it is connected */

    struct grid_segments own_segments, *segments; /* a task's client has its worker's */
    struct grid_list due;                         /* calls whose references are no longer pending */
    bool is_resolving;                            /* those */
    struct grid_list held;                        /* the references that are objects */
    size_t mapped_count;

    struct grid_bulletin_sender sender;
    struct grid_list nears;
    struct grid_buffer packed_items;
    uint64_t last_subscription;

    struct grid_list callbacks;
    pthread_t callback_thread;
    unsigned callback_depth;
    pthread_cond_t callback_over;

    struct grid_waiter *driver; /* the waiter that is in poll() */
    struct grid_list waiters;   /* the others */
    struct grid_watch driver_watch;
    struct grid_spin spin; /* the driver's own */
    bool answers_are_quick;
    int driver_wake;
    uint64_t visit_count; /* counts visits by callers that drive */

    pthread_t helper;
    bool helper_started;
    enum grid_helper_state helper_state;
    struct grid_watch helper_watch;
    int helper_wake;

    /* The application's event loop watches `epoll`, which holds the socket and `loop_wake`. */
    bool has_event_loop, is_loop_woken;
    int epoll, loop_wake;
    struct grid_watch loop_watch;

    /* For a task's client: which task makes the requests, and what the node was last told of its
     * waiting. */
    bool is_in_task, told_waiting;
    uint64_t parent, told_at;
};

/* connection/fork_handlers.c */

/* Rises in each forked child, which must not use the parent's lock and socket. */
extern unsigned grid_fork_count;

/* How often this process has forked. */
unsigned grid_forks_made(void);

/* From when a client is made until it is disconnected. */
void grid_forks_watch(struct grid_client *client);
void grid_forks_forget(struct grid_client *client);

/* Bracket the opening or closing of a client's socket. */
void grid_forks_hold(void);
void grid_forks_release(void);

/* connection/connect.c */

/* Takes the lock, unless the client is missing or a forked parent's. */
enum grid_status grid_client_lock(struct grid_client *client);

/* The same for a future's client. A start that failed has left no future. */
static inline enum grid_status grid_future_lock(const struct grid_future *future)
{
    return future ? grid_client_lock(future->client)
                  : grid_fail(GRID_ERR_INVALID, "there is no future: its start failed");
}

/* Releases the lock, and frees a disconnected client that has no future left. */
void grid_client_unlock(struct grid_client *client);

/* Loads the credential again if its file has been renewed. */
void grid_link_renew(struct grid_link *link);

/* Another client, to the address in `text`, with the same credential. Without the lock. */
enum grid_status grid_connect_to(struct grid_client *client, const char *text,
                                 struct grid_client **other);

/* connection/endpoints.c. Looking up a name blocks. */

enum grid_status grid_endpoints_init(struct grid_link *link,
                                     const struct grid_credential *credential);
enum grid_status grid_endpoints_add(struct grid_link *link, const struct grid_address *address);

/* The first notes the members, and the second makes them endpoints once a dial has failed. Both
 * keep the last error. */
void grid_endpoints_learn(struct grid_link *link, struct grid_bytes text);
void grid_endpoints_add_learned(struct grid_link *link);

/* Once the handshake is over: fails if the other end is known to be revoked. */
enum grid_status grid_endpoints_check_node(const struct grid_link *link);

/* connection/link.c */

void grid_link_init(struct grid_link *link);

/* Reads, sends and runs timers. `ready` is what poll() said of the socket. */
void grid_link_pump(struct grid_client *client, short ready);

/* Sends what is queued, and dials if it must. */
void grid_link_flush(struct grid_client *client);

/* Adds a packet that has no reply to the ordered lane. It is dropped while the link is down. */
void grid_link_send(struct grid_client *client, const struct grid_packet *packet);

/* How much of the ordered lane waits to be written. */
static inline size_t grid_link_backlog(const struct grid_link *link)
{
    return grid_buffer_size(&link->outbox) + link->borrowed.size;
}

/* Copies what it has borrowed into the outbox. */
void grid_link_stop_borrowing(struct grid_link *link);

struct grid_watch grid_link_watch(const struct grid_client *client);

/* Starts on a socket that is connected already. */
void grid_link_adopt(struct grid_client *client, int fd);

/* Ends the session. */
void grid_link_close(struct grid_client *client);

/* connection/feature_level.c */

/* No future has this number, so it can be the first of every session. */
enum { GRID_LEVEL_SEQUENCE = 1 };

void grid_level_ask(struct grid_client *client);
void grid_level_note(struct grid_link *link, struct grid_bytes report);

/* requests/version_pins.c */

/* Has the node bind what has not been written yet. Returns whether there is that to write. */
bool grid_requests_bind_early(struct grid_client *client);

/* connection/failover.c */

void grid_failover_begin(struct grid_client *client);

/* Whether a request is to be parked: instead of being sent, or for this reply. */
bool grid_failover_parks(const struct grid_future *future);
bool grid_failover_is_handed_back(const struct grid_future *future, enum grid_status status);

/* Whether nothing more is to be sent to this node, and whether it is time to hang up. */
bool grid_failover_holds_requests(const struct grid_client *client);
bool grid_failover_is_due(const struct grid_client *client);

/* calls/chunks.c. A chunk is the owner of its request's future. */

struct grid_chunk;

/* It is about to be sent, perhaps not for the first time. On failure it is not to be. */
enum grid_status grid_chunk_write_request(struct grid_chunk *chunk);

/* For a RESULTS or an OUTCOME. */
enum grid_status grid_chunk_receive(struct grid_chunk *chunk, const struct grid_packet *packet);

/* cache/packs.c */

/* Encodes a pack of the requests at the front of the queue, and returns how many, which may be
 * none. They stay queued. */
size_t grid_packing_encode(struct grid_client *client);

/* Adds a pack to the ordered lane, under the number of its first request. */
void grid_pack_send(const struct grid_future *first, struct grid_packet *pack);

/* requests/future.c */

/* A future for this request, not yet on its way. */
enum grid_status grid_future_new(struct grid_client *client, const struct grid_packet *request,
                                 struct grid_future **future);

/* The same for a request whose last field is left empty, and stands for `borrowed`. That is not
 * copied, so it must last until the future is answered. */
enum grid_status grid_future_new_borrowing(struct grid_client *client,
                                           const struct grid_packet *request,
                                           struct grid_bytes borrowed, struct grid_future **future);

/* One that needs no request, since its outcome is known. */
enum grid_status grid_future_new_answered(struct grid_client *client, enum grid_status status,
                                          struct grid_bytes body, struct grid_future **future);

/* Replaces the fields of a chunk that is queued. */
enum grid_status grid_future_rewrite(struct grid_future *future, const struct grid_packet *request,
                                     size_t item_count);

/* Whether it runs tasks: it is a CALL or a CHUNK. */
static inline bool grid_future_is_call(const struct grid_future *future)
{
    return grid_packet_kinds[future->type].route == GRID_ROUTE_ANYWHERE;
}

/* Queues it for the next flush. A timeout of zero is none. */
void grid_future_queue(struct grid_future *future, uint64_t timeout_ms);

/* Ends one that has not been queued. */
void grid_future_answer(struct grid_future *future, enum grid_status status, const char *text);

/* Has it end as GRID_ERR_TIMEOUT unless it is answered by then. */
void grid_future_set_timeout(struct grid_future *future, uint64_t timeout_ms);

/* Makes a new one a shared request, which others can join. It is freed after its on_answered. */
void grid_future_make_shared(struct grid_future *shared);

/* Adds `size` bytes, to be written at *room, to an unsent shared request. They get a future. */
enum grid_status grid_future_join(struct grid_future *shared, size_t size, uint8_t **room,
                                  struct grid_future **part);

/* Answered, with every callback for its items run. */
static inline bool grid_future_finished(const struct grid_future *future)
{
    return future->state == GRID_FUTURE_ANSWERED && future->pending_callback_count == 0;
}

void grid_future_request_cancel(struct grid_future *future);

/* Ends it as cancelled, without waiting for the node's reply. */
void grid_future_cancel_now(struct grid_future *future);

/* The owner is done with it. This may release the lock, to wait for a callback that is running. */
void grid_future_release(struct grid_future *future);

/* Turns a finished future into its outcome, and releases it unless it becomes *reply. This releases
 * the lock to read a result that is an object. */
enum grid_status grid_future_settle(struct grid_future *future, struct grid_reply **reply);

/* Frees the future, or keeps it for reuse, if nothing refers to it any more. */
void grid_future_recycle_if_unused(struct grid_future *future);

/* requests/requests.c: the connection's events, for connection/link.c to call */

void grid_requests_transmit(struct grid_client *client);
enum grid_status grid_requests_receive(struct grid_client *client,
                                       const struct grid_packet *packet);
enum grid_status grid_requests_receive_reply(struct grid_client *client,
                                             const struct grid_packet *packet);
void grid_requests_expire(struct grid_client *client, uint64_t now_ms);
void grid_requests_interrupt(struct grid_client *client);
void grid_requests_resume(struct grid_client *client, uint64_t last_sequence);
void grid_requests_restart(struct grid_client *client);

/* Fails them all. Unless this is a cancel, those that a node may have run get GRID_ERR_UNKNOWN. */
void grid_requests_fail(struct grid_client *client, enum grid_status status, const char *cause);

/* Returns a stream's credit for an item that has been used. */
void grid_requests_consume(struct grid_client *client, uint64_t stream);

static inline bool grid_requests_pending(const struct grid_client *client)
{
    return !grid_list_empty(&client->queued) || !grid_list_empty(&client->sent);
}

/* Leases, objects, open batches and some tuples last only while their client stays connected. */
static inline bool grid_link_wanted(const struct grid_client *client)
{
    return grid_requests_pending(client) ||
           (!client->is_in_task &&
            (!grid_list_empty(&client->leases) || !grid_list_empty(&client->uncollected) ||
             client->batch_count > 0 || !grid_list_empty(&client->held) ||
             client->has_connection_tuples));
}

/* connection/io_driver.c */

/* Without the lock: asks this thread's interrupter, if that is due. Zero *check_ms to begin. */
bool grid_is_interrupted(uint64_t *check_ms);

/* Waits for the future to finish, driving the socket if nobody else does. */
bool grid_drive_await(struct grid_future *future, int wait_ms);

/* Sleeps on a condition, without the lock, until it is signalled or the deadline has come. */
void grid_wait_until(struct grid_client *client, pthread_cond_t *condition, uint64_t deadline_ms);

/* After queueing by a caller that will not wait: sends now, or soon with whatever follows. */
void grid_drive_send_soon(struct grid_client *client);

/* Wakes whoever sleeps on the client's behalf, if there is now something else to wake for. */
void grid_drive_wake(struct grid_client *client);

/* A future has finished, or has a callback due. */
void grid_drive_notify(struct grid_future *future);

/* This thread is about to run callbacks, which may take long, so another should drive. */
void grid_drive_yield(struct grid_client *client);

/* The socket is about to be closed. */
void grid_drive_forget_socket(struct grid_client *client);

/* Without the lock: sends what is queued. */
void grid_client_flush(struct grid_client *client);

/* Starts a thread that takes no signals. */
enum grid_status grid_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

enum grid_status grid_helper_start(struct grid_client *client);

/* For a client that is marked closed. Releases the lock while it waits for the thread. */
void grid_helper_stop(struct grid_client *client);

/* requests/callbacks.c */

/* Queues an item's callback for `future`. */
enum grid_status grid_callbacks_add_item(struct grid_future *future,
                                         const struct grid_packet *item);
void grid_callbacks_add_done(struct grid_future *future);

/* Whether any is due that this thread could run now. */
bool grid_callbacks_deliverable(const struct grid_client *client);

/* Runs the callbacks that are due, each without the lock, unless another thread is doing so. */
void grid_callbacks_deliver(struct grid_client *client);

/* calls/call.c, without the lock */

#define GRID_PACKET(...) (&(struct grid_packet){.type = __VA_ARGS__})

/* Sends a request and waits for its reply. `reply` may be NULL. */
enum grid_status grid_request(struct grid_client *client, const struct grid_packet *request,
                              struct grid_reply **reply);
enum grid_status grid_request_start(struct grid_client *client, const struct grid_packet *request,
                                    const struct grid_call_options *options,
                                    struct grid_future **future);

/* Reads a reply that is one flat struct, and frees it. */
enum grid_status grid_reply_read(struct grid_reply *reply, const char *layout, void *fields);

/* A field of a report, or an invalid token. It sees no further than the first nested report. */
struct grid_token grid_report_field(struct grid_bytes report, const char *name);

/* Leaves it only this part of its bytes. */
void grid_reply_narrow(struct grid_reply *reply, struct grid_bytes part);

static inline enum grid_status grid_fail_malformed(void)
{
    return grid_fail(GRID_ERR_PROTOCOL, "the node's reply is malformed");
}

/* Fills in a CALL, after checking its sizes. `signature` may be NULL. */
enum grid_status grid_call_prepare(struct grid_packet *request, const char *task,
                                   const char *signature, struct grid_bytes input,
                                   const struct grid_call_options *options);
enum grid_status grid_call_check_signature(const char *signature);
enum grid_status grid_call_encode_arguments(struct grid_buffer *out, const char *signature,
                                            const union grid_scalar *arguments);
uint64_t grid_call_flags(const struct grid_call_options *options);

/* The exact build and data sets that a task's name stands for now. */
struct grid_pins {
    struct grid_task_info info;
    char data[1040];
    uint64_t slots;
};

enum grid_status grid_call_describe(struct grid_client *client, const char *task, const char *data,
                                    struct grid_pins *pins);
