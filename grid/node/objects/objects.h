/* Objects: large values in shared memory, which workers and local clients read in place.
 *
 * - An object's *owner* is the node on which it was made. Any other node that hears of it has a
 *   record too, and fetches a *copy* when something there reads it.
 * - A *hold* keeps an object in being. Sessions have holds, and a node that is not the owner has
 * one hold there for all of its own. A *pin* keeps only this node's record, as for a call.
 * - A *segment* is the memory or file that an object lies in. When an argument or result is freed,
 *   its segment is *spare* for a while, so that its writer can fill it again. */
#pragma once

#include "node/cluster/cluster.h"
#include "wire/descriptors.h"

#define GRID_LOST_TEXT "the object is lost"

enum grid_storage { GRID_STORED_NOWHERE, GRID_STORED_IN_MEMORY, GRID_STORED_ON_DISK };

struct grid_object {
    struct grid_table_entry entry; /* by its key, or while it is spare by its segment */
    struct grid_objects *objects;
    struct grid_reference reference;
    size_t hold_count, pin_count;
    struct grid_list link;     /* among the spare, or the copies that nothing uses */
    struct grid_list watchers; /* the requests of nodes that have a record of it */
    bool is_lost;
    char *loss;                    /* why, or NULL */
    struct grid_list cut_off_link; /* while it is lost only until its owner answers again */

    uint64_t segment, capacity, filled_size;
    enum grid_storage storage;
    int fd; /* of one in memory */

    /* The token of the session that may fill its segment again, or zero. It is cleared as soon as
     * anyone might go on reading the segment. */
    uint64_t writer;
    uint64_t module; /* of a result: the only one whose workers may have it mapped meanwhile */
    uint64_t spare_until_ms;
    bool is_argument; /* it was made for one call, and its client has not asked for an object */

    /* Unless this node owns it. */
    struct grid_rpc watch, hold;
    uint64_t hold_node, hold_number; /* of this node's hold; the second is zero if it has none */
    uint64_t requested_size;
    unsigned piece_count; /* under way */
    struct grid_list waiters;
};

struct grid_objects {
    struct grid_runtime *runtime;
    struct grid_server *server;
    struct grid_cluster *cluster;
    struct grid_session_observer sessions;
    struct grid_background thread; /* reads, writes and frees segments */

    struct grid_table by_key, spare_by_segment, holds;
    struct grid_list spare, unused_copies; /* the oldest first */
    struct grid_list cut_off;
    struct grid_list lingering_holds; /* of nodes whose sessions have ended; the oldest first */
    struct grid_timer timer;
    uint64_t last_segment;
    uint64_t memory_size, disk_size, fetched_size;
    size_t fd_count, fd_max;
    uint64_t active_ms; /* when a result was last handed over, or a piece read */

    struct grid_acceptor acceptor;
    struct grid_list sockets; /* the descriptor sockets of local clients */
};

/* This layer's part of a session. */
struct grid_objects_session {
    struct grid_list holds;
    struct grid_descriptor_socket *socket; /* a worker's */
};

static inline struct grid_objects_session *grid_objects_session(const struct grid_objects *objects,
                                                                const struct grid_session *session)
{
    return grid_session_part(session, &objects->sessions);
}

/* Starts from zeroed memory. */
enum grid_status grid_objects_init(struct grid_objects *objects, struct grid_cluster *cluster);

/* Whether a client may be reading a result, or just about to, so that the node should not stop. */
static inline bool grid_objects_are_in_transit(const struct grid_objects *objects)
{
    enum { QUIET_MS = 1000 };
    return objects->holds.count > 0 && grid_now_ms() < objects->active_ms + QUIET_MS;
}

/* Once sessions and peers are gone: frees what is left, and returns whether all of it is gone. */
bool grid_objects_wind_down(struct grid_objects *objects);
void grid_objects_fini(struct grid_objects *objects);

void grid_objects_report(const struct grid_objects *objects, struct grid_buffer *out);

/* Each of these three gives an object with a pin. */

/* Makes an empty one, as a descriptor request describes it. */
enum grid_status grid_object_create(struct grid_objects *objects,
                                    const struct grid_descriptor_request *request,
                                    const struct grid_session *writer, struct grid_object **made);

/* Finds this node's record, or starts one if another node has the object. */
enum grid_status grid_object_find(struct grid_objects *objects,
                                  const struct grid_reference *reference,
                                  struct grid_object **found);
enum grid_status grid_object_find_encoded(struct grid_objects *objects, struct grid_bytes reference,
                                          struct grid_object **found);

void grid_object_unpin(struct grid_object *object);

static inline bool grid_object_is_own(const struct grid_object *object)
{
    return object->reference.node == object->objects->runtime->instance;
}

static inline bool grid_object_is_whole(const struct grid_object *object)
{
    return object->filled_size == object->reference.size;
}

/* A worker is about to map it. */
void grid_object_note_reader(struct grid_object *object, const struct grid_worker *worker);

/* Makes room in memory by freeing what is only kept in case. Returns whether there was any. */
bool grid_objects_evict(struct grid_objects *objects);

/* It is lost for the last error, and the nodes that watch it are told. One that may return stays
 * in the table, as cut off. */
void grid_object_lose(struct grid_object *object, bool may_return);

static inline enum grid_status grid_object_check(const struct grid_object *object)
{
    return object->is_lost
               ? grid_fail(GRID_ERR_EXPIRED, "%s", object->loss ? object->loss : GRID_LOST_TEXT)
               : GRID_OK;
}
