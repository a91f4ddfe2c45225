/* Frames after the greeting. This knows no packet by name, so one that is added to the list is
 * covered at once. */
#include "fuzz.h"

#include "wire/channel.h"

static void expect_round_trip(const struct grid_packet *packet, enum grid_lane lane)
{
    struct grid_buffer first = {0}, second = {0};
    struct grid_frame frame;
    struct grid_packet again;
    grid_packet_encode(&first, packet);
    struct grid_bytes encoded = grid_buffer_bytes(&first);
    fuzz_must(grid_frame_take(&first, SIZE_MAX, &frame));
    fuzz_must(grid_packet_decode(frame, lane, &again));
    grid_packet_encode(&second, &again);
    assert(grid_bytes_equal(encoded, grid_buffer_bytes(&second)));
    grid_buffer_fini(&first);
    grid_buffer_fini(&second);
}

static enum grid_status note(struct grid_frame frame, enum grid_lane lane, struct grid_buffer *seen)
{
    struct grid_packet packet;
    GRID_TRY(grid_packet_decode(frame, lane, &packet));
    expect_round_trip(&packet, lane);
    grid_packet_encode(seen, &packet);
    return GRID_OK;
}

static enum grid_status take_all(struct grid_channel *channel, struct grid_buffer *ordered,
                                 struct grid_buffer *seen)
{
    for (;;) {
        struct grid_frame control, frame;
        enum grid_status status, taken = grid_channel_take(channel, ordered, &control);
        while ((status = grid_frame_take(ordered, GRID_FRAME_MAX, &frame)) == GRID_OK)
            GRID_TRY(note(frame, GRID_LANE_ORDERED, seen));
        if (status != GRID_ERR_PENDING || taken != GRID_OK)
            return status != GRID_ERR_PENDING ? status : taken;
        GRID_TRY(note(control, GRID_LANE_CONTROL, seen));
    }
}

/* Returns whether the connection would stay open. */
static bool receive(struct grid_bytes input, size_t piece_size, struct grid_buffer *seen)
{
    struct grid_channel channel;
    struct grid_buffer ordered = {0};
    enum grid_status status = GRID_ERR_PENDING;
    fuzz_must(grid_channel_init(&channel, -1, NULL));
    for (struct grid_cursor rest = grid_cursor_over(input);
         rest.left > 0 && status == GRID_ERR_PENDING;) {
        grid_buffer_append(&channel.incoming,
                           grid_cursor_take(&rest, GRID_MIN(piece_size, rest.left)));
        status = take_all(&channel, &ordered, seen);
    }
    grid_channel_fini(&channel);
    grid_buffer_fini(&ordered);
    return status == GRID_ERR_PENDING;
}

/* How the network cuts the bytes makes no difference. */
static bool check_frames(struct grid_bytes input)
{
    struct grid_buffer at_once = {0}, in_pieces = {0};
    bool stays_open = receive(input, SIZE_MAX, &at_once);
    assert(receive(input, 1 + input.size % 7, &in_pieces) == stays_open);
    assert(grid_bytes_equal(grid_buffer_bytes(&at_once), grid_buffer_bytes(&in_pieces)));
    bool accepted = stays_open && at_once.end > 0;
    grid_buffer_fini(&at_once);
    grid_buffer_fini(&in_pieces);
    return accepted;
}

static void sow_frames(void)
{
    for (unsigned type = 0; type < GRID_TYPE_COUNT; type++) {
        const struct grid_packet_kind *kind = &grid_packet_kinds[type];
        struct grid_packet packet = {(enum grid_packet_type)type, {.sequence = 300}};
        struct grid_buffer frame = {0}, seed = {0};
        if (!kind->name)
            continue;
        grid_packet_encode(&frame, &packet);
        if (kind->lane == GRID_LANE_ORDERED)
            grid_frame_append(&seed, GRID_SLICE, grid_buffer_bytes(&frame));
        else
            grid_buffer_append(&seed, grid_buffer_bytes(&frame));
        fuzz_seed_buffer(&seed);
        grid_buffer_fini(&frame);
    }
}

FUZZ_PART('f', check_frames, sow_frames)
