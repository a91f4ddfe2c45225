/* Everything that crosses a connection, listed once. See docs/internals/protocol.md. */
#pragma once

#define GRID_PROTOCOL_VERSION 1

/* clang-format off */

/* Requests go from client to node, each behind an envelope, and each ends with one reply.
 * Columns: number, name, who may send it, where it is served, when it may be resent, fields. */
#define GRID_REQUESTS(X, NUMBER, BYTES)                                                           \
    X(32, CALL, call, USE, ANYWHERE, IF_IDEMPOTENT,                                               \
      NUMBER(flags) NUMBER(map) BYTES(task) BYTES(signature) BYTES(data) BYTES(node) BYTES(input))\
    X(33, MAP, map, USE, HERE, ALWAYS,                                                            \
      NUMBER(flags) NUMBER(item_timeout_ms) BYTES(task) BYTES(data) BYTES(node))                  \
    X(150, CHUNK, chunk, USE, ANYWHERE, IF_IDEMPOTENT, NUMBER(map) BYTES(skipped) BYTES(inputs))  \
    X(34, DESCRIBE, describe, LOOK, HERE, ALWAYS, BYTES(task) BYTES(data))                        \
    X(35, STATUS, status, LOOK, HERE, ALWAYS, NUMBER(only_here) NUMBER(in_detail))                \
    X(36, NODE_CONTROL, node_control, STOP, HERE, NEVER,                                          \
      NUMBER(order) NUMBER(offset) BYTES(address))                                                \
    X(37, NOTHING, nothing, LOOK, HERE, ALWAYS, )                                                 \
    X(38, NODE_LIST, node_list, LOOK, HERE, ALWAYS, )                                             \
    X(39, NODE_FORGET, node_forget, ADMIN, COORDINATOR, NEVER, BYTES(address))                    \
    X(40, UPLOAD, upload, PUSH, HERE, NEVER,                                                      \
      NUMBER(id) NUMBER(mode) NUMBER(size) NUMBER(offset) BYTES(piece))                           \
    X(41, PUSH, push, PUSH, HERE, NEVER,                                                          \
      NUMBER(upload) NUMBER(mode) NUMBER(percent) NUMBER(trial_ms) BYTES(signature))              \
    X(42, MODULE_LIST, module_list, LOOK, HERE, ALWAYS, )                                         \
    X(43, MODULE_SHOW, module_show, LOOK, HERE, ALWAYS, BYTES(name))                              \
    X(44, MODULE_ACTIVATE, module_activate, ADMIN, COORDINATOR, NEVER, BYTES(name) BYTES(version))\
    X(45, MODULE_ROLLBACK, module_rollback, ADMIN, COORDINATOR, NEVER, BYTES(name))               \
    X(46, MODULE_REMOVE, module_remove, ADMIN, COORDINATOR, NEVER, BYTES(name) BYTES(version))    \
    X(47, MODULE_GET, module_get, PUSH, HERE, ALWAYS, NUMBER(offset) BYTES(name))                 \
    X(48, CRASH_CASE, crash_case, PUSH, HERE, ALWAYS, BYTES(id))                                  \
    X(50, TRUST_LIST, trust_list, LOOK, HERE, ALWAYS, )                                           \
    X(51, TRUST_ADD, trust_add, ADMIN, COORDINATOR, ALWAYS, BYTES(public_key) BYTES(prefix))      \
    X(52, TRUST_REVOKE, trust_revoke, ADMIN, COORDINATOR, ALWAYS, BYTES(key_id))                  \
    X(55, ACCESS_LIST, access_list, ADMIN, HERE, ALWAYS, )                                        \
    X(56, ACCESS_ADD, access_add, ADMIN, COORDINATOR, ALWAYS, BYTES(certificate))                 \
    X(57, ACCESS_REVOKE, access_revoke, ADMIN, COORDINATOR, NEVER, BYTES(name))                   \
    X(58, AUDIT_LIST, audit_list, ADMIN, HERE, ALWAYS, NUMBER(most))                              \
    X(60, QUEUE_PUT, queue_put, USE, COORDINATOR, ONCE, NUMBER(ack) BYTES(channel) BYTES(put_entries))\
    X(61, QUEUE_TAKE, queue_take, USE, COORDINATOR, ALWAYS,                                       \
      NUMBER(count) NUMBER(wait_ms) NUMBER(lease_ms) NUMBER(flags) BYTES(channel)                 \
      BYTES(correlation))                                                                         \
    X(62, SETTLE, settle, USE, COORDINATOR, ONCE,                                                 \
      NUMBER(ack_mode) NUMBER(duration_ms) BYTES(reason) BYTES(tokens))                           \
    X(63, QUEUE_CONFIGURE, queue_configure, USE, COORDINATOR, ALWAYS,                             \
      NUMBER(setting) NUMBER(value) BYTES(channel) BYTES(task))                                   \
    X(64, QUEUE_LIST, queue_list, LOOK, COORDINATOR, ALWAYS, BYTES(channel))                      \
    X(65, QUEUE_PEEK, queue_peek, USE, COORDINATOR, ALWAYS,                                       \
      NUMBER(count) NUMBER(dead) BYTES(channel))                                                  \
    X(66, QUEUE_SWEEP, queue_sweep, USE, COORDINATOR, ONCE,                                       \
      NUMBER(sweep) NUMBER(id) NUMBER(most) BYTES(channel))                                       \
    X(70, JOB_SUBMIT, job_submit, USE, COORDINATOR, ONCE,                                         \
      NUMBER(flags) NUMBER(rank) NUMBER(delay_ms) NUMBER(attempts) NUMBER(timeout_ms) BYTES(task) \
      BYTES(signature) BYTES(key) BYTES(reply_to) BYTES(correlation) BYTES(note) BYTES(data)      \
      BYTES(items))                                                                               \
    X(71, JOB_APPEND, job_append, USE, COORDINATOR, ONCE, NUMBER(job) NUMBER(total) BYTES(items)) \
    X(72, JOB_WATCH, job_watch, USE, COORDINATOR, ALWAYS,                                         \
      NUMBER(job) NUMBER(flags) NUMBER(wait_ms) NUMBER(next_item) NUMBER(next_log))               \
    X(73, JOB_SHOW, job_show, LOOK, COORDINATOR, ALWAYS, NUMBER(job))                             \
    X(74, JOB_LIST, job_list, LOOK, COORDINATOR, ALWAYS, NUMBER(most) BYTES(state) BYTES(task))   \
    X(75, JOB_CANCEL, job_cancel, USE, COORDINATOR, ONCE, NUMBER(job))                            \
    X(76, JOB_RETRY, job_retry, USE, COORDINATOR, ONCE,                                           \
      NUMBER(job) NUMBER(next_item) NUMBER(latest))                                               \
    X(77, JOB_CASE, job_case, PUSH, COORDINATOR, ALWAYS, NUMBER(job) NUMBER(item))                \
    X(78, JOB_REMOVE, job_remove, USE, COORDINATOR, ONCE, NUMBER(job))                            \
    X(80, STORE_EXPORT, store_export, ADMIN, COORDINATOR, NEVER, NUMBER(offset))                  \
    X(81, STORE_IMPORT, store_import, ADMIN, COORDINATOR, NEVER, NUMBER(offset) BYTES(chunk))     \
    X(90, CACHE_GET, cache_get, USE, OWNER, ALWAYS,                                               \
      BYTES(channel) BYTES(key) NUMBER(ttl_ms) BYTES(loader))                                     \
    X(91, CACHE_PUT, cache_put, USE, OWNER, NEVER,                                                \
      BYTES(channel) BYTES(key) NUMBER(ttl_ms) NUMBER(stamp) NUMBER(condition) BYTES(expected)    \
      BYTES(value))                                                                               \
    X(92, CACHE_EXTRACT, cache_extract, USE, OWNER, NEVER, BYTES(channel) BYTES(key))             \
    X(93, CACHE_INVALIDATE, cache_invalidate, USE, OWNER, ALWAYS,                                 \
      BYTES(channel) BYTES(key) NUMBER(older_than))                                               \
    X(94, CACHE_CLEAR, cache_clear, USE, HERE, ALWAYS, BYTES(channel))                            \
    X(95, CACHE_STATS, cache_stats, LOOK, HERE, ALWAYS, BYTES(channel))                           \
    X(96, CACHE_GETS, cache_gets, USE, HERE, ALWAYS, BYTES(channel) BYTES(keys))                  \
    X(97, CACHE_PUTS, cache_puts, USE, HERE, NEVER,                                               \
      BYTES(channel) NUMBER(ttl_ms) NUMBER(stamp) BYTES(pairs))                                   \
    X(100, SEND, send, USE, HERE, NEVER,                                                          \
      BYTES(after) NUMBER(ordered) BYTES(channel) BYTES(reply_to) BYTES(bodies))                  \
    X(101, LISTEN, listen, USE, HERE, ALWAYS, NUMBER(listener) NUMBER(kind) BYTES(channel))       \
    X(102, POLL, poll, USE, HERE, ALWAYS, NUMBER(listener) NUMBER(wait_ms) NUMBER(close))         \
    X(110, SPACE_WRITE, space_write, USE, COORDINATOR, ONCE,                                      \
      NUMBER(ack) NUMBER(ttl_ms) NUMBER(is_volatile) BYTES(space) BYTES(tuples))                  \
    X(111, SPACE_FIND, space_find, USE, COORDINATOR, ALWAYS,                                      \
      NUMBER(mode) NUMBER(count) NUMBER(wait_ms) NUMBER(lease_ms) NUMBER(after) BYTES(space)      \
      BYTES(pattern))                                                                             \
    X(112, SPACE_RENEW, space_renew, USE, COORDINATOR, ONCE,                                      \
      NUMBER(id) NUMBER(ttl_ms) NUMBER(cancel) BYTES(space))                                      \
    X(113, SPACE_NOTIFY, space_notify, USE, COORDINATOR, ALWAYS,                                  \
      NUMBER(listener) NUMBER(kinds) BYTES(space) BYTES(pattern))                                 \
    X(114, SPACE_POLL, space_poll, USE, COORDINATOR, ALWAYS,                                      \
      NUMBER(listener) NUMBER(wait_ms) NUMBER(close))                                             \
    X(115, SPACE_LIST, space_list, LOOK, COORDINATOR, ALWAYS, )                                   \
    X(120, DATA_PUT, data_put, PUT, COORDINATOR, NEVER,                                           \
      NUMBER(id) NUMBER(offset) BYTES(name) BYTES(piece))                                         \
    X(121, DATA_GET, data_get, USE, COORDINATOR, ALWAYS, NUMBER(offset) BYTES(name))              \
    X(122, DATA_LIST, data_list, LOOK, HERE, ALWAYS, )                                            \
    X(123, DATA_REMOVE, data_remove, PUSH, COORDINATOR, NEVER, BYTES(name))                       \
    X(130, SYNC, sync, SERVE, HERE, NEVER,                                                        \
      NUMBER(epoch) NUMBER(view) NUMBER(is_settled) NUMBER(offset) BYTES(member)                  \
      BYTES(attempts) BYTES(scores) BYTES(in_use) NUMBER(is_urgent))                              \
    X(131, PREPARE, prepare, SERVE, HERE, NEVER, BYTES(hash) BYTES(data))                         \
    X(132, RUN, run, SERVE, HERE, NEVER,                                                          \
      BYTES(hash) BYTES(data) NUMBER(task) NUMBER(flags) NUMBER(run_limit_ms) NUMBER(max_wait_ms) \
      NUMBER(work) NUMBER(epoch) BYTES(input))                                                    \
    X(133, ROOM, room, SERVE, HERE, NEVER, )                                                      \
    X(134, FETCH, fetch, SERVE, HERE, NEVER, NUMBER(offset) BYTES(hash))                          \
    X(135, HOLD, hold, SERVE, HERE, NEVER, BYTES(hashes))                                         \
    X(136, GATHER, gather, SERVE, HERE, NEVER, NUMBER(type) BYTES(subject))                       \
    X(137, CACHE_FORWARD, cache_forward, SERVE, HERE, NEVER,                                      \
      NUMBER(epoch) NUMBER(view) NUMBER(round) NUMBER(type) BYTES(fields))                        \
    X(138, SUBSCRIBE, subscription, SERVE, HERE, NEVER,                                           \
      NUMBER(kind) NUMBER(opening) NUMBER(wait_ms))                                               \
    X(140, OBJECT_CREATE, object_create, USE, HERE, ALWAYS, NUMBER(size))                         \
    X(141, OBJECT_WRITE, object_write, USE, HERE, ALWAYS, NUMBER(hold) NUMBER(offset) BYTES(piece))\
    X(142, OBJECT_READ, object_read, USE_OR_SERVE, HERE, ALWAYS,                                  \
      NUMBER(offset) NUMBER(size) BYTES(reference))                                               \
    X(143, OBJECT_HOLD, object_hold, USE_OR_SERVE, HERE, ALWAYS, BYTES(reference))                \
    X(144, OBJECT_RELEASE, object_release, USE_OR_SERVE, HERE, ALWAYS,                            \
      NUMBER(hold) NUMBER(is_unmapped))                                                           \
    X(145, OBJECT_WATCH, object_watch, SERVE, HERE, NEVER, BYTES(reference))

