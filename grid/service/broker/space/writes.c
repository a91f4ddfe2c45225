/* Writing tuples, and renewing or cancelling them. */
#include "space.h"

#include <inttypes.h>

enum { BATCH_KEYS_MAX = 600000 };

static enum grid_status find_keys(struct grid_broker *broker, const struct grid_space *space,
                                  struct grid_bytes tuple)
{
    return grid_tuple_keys(&broker->index, space->entry.key, tuple, &broker->spaces.scratch,
                           &broker->spaces.keys);
}

struct batch {
    uint64_t count, key_count, memory;
};

static enum grid_status check_tuples(struct grid_broker *broker, const struct grid_space *space,
                                     struct grid_bytes tuples, struct batch *batch)
{
    GRID_TRY(grid_check_size("the batch", tuples.size, GRID_BATCH_SIZE_MAX));
    struct grid_cursor list = grid_cursor_over(tuples);
    for (struct grid_bytes tuple; grid_codec_next(&list, "b", &tuple);) {
        if (++batch->count > GRID_TUPLE_BATCH_MAX)
            return grid_fail(GRID_ERR_LIMIT, "a batch may hold %d tuples at most",
                             GRID_TUPLE_BATCH_MAX);
        enum grid_status status = find_keys(broker, space, tuple);
        if (status != GRID_OK && (batch->count > 1 || list.left > 0))
            grid_note_context("tuple %" PRIu64 " of the batch", batch->count);
        GRID_TRY(status);
        size_t key_count = broker->spaces.keys.end / sizeof(uint64_t);
        batch->memory += grid_tuple_cost(tuple.size, key_count);
        if ((batch->key_count += key_count) > BATCH_KEYS_MAX)
            return grid_fail(GRID_ERR_LIMIT, "a batch may hold %d fields at most", BATCH_KEYS_MAX);
    }
    return list.failed ? grid_fail(GRID_ERR_INVALID, "the list of tuples is malformed") : GRID_OK;
}

/* The ids are consecutive, so the reply is the first. A result is let in though the spaces are
 * full, or those who work through them would be stuck. */
static enum grid_status write_to(struct grid_broker *broker, struct grid_space *space,
                                 const struct grid_packet *packet)
{
    struct grid_bytes tuples = packet->space_write.tuples;
    struct grid_lease *acked = NULL;
    struct batch batch = {0};
    if (packet->space_write.ack)
        GRID_TRY(grid_lease_need(broker, packet->space_write.ack, &acked));
    GRID_TRY(check_tuples(broker, space, tuples, &batch));
    if (!acked || batch.count > 1)
        GRID_TRY(grid_spaces_check_room(broker, batch.memory));
    if (!packet->space_write.is_volatile)
        GRID_TRY(grid_room_take(
            broker, tuples.size + batch.count * (GRID_RECORD_OVERHEAD + strlen(space->name))));

    if (acked)
        grid_lease_settle(broker, acked, GRID_ACK_MODE_ACK);
    uint64_t first_id = grid_broker_id(broker, broker->next_serial);
    grid_codec_append(&broker->scratch, "n", &first_id);
    struct grid_cursor list = grid_cursor_over(tuples);
    for (struct grid_bytes tuple; grid_codec_next(&list, "b", &tuple);) {
        if (batch.count > 1 && find_keys(broker, space, tuple) != GRID_OK)
            broker->records.failed = true;
        else
            grid_tuple_add(broker, space, tuple, packet->space_write.ttl_ms,
                           packet->space_write.is_volatile);
    }
    return GRID_OK;
}

enum grid_status grid_serve_write(struct grid_broker *broker, const struct grid_packet *packet)
{
    struct grid_space *space;
    GRID_TRY(grid_space_hold(broker, packet->space_write.space, &space));
    enum grid_status status = write_to(broker, space, packet);
    grid_space_release(broker, space);
    return status;
}

enum grid_status grid_serve_renew(struct grid_broker *broker, const struct grid_packet *packet)
{
    uint64_t id = packet->space_renew.id;
    struct grid_bytes space = packet->space_renew.space;
    GRID_TRY(grid_name_check(space, "the space's name"));
    struct grid_space_tuple *tuple = grid_tuple_by_serial(broker, id & GRID_SERIAL_MASK);
    if (!tuple || grid_broker_id(broker, tuple->by_serial.key) != id ||
        !grid_bytes_are(space, tuple->space->name) ||
        !(grid_tuple_is_free(broker, tuple) || tuple->detail->lease.holder))
        return grid_fail(GRID_ERR_EXPIRED, "the space '%.*s' has no tuple %" PRIu64 " any more",
                         GRID_SHOW(space), id);
    if (packet->space_renew.cancel)
        grid_tuple_end(broker, tuple, GRID_EVENT_CANCEL);
    else
        grid_tuple_renew(broker, tuple, packet->space_renew.ttl_ms);
    return GRID_OK;
}
