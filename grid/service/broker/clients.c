/* Clients: their receipts, and how long they are remembered. */
#include "job/job.h"
#include "space/space.h"

#include <stdlib.h>

#include "base/units.h"

#define CLIENT(NUMBER, BYTES) BYTES(id) BYTES(receipts) NUMBER(settled)
#define RECEIPT(NUMBER, BYTES) NUMBER(sequence) NUMBER(status) BYTES(body)

struct stored_client {
    GRID_MEMBERS(CLIENT)
};

/* The reply to a request that must take effect only once. */
struct receipt {
    GRID_MEMBERS(RECEIPT)
};

enum {
    RECEIPTS_SIZE_MAX = 64 << 20,
    RECEIPT_OVERHEAD = 16,
    /* A record is written whole each time, so beyond this it needs room beside the last one. */
    REWRITTEN_MAX = 1 << 20
};

static uint64_t record_id(const struct grid_broker_client *client)
{
    return grid_record_id(GRID_RECORD_CLIENT, client->by_serial.key);
}

void grid_broker_client_free(struct grid_broker *broker, struct grid_broker_client *client)
{
    assert(client->waiter.wait_count == 0 && client->waiter.listener_count == 0);
    grid_list_splice(&client->leases, &client->unclaimed);
    for (struct grid_lease *lease;
         (lease = grid_list_pop(&client->leases, struct grid_lease, link));)
        grid_queued_free(broker, grid_lease_message(lease)); /* the tuples have gone already */
    grid_list_remove(&client->open_jobs);
    grid_list_remove(&client->link);
    grid_list_remove(&client->changed_link);
    grid_list_remove(&client->releasing_link);
    grid_broker_timer_set(broker, &client->timer, GRID_NEVER);
    grid_table_remove(&broker->clients_by_id, &client->by_id);
    grid_table_remove(&broker->clients_by_serial, &client->by_serial);
    grid_buffer_fini(&client->receipts);
    free(client);
}

static void mark_changed(struct grid_broker *broker, struct grid_broker_client *client)
{
    if (!grid_list_linked(&client->changed_link))
        grid_list_append(&broker->changed_clients, &client->changed_link);
}

static void delete_record(struct grid_broker *broker, struct grid_broker_client *client)
{
    if (client->stored)
        grid_records_delete(&broker->records, record_id(client));
    client->stored = false;
    client->stored_size = 0;
}

static void finish_detaching(struct grid_broker *broker, struct grid_broker_client *client)
{
    assert(grid_list_empty(&client->leases) && grid_list_empty(&client->tuples));
    client->detach_id = 0;
    client->is_detached = true;
    if (client->is_gone || grid_buffer_size(&client->receipts) == 0) {
        delete_record(broker, client);
        grid_broker_client_free(broker, client);
        return;
    }
    grid_broker_timer_set(broker, &client->timer, grid_broker_after(broker, GRID_RECEIPT_MS));
    if (client->is_overdrawn)
        mark_changed(broker, client);
}

static bool has_more_to_release(const struct grid_broker_client *client)
{
    return !grid_list_empty(&client->unclaimed) ||
           (client->detach_id &&
            !(grid_list_empty(&client->tuples) && grid_list_empty(&client->leases) &&
              grid_list_empty(&client->open_jobs)));
}

/* Its tuples end before its leases, so that one which it has taken itself does not come back. */
static void release_one(struct grid_broker *broker, struct grid_broker_client *client)
{
    struct grid_lease *lease;
    if (client->detach_id && !grid_list_empty(&client->tuples))
        grid_tuple_orphan(broker, client);
    else if ((lease = grid_list_pop(&client->unclaimed, struct grid_lease, link)))
        grid_lease_settle(broker, lease, GRID_ACK_MODE_RELEASE);
    else if ((lease = grid_list_pop(&client->leases, struct grid_lease, link)))
        lease->kind->lapse(broker, lease, client->detach_id);
    else
        grid_job_discard(broker, grid_list_first(&client->open_jobs, struct grid_job, open_link));
}

