#include "changes.h"

#include <stdlib.h>

#include "replica.h"

static void finish(struct grid_change *change, enum grid_status status)
{
    grid_list_remove(&change->link);
    grid_buffer_fini(&change->records);
    change->on_done(change, status);
}

static enum grid_status begin(struct grid_change *change)
{
    GRID_TRY(change->plan(change, &change->records));
    return grid_store_commit(&change->replica->store, grid_buffer_bytes(&change->records),
                             &change->commit);
}

static void begin_next(struct grid_replica *replica)
{
    for (struct grid_change *change;
         (change = grid_list_first(&replica->changes, struct grid_change, link));) {
        enum grid_status status = begin(change);
        if (status == GRID_OK)
            return;
        finish(change, status);
    }
}

static void end_and_go_on(struct grid_replica *replica, enum grid_status status)
{
    assert(!grid_list_empty(&replica->changes));
    finish(grid_list_first(&replica->changes, struct grid_change, link), status);
    grid_server_flush(replica->server); /* first, as an admin may have revoked themselves */
    grid_sessions_review(replica->server);
    replica->hooks->on_settled(replica, false);
    begin_next(replica);
}

void grid_replica_note_replicated(struct grid_replica *replica, struct grid_bytes further)
{
    struct grid_change *change = grid_list_first(&replica->changes, struct grid_change, link);
    assert(change);
    grid_buffer_clear(&change->records);
    grid_buffer_append(&change->records, further);
    if (further.size == 0 || change->records.failed ||
        grid_store_commit(&replica->store, further, &change->commit) != GRID_OK)
        end_and_go_on(replica, GRID_OK);
}

static void on_committed(struct grid_commit *commit, enum grid_status status)
{
    struct grid_change *change = GRID_OWNER(commit, struct grid_change, commit);
    struct grid_replica *replica = change->replica;
    assert(replica->changes.next == &change->link);
    struct grid_bytes records = grid_buffer_bytes(&change->records);
    if (status == GRID_OK &&
        (status = grid_registry_replay_all(replica->runtime->registry, records)) != GRID_OK)
        grid_replica_recover(replica, 0);
    if (status != GRID_OK) {
        end_and_go_on(replica, grid_fail(GRID_ERR_UNKNOWN,
                                         "outcome unknown, so check before repeating it: %s",
                                         grid_last_error()));
        return;
    }
    replica->hooks->on_changed(replica);
    if (grid_is_coordinator(replica->cluster))
        grid_coordinator_replicate(replica->cluster, records);
    else
        end_and_go_on(replica, GRID_OK);
}

void grid_replica_change(struct grid_replica *replica, struct grid_change *change)
{
    bool first = grid_list_empty(&replica->changes);
    change->replica = replica;
    change->commit.on_done = on_committed;
    change->records = (struct grid_buffer){0};
    grid_list_append(&replica->changes, &change->link);
    if (first)
        begin_next(replica);
}

struct enlisting {
    struct grid_change change;
    struct grid_address address;
    uint64_t level;
};

static enum grid_status plan_standby(struct grid_change *change, struct grid_buffer *records)
{
    const struct enlisting *enlisting = GRID_OWNER(change, struct enlisting, change);
    return grid_named_entry_plan_put(
        change->replica->runtime->registry, GRID_RECORD_STANDBY,
        grid_bytes_text(enlisting->address.text),
        &(struct grid_named_entry){.level = enlisting->level, .added_at = (uint64_t)time(NULL)},
        records);
}

/* A failure is made up for at the standby's next heartbeat. */
static void on_enlisted(struct grid_change *change, enum grid_status status)
{
    (void)status;
    free(GRID_OWNER(change, struct enlisting, change));
}

void grid_replica_enlist_standby(struct grid_replica *replica, const struct grid_peer *standby)
{
    const struct grid_address *address = &standby->connection.address;
    const struct grid_named_entry *listed = grid_named_entry_find(
        &replica->runtime->registry->standbys, grid_bytes_text(address->text));
    uint64_t level = grid_member_level(&standby->member) - GRID_FIRST_LEVEL;
    if (listed && listed->level == level)
        return;
    struct enlisting *enlisting = malloc(sizeof *enlisting);
    if (!enlisting)
        return;
    *enlisting = (struct enlisting){{plan_standby, on_enlisted}, *address, level};
    grid_replica_change(replica, &enlisting->change);
}
