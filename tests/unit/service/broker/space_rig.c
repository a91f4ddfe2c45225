#include "space_rig.h"

struct grid_bytes encode(struct grid_value value)
{
    static struct grid_buffer encoded;
    grid_buffer_clear(&encoded);
    assert_ok(grid_value_encode(&encoded, value, "it", GRID_TUPLE_MAX));
    return grid_buffer_bytes(&encoded);
}

struct grid_cursor write_many(size_t client, struct grid_value value, size_t count,
                              struct grid_packet packet, bool resend)
{
    struct grid_buffer list = {0};
    struct grid_bytes encoded = encode(value);
    while (count-- > 0)
        grid_codec_append(&list, "b", &encoded);
    packet.type = GRID_SPACE_WRITE;
    packet.space_write.space = SPACE;
    packet.space_write.tuples = grid_buffer_bytes(&list);
    struct grid_cursor reply = ask(client, packet, resend);
    grid_buffer_fini(&list);
    return reply;
}

struct grid_cursor find(size_t client, enum grid_find_mode mode, struct grid_value pattern,
                        uint64_t wait_ms)
{
    return ASK(
        client, GRID_SPACE_FIND,
        .space_find = {mode, 1, wait_ms, 10 * TICK_MS + TICK_MS / 2, 0, SPACE, encode(pattern)});
}

void fill(struct grid_value value, size_t count)
{
    for (; count > 0; count -= GRID_MIN(count, 5000)) {
        write_many(0, value, GRID_MIN(count, 5000),
                   (struct grid_packet){.space_write.is_volatile = true}, false);
        assert_int_equal(f.status, GRID_OK);
    }
}

size_t count_ticks_to_reply(void)
{
    size_t count = 0;
    for (; f.status == GRID_ERR_PENDING; count++) {
        assert_true(has_work_left());
        pass_time(0);
    }
    return count;
}