/* One that has more to release goes behind the others that have. */
void grid_broker_client_release_held(struct grid_broker *broker, struct grid_broker_client *client)
{
    while (has_more_to_release(client) && grid_may_step(broker)) {
        size_t records_before = broker->records.end;
        release_one(broker, client);
        grid_note_step(broker, records_before);
    }
    grid_list_remove(&client->releasing_link);
    if (has_more_to_release(client))
        grid_list_append(&broker->releasing_clients, &client->releasing_link);
    else if (client->detach_id)
        finish_detaching(broker, client);
}

void grid_broker_clients_tick(struct grid_broker *broker)
{
    for (struct grid_broker_client *client;
         grid_may_step(broker) &&
         (client = grid_list_pop(&broker->releasing_clients, struct grid_broker_client,
                                 releasing_link));)
        grid_broker_client_release_held(broker, client);
}

void grid_broker_client_detach(struct grid_broker *broker, struct grid_broker_client *client,
                               bool for_good)
{
    broker->newly_read_due_ms = 0; /* no more reads of its are coming */
    client->is_gone = for_good || client->is_task;
    client->detach_id = ++broker->next_turn;
    grid_list_each (wait, &client->waiter.waits, struct grid_broker_wait, base.waiter_link)
        if (wait->on_given_up)
            wait->on_given_up(broker, wait, !client->is_gone);
    grid_broker_client_end_waits(client);
    grid_watches_drop(broker, client);
    grid_broker_client_release_held(broker, client);
}

/* The replies to its takes may be lost, so from now on only a token proves that it has a lease. */
void grid_broker_client_suspend(struct grid_broker *broker, struct grid_broker_client *client)
{
    grid_broker_client_end_waits(client);
    grid_watches_drop(broker, client);
    client->suspended_serial = broker->next_serial;
    grid_broker_timer_set(broker, &client->timer, grid_broker_after(broker, GRID_RECLAIM_MS));
}

static void on_timer(struct grid_broker *broker, struct grid_broker_timer *timer)
{
    struct grid_broker_client *client = GRID_OWNER(timer, struct grid_broker_client, timer);
    grid_broker_client_detach(broker, client, client->is_detached);
}

static uint64_t key_of(const struct grid_broker *broker, const uint8_t *id)
{
    return grid_table_key(&broker->clients_by_id, grid_bytes_of(id, GRID_CLIENT_NAME_SIZE));
}

static struct grid_broker_client *make(struct grid_broker *broker, const uint8_t *id,
                                       uint64_t serial)
{
    struct grid_broker_client *client = grid_broker_allocate(broker, sizeof *client);
    if (!client)
        return NULL;
    client->is_task = !id;
    client->timer.on_due = on_timer;
    if (id)
        memcpy(client->id, id, sizeof client->id);
    grid_list_init(&client->changed_link);
    grid_list_init(&client->deferring_link);
    grid_list_init(&client->deferred);
    grid_list_init(&client->releasing_link);
    grid_list_init(&client->unclaimed);
    grid_list_init(&client->leases);
    grid_waiter_init(&client->waiter, &broker->waits);
    grid_list_init(&client->open_jobs);
    grid_list_init(&client->tuples);
    grid_list_append(&broker->clients, &client->link);
    grid_table_add(&broker->clients_by_id, &client->by_id, id ? key_of(broker, id) : serial);
    grid_table_add(&broker->clients_by_serial, &client->by_serial, serial);
    return client;
}

enum grid_status grid_broker_client_attach(struct grid_broker *broker, const uint8_t *id,
                                           struct grid_broker_client **client)
{
    for (struct grid_table_entry *entry =
             id ? grid_table_find(&broker->clients_by_id, key_of(broker, id)) : NULL;
         entry; entry = grid_table_find_next(entry)) {
        *client = GRID_OWNER(entry, struct grid_broker_client, by_id);
        if (memcmp((*client)->id, id, GRID_CLIENT_NAME_SIZE) == 0) {
            grid_broker_timer_set(broker, &(*client)->timer, GRID_NEVER);
            (*client)->is_detached = (*client)->away = false;
            (*client)->detach_id = 0;
            return GRID_OK;
        }
    }
    *client = make(broker, id, grid_broker_serial(broker));
    return *client ? GRID_OK : grid_fail_memory();
}

