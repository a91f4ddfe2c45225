/* Tuple spaces: their tuples, and the searches and watches that observe them.
 *
 * Matching is the only work here that a client can make large, so it is done in bounded parts. Each
 * change to a tuple is an event, which waits until it has been offered to all who observe it. A
 * space's scans wait for its offers to searches, but never for those to watches, or to a hot key:
 * many searches under one key, each of which must be tried in turn. */
#pragma once

#include <grid/space.h>

#include "service/broker/internal.h"
#include "service/match/index.h"
#include "service/match/template.h"

enum { GRID_BYTES_A_STEP = 64 }; /* of copying, as effort */

struct grid_space {
    struct grid_list link, dirty_link;
    struct grid_table_entry entry; /* its key is also the space's path in the index */
    struct grid_table_entry by_number;
    struct grid_list for_watches, for_searches, for_hot_keys; /* events */
    struct grid_list scans;
    unsigned turn;
    size_t use_count; /* by its tuples, searches and watches */
    size_t count, taken_count, search_count, watch_count;
    uint64_t size, event_count;
    char name[];
};

/* What only some tuples need. */
struct grid_tuple_detail {
    struct grid_space_tuple *tuple;
    struct grid_lease lease;
    struct grid_broker_timer timer;
    uint64_t expires_ms;
    struct grid_broker_client *owner; /* it lasts while this client is connected, or NULL */
    struct grid_list owner_link;
};

/* Its body follows its entries. One that is taken stays in the index, to keep its place. */
struct grid_space_tuple {
    struct grid_table_entry by_serial;
    struct grid_space *space;
    struct grid_tuple_detail *detail;
    uint32_t size, entry_count;
    uint32_t hold_count;   /* by the space, and by events */
    uint32_t cursor_count; /* the scans that stand at it */
    uint16_t attempts;
    bool is_volatile, has_state, is_gone;
    struct grid_index_entry entries[];
};

static inline struct grid_space_tuple *grid_tuple_of(struct grid_index_entry *entry)
{
    return GRID_OWNER(entry - entry->place, struct grid_space_tuple, entries);
}

static inline struct grid_bytes grid_tuple_body(const struct grid_space_tuple *tuple)
{
    return grid_bytes_of(tuple->entries + tuple->entry_count, tuple->size);
}

/* One whose time is over may not have been dropped yet. */
static inline bool grid_tuple_is_free(const struct grid_broker *broker,
                                      const struct grid_space_tuple *tuple)
{
    const struct grid_tuple_detail *detail = tuple->detail;
    return !tuple->is_gone &&
           (!detail || (!detail->lease.holder && detail->expires_ms > broker->now_ms));
}

/* A search or a watch. It is indexed under one key of its template, so that a change to a tuple is
 * offered only to those that might match it. */
struct grid_observer {
    struct grid_index_entry entry;
    struct grid_space *space;
    struct grid_template pattern;
    uint64_t number; /* in the order that they came; zero while it is not indexed */
    uint64_t since;  /* the space's count of events when it came */
    bool is_watch;
    /* It may end the observer. */
    void (*on_offer)(struct grid_broker *broker, struct grid_observer *observer,
                     enum grid_event_kind kind, struct grid_space_tuple *tuple);
};

grid_broker_handler grid_serve_write, grid_serve_find, grid_serve_renew, grid_serve_notify,
    grid_serve_space_poll, grid_serve_space_list;

/* spaces.c */

void grid_spaces_fini(struct grid_broker *broker);

/* Around each request, which may do only so much matching. */
void grid_spaces_begin_request(struct grid_broker *broker);
void grid_spaces_end_request(struct grid_broker *broker);

/* Does a part of what is left, and returns whether there is more. */
bool grid_spaces_tick(struct grid_broker *broker);

/* Adds a use, which grid_space_release ends. */
enum grid_status grid_space_hold(struct grid_broker *broker, struct grid_bytes name,
                                 struct grid_space **space);
void grid_space_release(struct grid_broker *broker, struct grid_space *space);
void grid_space_mark_dirty(struct grid_broker *broker, struct grid_space *space);

/* Fails with GRID_ERR_FULL unless the spaces have memory for so much more. */
enum grid_status grid_spaces_check_room(const struct grid_broker *broker, uint64_t size);

/* Even on failure it is for grid_observer_fini. */
enum grid_status grid_observer_init(struct grid_broker *broker, struct grid_observer *observer,
                                    struct grid_bytes space, struct grid_bytes pattern);
enum grid_status grid_observer_register(struct grid_broker *broker, struct grid_observer *observer);
void grid_observer_fini(struct grid_broker *broker, struct grid_observer *observer);

/* events.c */

void grid_event_add(struct grid_broker *broker, enum grid_event_kind kind,
                    struct grid_space_tuple *tuple);

/* Returns whether all on one of a space's lists have been offered. */
bool grid_events_offer(struct grid_broker *broker, struct grid_list *list);
void grid_events_drop(struct grid_broker *broker, struct grid_space *space);

/* tuples.c */

enum grid_status grid_tuple_replay(struct grid_broker *broker, struct grid_record record);
enum grid_status grid_tuple_replay_state(struct grid_broker *broker, struct grid_record record);

/* Expires the first of the tuples that last only while this client is connected. */
void grid_tuple_orphan(struct grid_broker *broker, struct grid_broker_client *client);

struct grid_space_tuple *grid_tuple_by_serial(const struct grid_broker *broker, uint64_t serial);

/* The memory that a tuple takes. */
uint64_t grid_tuple_cost(size_t size, size_t key_count);

/* Its keys are in broker->spaces.keys. GRID_WHILE_CONNECTED ties it to the request's client. */
void grid_tuple_add(struct grid_broker *broker, struct grid_space *space, struct grid_bytes body,
                    uint64_t ttl_ms, bool is_volatile);
void grid_tuple_renew(struct grid_broker *broker, struct grid_space_tuple *tuple, uint64_t ttl_ms);

/* Counts an attempt and returns the token. */
uint64_t grid_tuple_lease(struct grid_broker *broker, struct grid_space_tuple *tuple,
                          const struct grid_request_context *context, uint64_t lease_ms);

/* Deletes it, for this reason. */
void grid_tuple_end(struct grid_broker *broker, struct grid_space_tuple *tuple,
                    enum grid_event_kind kind);

/* Takes it out of its space, with no record and no event. */
void grid_tuple_remove(struct grid_broker *broker, struct grid_space_tuple *tuple);
void grid_tuple_unref(struct grid_broker *broker, struct grid_space_tuple *tuple);

/* watches.c */

void grid_watches_drop(struct grid_broker *broker, struct grid_broker_client *client);

/* searches.c */

/* Moves on the scans that stand at a tuple which is about to go. */
void grid_scans_pass(struct grid_space_tuple *tuple);

/* Gives the space's next scan a turn. */
void grid_scans_step(struct grid_broker *broker, struct grid_space *space);