/* The other packets. A CONTROL one belongs to the connection and overtakes what is queued; an
 * ORDERED one belongs to the session, as requests do. Columns: number, name, lane, fields. */
#define GRID_OTHER_PACKETS(X, NUMBER, BYTES)                                                      \
    X(1, HELLO, hello, CONTROL,                                                                   \
      NUMBER(version) BYTES(client_id) NUMBER(session) NUMBER(received) NUMBER(generation))       \
    X(2, WELCOME, welcome, CONTROL, NUMBER(session) NUMBER(last_sequence) NUMBER(instance))       \
    X(3, GOODBYE, goodbye, CONTROL, NUMBER(status) BYTES(reason))                                 \
    X(4, CONFIRM, confirm, CONTROL, NUMBER(received))                                             \
    X(5, PING, ping, CONTROL, )                                                                   \
    X(6, PONG, pong, CONTROL, )                                                                   \
    X(7, ADDRESSES, addresses, CONTROL, BYTES(text))                                              \
    X(8, BIND, bind, CONTROL, NUMBER(last_sequence) BYTES(task) BYTES(data))                      \
    X(16, REPLY, reply, ORDERED, NUMBER(sequence) NUMBER(status) BYTES(body))                     \
    X(17, ITEM, item, ORDERED,                                                                    \
      NUMBER(stream) NUMBER(index) NUMBER(kind) NUMBER(subject) BYTES(body))                      \
    X(151, RESULTS, results, ORDERED, NUMBER(sequence) NUMBER(place) BYTES(list))                 \
    X(152, OUTCOME, outcome, ORDERED, NUMBER(sequence) NUMBER(place) NUMBER(status) BYTES(body))  \
    X(18, CREDIT, credit, ORDERED, NUMBER(stream) NUMBER(limit))                                  \
    X(19, CANCEL, cancel, ORDERED, NUMBER(sequence))                                              \
    X(20, WAIT, wait, ORDERED, NUMBER(waiting) NUMBER(received))                                  \
    X(21, RECLAIM, reclaim, ORDERED, BYTES(tokens) BYTES(open_takes))                             \
    X(22, RAN, ran, ORDERED, NUMBER(sequence) NUMBER(status) BYTES(body) NUMBER(task_ns))         \
    X(23, PROXY, proxied, ORDERED,                                                                \
      NUMBER(token) NUMBER(event) NUMBER(generation) NUMBER(role) BYTES(client_id) BYTES(serial)  \
      BYTES(name))                                                                                \
    X(24, RELAY, relay, ORDERED, NUMBER(token) NUMBER(flags) BYTES(frame))                        \
    X(25, RELAYED, relayed, ORDERED, NUMBER(token) NUMBER(sequence) NUMBER(status) BYTES(body))   \
    X(26, FILL_WAITERS, fill_waiters, ORDERED, NUMBER(sequence) BYTES(keys))                      \
    X(27, LEAVING, leaving, ORDERED, )                                                            \
    X(28, PACK, pack, ORDERED, NUMBER(sequence) NUMBER(parent) BYTES(channel) BYTES(items))       \
    X(154, PUT_PACK, put_pack, ORDERED,                                                           \
      NUMBER(sequence) NUMBER(parent) BYTES(channel) BYTES(items))                                \
    X(29, FOUND, found, ORDERED, NUMBER(sequence) BYTES(lookups))                                 \
    X(30, PAUSE, pause, ORDERED, NUMBER(map) NUMBER(awaited) NUMBER(place))