static bool find_receipt(struct grid_broker_client *client, size_t from, uint64_t sequence,
                         struct receipt *receipt)
{
    struct grid_cursor list =
        grid_cursor_over(grid_bytes_from(grid_buffer_bytes(&client->receipts), from));
    while (grid_codec_next(&list, GRID_LAYOUT(RECEIPT), receipt)) {
        client->highest_sequence = GRID_MAX(client->highest_sequence, receipt->sequence);
        client->searched_size = grid_buffer_size(&client->receipts) - list.left;
        if (receipt->sequence == sequence)
            return true;
    }
    return false;
}

static bool are_receipts(struct grid_bytes bytes)
{
    struct grid_cursor list = grid_cursor_over(bytes);
    for (struct receipt receipt; grid_codec_next(&list, GRID_LAYOUT(RECEIPT), &receipt);)
        if (receipt.status >= GRID_STATUS_COUNT)
            return false;
    return grid_cursor_done(&list);
}

static uint64_t record_size(struct grid_bytes receipts)
{
    return GRID_MAX(GRID_RECORD_OVERHEAD + receipts.size, GRID_BROKER_CLIENT_ROOM);
}

enum grid_status grid_broker_client_replay(struct grid_broker *broker, struct grid_record record)
{
    struct stored_client stored;
    GRID_TRY(grid_record_read(record, GRID_LAYOUT(CLIENT), &stored));
    if (stored.id.size != GRID_CLIENT_NAME_SIZE || !are_receipts(stored.receipts))
        return grid_record_fail(record);
    struct grid_broker_client *client = make(broker, stored.id.data, grid_record_serial(record.id));
    if (!client)
        return grid_fail_memory();
    client->stored = true;
    client->stored_size = record_size(stored.receipts);
    client->settled = stored.settled;
    grid_buffer_append(&client->receipts, stored.receipts);
    find_receipt(client, 0, 0, &(struct receipt){0}); /* it passes them all, noting the highest */
    return grid_buffer_status(&client->receipts);
}

void grid_broker_clients_finish_replay(struct grid_broker *broker)
{
    grid_list_each (client, &broker->clients, struct grid_broker_client, link) {
        grid_broker_timer_set(broker, &client->timer, grid_broker_after(broker, GRID_RECLAIM_MS));
        grid_list_each (lease, &client->leases, struct grid_lease, link)
            grid_lease_restart(broker, lease);
    }
}

struct grid_broker_client *grid_broker_client_by_serial(const struct grid_broker *broker,
                                                        uint64_t serial)
{
    return grid_table_get(&broker->clients_by_serial, serial, struct grid_broker_client, by_serial);
}

uint64_t grid_broker_client_reference(struct grid_broker *broker, struct grid_broker_client *client)
{
    if (client->is_task)
        return 0;
    if (!client->stored)
        mark_changed(broker, client);
    return client->by_serial.key;
}

/* Leaves the latest successes that fit. All else up to the last of them counts as settled, so that
 * after a restart its resend has an unknown outcome, and no second effect. */
static void cut_receipts(struct stored_client *stored, uint64_t room, struct grid_buffer *kept)
{
    struct receipt receipt = {0};
    struct grid_cursor list = grid_cursor_over(stored->receipts);
    while (grid_codec_next(&list, GRID_LAYOUT(RECEIPT), &receipt))
        if (receipt.status == GRID_OK) {
            grid_codec_append(kept, GRID_LAYOUT(RECEIPT), &receipt);
            stored->settled = GRID_MAX(stored->settled, receipt.sequence + 1);
        }
    list = grid_cursor_over(grid_buffer_bytes(kept));
    while (GRID_RECORD_OVERHEAD + list.left > room &&
           grid_codec_next(&list, GRID_LAYOUT(RECEIPT), &receipt))
        continue;
    stored->receipts = grid_bytes_of(list.at, list.left);
}

/* Takes and acks must go on in a full store, so a record of the least size is written even with no
 * room. Such a one goes with its client, unless that would let a resend take effect again. */
