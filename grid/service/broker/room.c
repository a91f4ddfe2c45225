/* Accounting for free room in the store, and the requests that wait for some.
 *
 * A request takes room before it writes, and so do results and logs. What must be written even to a
 * full store, such as the state of a message that is taken, is promised its room when its message
 * is put, and so is a job's mark of having been read. Deletes give room back only once the store
 * has measured it. */
#include "job/job.h"

#include "base/units.h"

enum {
    /* A commit holds up all that follow it, so large writes go one after another, and small ones
     * pass them. */
    LARGE_SIZE = 256 << 10,
    LARGE_BEHIND_MAX = 16 << 20,
    BEHIND_MAX = GRID_FRAME_MAX + 2 * LARGE_BEHIND_MAX,
    FEW_CLIENTS = 4096
};

static uint64_t size_behind(const struct grid_broker *broker)
{
    return broker->pending_size + broker->records.end;
}

bool grid_room_is_behind(const struct grid_broker *broker)
{
    return size_behind(broker) > GRID_FRAME_MAX + LARGE_BEHIND_MAX;
}

static uint64_t size_of_effects(const struct grid_broker *broker)
{
    return broker->pending_effects_size + broker->effects.end + broker->prompt_effects.end;
}

bool grid_reads_are_behind(const struct grid_broker *broker)
{
    return broker->totals.read_for_requests - broker->committed.read_for_requests +
               size_of_effects(broker) >
           broker->read_max;
}

uint64_t grid_broker_size_in_flight(const struct grid_broker *broker)
{
    return size_behind(broker) + broker->totals.read - broker->committed.read +
           size_of_effects(broker);
}

void grid_broker_note_commit(struct grid_broker *broker, struct grid_totals sealed, uint64_t room)
{
    uint64_t unwritten = GRID_MAX(broker->totals.written - sealed.written, size_behind(broker));
    broker->committed = sealed;
    broker->room = room - GRID_MIN(unwritten, room);
}

uint64_t grid_room_expected(const struct grid_broker *broker)
{
    uint64_t room =
        broker->room + broker->freeing_size + (broker->totals.deleted - broker->committed.deleted);
    return room - GRID_MIN(broker->promised, room);
}

/* There is no waiting for room that will not come. The store estimates its room
 * low, so much of what is being written is there again once it has been measured. */
static bool is_worth_waiting(const struct grid_broker *broker, uint64_t size)
{
    uint64_t unmeasured = broker->totals.written - broker->committed.written;
    if (size > grid_broker_room(broker))
        return size <= grid_room_expected(broker) + broker->read.size + unmeasured;
    return size_behind(broker) > (size > LARGE_SIZE ? LARGE_BEHIND_MAX : BEHIND_MAX);
}

bool grid_room_try(struct grid_broker *broker, uint64_t size)
{
    if (size > grid_broker_room(broker))
        return false;
    grid_room_spend(broker, size);
    return true;
}

enum grid_status grid_room_take(struct grid_broker *broker, uint64_t size)
{
    if (is_worth_waiting(broker, size))
        return grid_broker_defer(broker, size);
    if (grid_room_try(broker, size))
        return GRID_OK;
    grid_fail(GRID_ERR_FULL,
              "the coordinator's disk is full, or it has reached its --store-size in etcd: it has "
              "room for %s, and this takes %s. Takes and acks go on; free some space",
              grid_size_text(grid_broker_room(broker)).text, grid_size_text(size).text);
    return grid_jobs_name_unread(broker);
}

/* That can be the way to empty a full store, so it is refused only if repeating it would add up: in
 * replies, or in the receipts of clients that have gone. While any room is left, all that has been
 * promised is still there. */
enum grid_status grid_room_take_to_repeat(struct grid_broker *broker, bool has_replies)
{
    return has_replies || broker->clients_by_serial.count > FEW_CLIENTS
               ? grid_room_take(broker, GRID_BROKER_CLIENT_ROOM)
               : GRID_OK;
}

struct grid_bytes grid_room_fit_reason(struct grid_broker *broker, struct grid_bytes reason)
{
    if (reason.size > GRID_SHORT_REASON_SIZE && !grid_room_try(broker, 2 * reason.size))
        reason.size = GRID_SHORT_REASON_SIZE;
    return reason;
}

static struct grid_deferred *first_deferred(const struct grid_broker_client *client)
{
    return grid_list_first(&client->deferred, struct grid_deferred, link);
}

uint64_t grid_room_wanted(const struct grid_broker *broker)
{
    uint64_t most = 0;
    grid_list_each (client, &broker->deferring_clients, struct grid_broker_client, deferring_link)
        if (first_deferred(client))
            most = GRID_MAX(most, first_deferred(client)->needed);
    return most;
}

bool grid_broker_client_has_deferred(const struct grid_broker_client *client)
{
    return !grid_list_empty(&client->deferred);
}

/* One that only waits its turn has not been served, so what it needs is not known. */
void grid_broker_client_defer(struct grid_broker *broker, struct grid_broker_client *client,
                              struct grid_deferred *deferred)
{
    deferred->needed = grid_broker_client_has_deferred(client) ? 0 : broker->needed;
    grid_list_append(&client->deferred, &deferred->link);
    if (!grid_list_linked(&client->deferring_link))
        grid_list_append(&broker->deferring_clients, &client->deferring_link);
}

void grid_broker_client_fail_deferred(struct grid_broker_client *client)
{
    for (struct grid_deferred *deferred; (deferred = first_deferred(client));)
        deferred->resume(deferred, grid_fail(GRID_ERR_FULL, "the store cannot be used now: the "
                                                            "coordinator's log says why"));
    grid_list_remove(&client->deferring_link);
}

/* The replies of a client that is away would only pile up. */
static bool must_wait(const struct grid_broker *broker, const struct grid_broker_client *client,
                      uint64_t needed)
{
    return needed == GRID_NEEDS_READ ? client->away || grid_reads_are_behind(broker)
                                     : needed > 0 && is_worth_waiting(broker, needed);
}

/* Returns how many it has resumed. */
static size_t resume_some(struct grid_broker *broker, struct grid_broker_client *client,
                          size_t most)
{
    size_t count = 0;
    for (struct grid_deferred *deferred; count < most && (deferred = first_deferred(client)) &&
                                         !must_wait(broker, client, deferred->needed);
         count++)
        if (!deferred->resume(deferred, GRID_OK)) {
            deferred->needed = broker->needed;
            return count + 1;
        }
    return count;
}

/* A client that has had a turn goes behind those that have not. */
bool grid_broker_resume(struct grid_broker *broker)
{
    struct grid_list served;
    size_t left = GRID_STEP_MAX;
    grid_list_init(&served);
    grid_list_each (client, &broker->deferring_clients, struct grid_broker_client, deferring_link) {
        size_t count = resume_some(broker, client, left);
        left -= count;
        if (!grid_broker_client_has_deferred(client))
            grid_list_remove(&client->deferring_link);
        else if (count > 0)
            grid_list_move_to_end(&served, &client->deferring_link);
    }
    grid_list_each (client, &served, struct grid_broker_client, deferring_link)
        grid_list_move_to_end(&broker->deferring_clients, &client->deferring_link);
    return left < GRID_STEP_MAX;
}