/* The packets that came after the first level. A packet gains a field by a tag: see tail.h. */
#define GRID_PACKET_LEVELS(X) X(BIND, 2) X(PAUSE, 2) X(JOB_REMOVE, 2) X(PUT_PACK, 2)              \
    X(CHUNK, 2) X(RESULTS, 2) X(OUTCOME, 2) X(OBJECT_CREATE, 2) X(OBJECT_WRITE, 2)                \
    X(OBJECT_READ, 2) X(OBJECT_HOLD, 2) X(OBJECT_RELEASE, 2) X(OBJECT_WATCH, 2)

/* A PAUSE has a map start no item after the one at `place` in the request that is `awaited`, until
 * a PAUSE that awaits none or the end of the connection. */

/* A request's identity and context. The client id is the session's. `parent` is the ring entry of
 * the task that asks. If a node which is now lost may have seen it, `resent` is one more than the
 * milliseconds since it was first sent. No ONCE request below `settled` will be sent again. */
#define GRID_ENVELOPE(NUMBER, BYTES)                                                              \
    NUMBER(sequence) NUMBER(timeout_ms) NUMBER(depth) NUMBER(parent) NUMBER(resent) NUMBER(settled)

/* Bodies that are flat structs too: the reply to DESCRIBE, and a PROGRESS item. */
#define GRID_DESCRIPTION(NUMBER, BYTES)                                                           \
    BYTES(pinned_name) BYTES(pinned_data) BYTES(signature) NUMBER(flags) NUMBER(slots)