static void write_client(struct grid_broker *broker, struct grid_broker_client *client)
{
    uint64_t held = GRID_MIN(client->stored_size, REWRITTEN_MAX) + client->paid_size;
    uint64_t room = held + grid_broker_room(broker);
    client->paid_size = 0;
    client->is_overdrawn = !client->must_last && (!client->stored || client->is_overdrawn) &&
                           grid_broker_room(broker) < GRID_BROKER_CLIENT_ROOM;
    if (client->is_overdrawn && client->is_detached) {
        delete_record(broker, client);
        return;
    }
    struct grid_buffer kept = {0};
    struct stored_client stored = {
        {client->id, sizeof client->id}, grid_buffer_bytes(&client->receipts), client->settled};
    if (record_size(stored.receipts) > GRID_MAX(room, GRID_BROKER_CLIENT_ROOM))
        cut_receipts(&stored, GRID_MAX(room, GRID_BROKER_CLIENT_ROOM), &kept);
    grid_records_put(&broker->records, record_id(client), GRID_LAYOUT(CLIENT), &stored);
    client->stored = true;
    client->stored_size = record_size(stored.receipts);
    grid_room_spend(broker, client->stored_size - GRID_MIN(client->stored_size, held));
    broker->records.failed |= kept.failed;
    grid_buffer_fini(&kept);
}

void grid_broker_clients_write(struct grid_broker *broker)
{
    for (struct grid_broker_client *client;
         (client =
              grid_list_pop(&broker->changed_clients, struct grid_broker_client, changed_link));)
        write_client(broker, client);
}

/* One that goes for lack of room counts as settled, or a resend would take effect again. */
static void drop_receipts_below(struct grid_broker_client *client, uint64_t sequence)
{
    struct grid_cursor list = grid_cursor_over(grid_buffer_bytes(&client->receipts));
    struct receipt receipt;
    while (grid_codec_next(&list, GRID_LAYOUT(RECEIPT), &receipt) &&
           (receipt.sequence < sequence || list.left > RECEIPTS_SIZE_MAX)) {
        client->settled = GRID_MAX(client->settled, receipt.sequence + 1);
        grid_buffer_consume(&client->receipts, grid_buffer_size(&client->receipts) - list.left);
    }
}

/* Even a first sending may be late, if it came by a node that the client has left. Resends come in
 * order, as receipts nearly always do, so a search starts where the last ended. */
enum grid_status grid_receipts_check(struct grid_broker *broker, const struct grid_packet *packet)
{
    const struct grid_request_context *context = broker->context;
    struct grid_broker_client *client = context->client;
    struct receipt receipt;
    if (context->sequence <= client->highest_sequence &&
        (find_receipt(client, client->searched_size, context->sequence, &receipt) ||
         find_receipt(client, 0, context->sequence, &receipt))) {
        grid_effects_reply(broker, context->address, context->sequence,
                           (enum grid_status)receipt.status, receipt.body);
        return GRID_ERR_PENDING;
    }
    if (context->sequence < client->settled)
        return grid_fail(GRID_ERR_UNKNOWN, "it has been answered before");
    if (packet->envelope.resent > GRID_RECEIPT_MS)
        return grid_fail(GRID_ERR_UNKNOWN, "outcome unknown: it was first sent over %s ago",
                         grid_duration_text(GRID_RECEIPT_MS).text);
    return GRID_OK;
}

void grid_broker_client_keep_receipt(struct grid_broker *broker,
                                     const struct grid_request_context *context, uint64_t settled,
                                     enum grid_status status, struct grid_bytes body)
{
    struct grid_broker_client *client = context->client;
    client->searched_size = 0;
    client->highest_sequence = GRID_MAX(client->highest_sequence, context->sequence);
    client->settled = GRID_MAX(client->settled, settled);
    drop_receipts_below(client, settled);
    grid_codec_append(&client->receipts, GRID_LAYOUT(RECEIPT),
                      &(struct receipt){context->sequence, status, body});
    broker->records.failed |= client->receipts.failed;
}

/* A lease is over once its holder has been detached, and a renewal may as well come twice. */
void grid_broker_client_store_receipt(struct grid_broker *broker, struct grid_broker_client *client,
                                      enum grid_packet_type type, size_t body_size, uint64_t paid)
{
    client->paid_size += GRID_MIN(paid, body_size + RECEIPT_OVERHEAD);
    client->must_last |= paid > 0 || (type != GRID_SETTLE && type != GRID_SPACE_RENEW);
    mark_changed(broker, client);
}
