/* Everything that crosses a connection, listed once. docs/protocol.md tells how it is used. */
#pragma once

#define GRID_PROTOCOL_VERSION 1

/* clang-format off */

/* Requests go from client to node, each behind an envelope, and each ends with one reply.
 * Columns: number, name, who may send it, where it is served, when it may be resent, fields. */
#define GRID_REQUESTS(X, NUMBER, BYTES)                                                           \
    X(32, CALL, call, USE, ANYWHERE, IF_IDEMPOTENT,                                               \
      NUMBER(flags) NUMBER(map) BYTES(task) BYTES(signature) BYTES(input))                        \
    X(33, MAP, map, USE, HERE, ALWAYS, NUMBER(flags) NUMBER(item_timeout_ms) BYTES(task))         \
    X(34, DESCRIBE, describe, LOOK, HERE, ALWAYS, BYTES(task))                                    \
    X(35, STATUS, status, LOOK, HERE, ALWAYS, )                                                   \
    X(36, STOP, stop, ADMIN, HERE, NEVER, )                                                       \
    X(37, NOTHING, nothing, LOOK, HERE, ALWAYS, )                                                 \
    X(40, UPLOAD, upload, PUSH, HERE, NEVER,                                                      \
      NUMBER(id) NUMBER(size) NUMBER(offset) BYTES(piece))                                        \
    X(41, PUSH, push, PUSH, HERE, NEVER, NUMBER(upload) NUMBER(mode) BYTES(signature))            \
    X(42, MODULE_LIST, module_list, LOOK, HERE, ALWAYS, )                                         \
    X(43, MODULE_SHOW, module_show, LOOK, HERE, ALWAYS, BYTES(name))                              \
    X(44, MODULE_ACTIVATE, module_activate, ADMIN, COORDINATOR, NEVER, BYTES(name) BYTES(version))\
    X(45, MODULE_ROLLBACK, module_rollback, ADMIN, COORDINATOR, NEVER, BYTES(name))               \
    X(46, MODULE_REMOVE, module_remove, ADMIN, COORDINATOR, NEVER, BYTES(name) BYTES(version))    \
    X(50, TRUST_LIST, trust_list, LOOK, HERE, ALWAYS, )                                           \
    X(51, TRUST_ADD, trust_add, ADMIN, COORDINATOR, ALWAYS, BYTES(public_key) BYTES(prefix))      \
    X(52, TRUST_REVOKE, trust_revoke, ADMIN, COORDINATOR, ALWAYS, BYTES(key_id))                  \
    X(55, ACCESS_LIST, access_list, ADMIN, HERE, ALWAYS, )                                        \
    X(56, ACCESS_ADD, access_add, ADMIN, COORDINATOR, ALWAYS, BYTES(certificate))                 \
    X(57, ACCESS_REVOKE, access_revoke, ADMIN, COORDINATOR, NEVER, BYTES(name))

/* The other packets. A CONTROL one belongs to the connection and overtakes what is queued; an
 * ORDERED one belongs to the session, as requests do. Columns: number, name, lane, fields. */
#define GRID_OTHER_PACKETS(X, NUMBER, BYTES)                                                           \
    X(1, HELLO, hello, CONTROL, NUMBER(version) BYTES(client_id) NUMBER(session) NUMBER(received))\
    X(2, WELCOME, welcome, CONTROL, NUMBER(session) NUMBER(last_sequence))                        \
    X(3, GOODBYE, goodbye, CONTROL, NUMBER(status) BYTES(reason))                                 \
    X(4, CONFIRM, confirm, CONTROL, NUMBER(received))                                             \
    X(5, PING, ping, CONTROL, )                                                                   \
    X(6, PONG, pong, CONTROL, )                                                                   \
    X(16, REPLY, reply, ORDERED, NUMBER(sequence) NUMBER(status) BYTES(body))                     \
    X(17, ITEM, item, ORDERED,                                                                    \
      NUMBER(stream) NUMBER(index) NUMBER(kind) NUMBER(subject) BYTES(body))                      \
    X(18, CREDIT, credit, ORDERED, NUMBER(stream) NUMBER(limit))                                  \
    X(19, CANCEL, cancel, ORDERED, NUMBER(sequence))                                              \
    X(20, WAIT, wait, ORDERED, NUMBER(waiting) NUMBER(received))

/* A request's identity and context. The client id is the session's. `parent` is the ring entry of
 * the task that asks; `resent` says that a node which is now lost may have seen it. */
#define GRID_ENVELOPE(NUMBER, BYTES)                                                              \
    NUMBER(sequence) NUMBER(timeout_ms) NUMBER(depth) NUMBER(parent) NUMBER(resent)

/* Bodies that are flat structs too: the reply to DESCRIBE, and a PROGRESS item. */
#define GRID_DESCRIPTION(NUMBER, BYTES) BYTES(pinned_name) BYTES(signature) NUMBER(flags) NUMBER(slots)
#define GRID_PROGRESS(NUMBER, BYTES) NUMBER(done) NUMBER(total)

/* clang-format on */

enum grid_call_flag {
    GRID_CALL_FRESH = 1,
    GRID_CALL_OUTPUT = 2,  /* stream what the task prints */
    GRID_CALL_PROGRESS = 4 /* and its progress */
};

/* An item's subject is the sequence number of the call that it is about. */
enum grid_item_kind { GRID_ITEM_OUTPUT = 1, GRID_ITEM_PROGRESS = 2 };