#define GRID_PROGRESS(NUMBER, BYTES) NUMBER(done) NUMBER(total)

/* Lists of these make up `put_entries`, the reply to a put, `items`, and the replies to a take and
 * a peek. A list of tokens is a list of numbers. A rank is a priority plus GRID_RANK_ZERO. */
#define GRID_PUT_ENTRY(NUMBER, BYTES)                                                             \
    NUMBER(rank) NUMBER(delay_ms) NUMBER(ttl_ms) BYTES(key) BYTES(reply_to) BYTES(correlation)    \
    BYTES(body)
#define GRID_ACCEPTED(NUMBER, BYTES) NUMBER(id) NUMBER(duplicate)
#define GRID_JOB_ITEM(NUMBER, BYTES) BYTES(label) BYTES(input)
#define GRID_DELIVERY(NUMBER, BYTES)                                                              \
    NUMBER(id) NUMBER(token) NUMBER(attempts) NUMBER(rank) NUMBER(status) BYTES(reason)           \
    BYTES(reply_to) BYTES(correlation) BYTES(body)

/* The reply to a JOB_WATCH is this and then deliveries: `log_count` of log text, then results. */
#define GRID_JOB_SUMMARY(NUMBER, BYTES)                                                           \
    NUMBER(state) NUMBER(flags) NUMBER(count) NUMBER(finished) NUMBER(failed) NUMBER(done)        \
    NUMBER(total) NUMBER(log_count) NUMBER(log_skipped) NUMBER(next_log) NUMBER(log_left)         \
    BYTES(signature) BYTES(note)

