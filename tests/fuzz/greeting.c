/* A connection's first bytes, and packs of gets, sent to a live node. */
#include "fuzz.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "live_node.h"
#include "wire/channel.h"

/* Ends the input at a slice that follows its first frame. A request could stop the node. */
static struct grid_bytes without_requests(struct grid_bytes input)
{
    struct grid_cursor cursor = grid_cursor_over(input);
    while (!cursor.failed) {
        size_t start = input.size - cursor.left, size = grid_cursor_fixed(&cursor, 4);
        if (grid_cursor_fixed(&cursor, 1) == GRID_SLICE && start > 0 && !cursor.failed)
            return grid_bytes_of(input.data, start);
        grid_cursor_take(&cursor, size);
    }
    return input;
}

static void converse(struct grid_bytes input, struct grid_buffer *heard)
{
    int fd = live_node_dial();
    send(fd, input.data, input.size, MSG_NOSIGNAL);
    shutdown(fd, SHUT_WR);
    grid_fd_read(fd, "the socket", SIZE_MAX, heard);
    close(fd);
}

static bool starts_with_greeting(struct grid_bytes input)
{
    struct grid_buffer bytes = {0};
    struct grid_frame frame;
    struct grid_packet packet;
    grid_buffer_append(&bytes, input);
    bool greets = grid_frame_take(&bytes, GRID_FRAME_MAX, &frame) == GRID_OK &&
                  grid_packet_decode(frame, GRID_LANE_CONTROL, &packet) == GRID_OK &&
                  packet.type == GRID_HELLO && packet.hello.version == GRID_PROTOCOL_VERSION &&
                  packet.hello.client_id.size == GRID_CLIENT_ID_SIZE;
    grid_buffer_fini(&bytes);
    return greets;
}

/* Only a sound greeting is welcomed, and a stranger is told nothing but why it is refused. */
static bool check_greeting(struct grid_bytes input)
{
    struct grid_buffer heard = {0};
    struct grid_frame frame;
    struct grid_packet packet = {0};
    bool is_welcome = false;
    converse(without_requests(input), &heard);
    while (grid_frame_take(&heard, GRID_FRAME_MAX, &frame) == GRID_OK) {
        assert(packet.type != GRID_GOODBYE);
        fuzz_must(grid_packet_decode(frame, GRID_LANE_CONTROL, &packet));
        is_welcome |= packet.type == GRID_WELCOME;
        assert(is_welcome ? starts_with_greeting(input) : packet.type == GRID_GOODBYE);
    }
    assert(grid_buffer_size(&heard) == 0);
    grid_buffer_fini(&heard);
    return is_welcome;
}

/* The last packet is a stray, which has the node write what it has to say and hang up. */
static void sow_greeting(void)
{
    struct grid_buffer seed = {0};
    const struct grid_packet packets[] = {
        {GRID_HELLO, .hello = {GRID_PROTOCOL_VERSION, grid_bytes_text("sixteen bytes id")}},
        {GRID_PING},
        {GRID_CONFIRM},
        {GRID_WELCOME}};
    for (size_t i = 0; i < GRID_COUNT(packets); i++)
        grid_packet_encode(&seed, &packets[i]);
    fuzz_seed_buffer(&seed);
}

static void write_pack(struct grid_channel *channel, struct grid_bytes fields)
{
    struct grid_buffer frames = {0};
    size_t taken;
    grid_channel_send(
        channel, &(struct grid_packet){GRID_HELLO, .hello = {GRID_PROTOCOL_VERSION,
                                                             grid_bytes_text("sixteen bytes id")}});
    grid_frame_append(&frames, GRID_PACK, fields);
    grid_packet_encode(&frames, &(struct grid_packet){GRID_NOTHING, {UINT64_MAX}});
    grid_channel_write(channel, grid_buffer_bytes(&frames), &taken);
    assert(taken == frames.end && !grid_channel_blocked(channel));
    grid_buffer_fini(&frames);
}

/* Returns the sequence number after those that the packet answers. */
static uint64_t expect_answer(const struct grid_packet *packet, uint64_t next)
{
    if (packet->type == GRID_REPLY) {
        assert(packet->reply.sequence == next);
        return next + 1;
    }
    assert(packet->type == GRID_FOUND && packet->found.sequence == next);
    struct grid_cursor list = grid_cursor_over(packet->found.lookups);
    for (struct grid_lookup lookup; grid_codec_next(&list, GRID_LAYOUT(GRID_LOOKUP), &lookup);)
        next++;
    assert(grid_cursor_done(&list));
    return next;
}

/* Returns whether the request behind the pack is answered. */
static bool read_answers(struct grid_channel *channel, uint64_t *next)
{
    struct grid_buffer inbox = {0};
    struct grid_frame frame;
    struct grid_packet packet;
    bool is_over = false;
    for (char byte; !is_over && recv(channel->fd, &byte, 1, MSG_PEEK) > 0;) {
        grid_channel_read(channel);
        while (grid_channel_take(channel, &inbox, &frame) == GRID_OK)
            continue;
        while (!is_over && grid_frame_take(&inbox, GRID_FRAME_MAX, &frame) == GRID_OK) {
            fuzz_must(grid_packet_decode(frame, GRID_LANE_ORDERED, &packet));
            is_over = packet.type == GRID_REPLY && packet.reply.sequence == UINT64_MAX;
            *next = is_over ? *next : expect_answer(&packet, *next);
        }
    }
    grid_buffer_fini(&inbox);
    return is_over;
}

/* Unless the node hangs up, each key gets one answer, in order. */
static bool check_pack(struct grid_bytes input)
{
    struct grid_channel channel;
    struct grid_packet pack = {0};
    input.size = GRID_MIN(input.size, 16 << 10); /* so that the socket takes it at once */
    enum grid_status decoded =
        grid_packet_decode((struct grid_frame){GRID_PACK, input}, GRID_LANE_ORDERED, &pack);
    uint64_t next = pack.pack.sequence, end = next;
    struct grid_cursor keys = grid_cursor_over(pack.pack.items);
    for (struct grid_bytes key; grid_codec_next(&keys, "b", &key);)
        end++;
    fuzz_must(grid_channel_init(&channel, live_node_dial(), NULL));
    write_pack(&channel, input);
    bool is_served = read_answers(&channel, &next);
    assert(!is_served || (decoded == GRID_OK && next == end));
    grid_channel_fini(&channel);
    return is_served;
}

/* The empty key fails by itself. */
static void sow_pack(void)
{
    static const char keys[] = "\1a\1b\0\1c";
    struct grid_buffer seed = {0};
    grid_fields_append(
        &seed, &(struct grid_packet){
                   GRID_PACK, .pack = {1, 0, grid_bytes_text("c"), {keys, sizeof keys - 1}}});
    fuzz_seed_buffer(&seed);
}

FUZZ_PART('g', check_greeting, sow_greeting)
FUZZ_PART('p', check_pack, sow_pack)
