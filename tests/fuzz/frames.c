/* Any bytes as frames. Whatever decodes must survive being encoded and decoded again. It knows no
 * packet by name, so one that is added to the list is covered at once. */
#include "fuzz.h"

#include <assert.h>

#include "wire/packet.h"

static void check_round_trip(const struct grid_packet *packet, enum grid_lane lane)
{
    struct grid_buffer first = {0}, second = {0};
    struct grid_frame frame;
    struct grid_packet again;
    grid_packet_encode(&first, packet);
    struct grid_bytes encoded = grid_buffer_bytes(&first);
    assert(grid_frame_take(&first, SIZE_MAX, &frame) == GRID_OK);
    assert(grid_packet_decode(frame, lane, &again) == GRID_OK);
    grid_packet_encode(&second, &again);
    assert(grid_bytes_equal(encoded, grid_buffer_bytes(&second)));
    grid_buffer_fini(&first);
    grid_buffer_fini(&second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct grid_buffer input = {0};
    struct grid_frame frame;
    struct grid_packet packet;
    grid_buffer_append(&input, grid_bytes_of(data, size));
    while (grid_frame_take(&input, GRID_FRAME_MAX, &frame) == GRID_OK)
        for (enum grid_lane lane = GRID_LANE_CONTROL; lane <= GRID_LANE_ORDERED; lane++)
            if (grid_packet_decode(frame, lane, &packet) == GRID_OK)
                check_round_trip(&packet, lane);
    grid_buffer_fini(&input);
    return 0;
}