/* The reply to a CACHE_GET or CACHE_EXTRACT. `life` is one more than the milliseconds that are
 * left, which for GRID_NEVER is zero. */
#define GRID_CACHED(NUMBER, BYTES) NUMBER(stamp) NUMBER(life) BYTES(value)

/* The answer to one request of a pack. `outcome` is a grid_lookup_outcome. */
#define GRID_LOOKUP(NUMBER, BYTES) NUMBER(outcome) GRID_CACHED(NUMBER, BYTES)

/* The reply to a LISTEN, a SPACE_NOTIFY or a poll is a page and then its events. `first` numbers
 * the first of those, and `more` says that others are waiting. `detail` is a stamp, a tuple's id,
 * or a bulletin's origin. */
#define GRID_PAGE(NUMBER, BYTES) NUMBER(first) NUMBER(more)
#define GRID_FEED_EVENT(NUMBER, BYTES)                                                            \
    NUMBER(kind) NUMBER(detail) BYTES(channel) BYTES(reply_to) BYTES(body)

/* The reply to a CRASH_CASE or a JOB_CASE is this, and a delivery with the reason and the input. */
#define GRID_FAILURE_RECORD(NUMBER, BYTES)                                                        \
    BYTES(hash) BYTES(module) BYTES(version) BYTES(task) BYTES(data) NUMBER(timeout_ms)

/* A list of these makes up `scores`: the outcomes of a build's calls on one node. */
#define GRID_BUILD_SCORE(NUMBER, BYTES) BYTES(hash) NUMBER(runs) NUMBER(failed) NUMBER(crashed)

/* A node, as it describes itself. `instance` is new at each start. Tags are a list of texts. */
#define GRID_MEMBER(NUMBER, BYTES)                                                                \
    NUMBER(instance) NUMBER(state) NUMBER(flags) NUMBER(slots) NUMBER(max_memory) BYTES(address)  \
    BYTES(architecture) BYTES(tags)

/* The reply to a SYNC. `members` is a list of them, with the coordinator first, or empty if the
 * view is the same. `records` are the registry's from `offset` on. `pinned` has the hashes of the
 * blobs that only jobs still need. */
#define GRID_HEARTBEAT_REPLY(NUMBER, BYTES)                                                       \
    NUMBER(epoch) NUMBER(view) NUMBER(is_settled) NUMBER(offset) BYTES(members) BYTES(records)    \
    BYTES(pinned)

/* clang-format on */

enum grid_member_state {
    GRID_MEMBER_SERVING,
    GRID_MEMBER_DRAINED, /* by an admin, though it may be stopping since: it is expected back */
    GRID_MEMBER_DRAINING,
    GRID_MEMBER_DOWN
};

/* Above the flags is the node's level less the first, which a node of any level passes on. */
enum grid_member_flag { GRID_MEMBER_NETWORK = 1, GRID_MEMBER_STANDBY = 2 };
enum { GRID_MEMBER_LEVEL_SHIFT = 16 };

/* What a NODE_CONTROL tells a node to do. */
enum grid_order_kind { GRID_ORDER_STOP, GRID_ORDER_DRAIN, GRID_ORDER_RESUME, GRID_ORDER_LOG };

/* What a PROXY tells the coordinator of a client's session. */
enum grid_proxy_event {
    GRID_PROXIED_ARRIVED,
    GRID_PROXIED_AWAY,
    GRID_PROXIED_BACK,
    GRID_PROXIED_LEFT,
    GRID_PROXIED_GOODBYE /* it said goodbye */
};

enum grid_subscribe_mode {
    GRID_SUBSCRIBE_POLL,
    GRID_SUBSCRIBE_FROM_NOW,
    GRID_SUBSCRIBE_FROM_OLDEST,
    GRID_SUBSCRIBE_CLOSE
};

/* A kind of event that passes only between nodes. */
enum { GRID_FEED_EVENT_MARK = 3 };

/* For a task that is past its node's caps on waiting. */
enum grid_relay_flag { GRID_RELAY_NO_WAIT = 1, GRID_RELAY_NO_WATCH = 2 };

/* A SPACE_FIND gives deliveries, or for a count one number. */
enum grid_find_mode { GRID_FIND_READ, GRID_FIND_TAKE, GRID_FIND_CONFIRM, GRID_FIND_COUNT };

/* Of a BIND's two names together. No names that are valid come near it. */
enum { GRID_BIND_MAX = 4096 };

/* Of the bulletins or tuples in one request. */
enum { GRID_BATCH_SIZE_MAX = 4 << 20 };

/* A CHUNK has a list of a map's inputs, whose places count from 0. `skipped` has a bit for each,
 * low bits first, which is set if it is not to run. A RESULTS has a list of the results from
 * `place` on, and an OUTCOME is one item's reply. The chunk's own reply comes last, and if that is
 * a failure, it stands for every item that has had no answer. An input or a result of
 * GRID_CHUNK_ITEM_SIZE or more is sent by itself. */
enum { GRID_CHUNK_MAX = 1024, GRID_CHUNK_ITEM_SIZE = 16 << 10, GRID_CHUNK_LEVEL = 2 };

/* A PACK stands for a CACHE_GET of each of its items, which are keys, numbered from `sequence` on.
 * A PUT_PACK's items each have the fields of a CACHE_PUT after its channel. A FOUND stands for the
 * replies to some consecutive requests of either. */
enum { GRID_PACK_MAX = 256, GRID_PACK_SIZE_MAX = 256 << 10 };

/* The last passes only between nodes, with the status as its stamp and the message as its value. */
enum grid_lookup_outcome { GRID_LOOKUP_MISS, GRID_LOOKUP_OK, GRID_LOOKUP_FAILED };
#define GRID_MISS_TEXT "the key is not in the cache"

enum { GRID_RANK_ZERO = 1 << 15, GRID_RANK_MAX = (1 << 16) - 1 };

#define GRID_REPLY_CHANNEL "grid.replies"

/* In QUEUE_CONFIGURE, in place of a grid_queue_setting: `task` is to be bound. */
enum { GRID_QUEUE_BINDING = 100 };

enum grid_take_flag {
    GRID_TAKE_CONFIRM = 1, /* no lease: gone once it is taken */
    GRID_TAKE_IN_ORDER = 2 /* worked on in turn, so a lost taker costs only the oldest an attempt */
};

enum grid_ack_mode {
    GRID_ACK_MODE_ACK,
    GRID_ACK_MODE_RELEASE, /* as if it had not been taken, after duration_ms */
    GRID_ACK_MODE_FAIL,    /* retry it after a backoff, while it has attempts */
    GRID_ACK_MODE_REJECT,  /* a dead letter at once */
    GRID_ACK_MODE_EXTEND   /* by duration_ms from now */
};

enum grid_sweep { GRID_SWEEP_WAITING, GRID_SWEEP_DEAD, GRID_SWEEP_REQUEUE };

enum grid_submit_flag {
    GRID_SUBMIT_BATCH = 1, /* it is open, and runs once a JOB_APPEND gives its total plus one */
    GRID_SUBMIT_FRESH = 2
};

enum grid_watch_flag { GRID_WATCH_RESULTS = 1, GRID_WATCH_LOG = 2, GRID_WATCH_ONE = 4 };

enum grid_call_flag {
    GRID_CALL_FRESH = 1,
    GRID_CALL_OUTPUT = 2,     /* stream what the task prints */
    GRID_CALL_PROGRESS = 4,   /* and its progress */
    GRID_CALL_UNSCORED = 8,   /* where it runs, it does not count towards its build's score */
    GRID_CALL_PLACED = 16,    /* within a node: it is not to be offloaded */
    GRID_CALL_BY_CHANCE = 32, /* within a node: it fell to a canary, and another build would do */
    GRID_CALL_FILLING = 64,   /* within a node: it is a cache loader, or nested in one */

    /* A node of level 1 ignores these two. */
    GRID_CALL_BY_REFERENCE = 128, /* a large result may be an object, if that saves copying it */
    GRID_CALL_LAZY = 256,         /* and should be in any case, as its caller may never read it */

    GRID_CALL_REMOTE = 512,          /* within a node: its caller is on another machine */
    GRID_CALL_HAS_REFERENCES = 1024, /* within a node: its input ends in them; see reference.h */
    GRID_CALL_PREFERS = 2048,        /* within a node: its destination only has its inputs */
    GRID_CALL_FLAGS = 15 | GRID_CALL_BY_REFERENCE | GRID_CALL_LAZY /* those that cross the wire */
};

/* An item's subject is the sequence number of the call that it is about, or for a chunk's calls
 * that of their map. */
enum grid_item_kind { GRID_ITEM_OUTPUT = 1, GRID_ITEM_PROGRESS = 2 };
