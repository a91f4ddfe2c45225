/* Any packets, from clients and nodes of any role, to a live node that has the demo module. The
 * node is kept from one input to the next, and after each it must still serve. */
#include "node.h"

#include <grid/admin.h>

#include "base/file.h"
#include "fuzz.h"
#include "live_node.h"
#include "module/secret_key.h"
#include "visitor.h"

#define TEXT grid_bytes_text

enum { PACKETS_MAX = VISITOR_REQUESTS_MAX / 2 };

static struct grid_buffer demo_signature;

struct grid_bytes node_demo(void)
{
    static struct grid_buffer file;
    if (file.end == 0)
        fuzz_must(grid_file_read(DEMO_PATH, SIZE_MAX, &file));
    return grid_buffer_bytes(&file);
}

static void upload_demo(struct visitor *visitor, uint64_t id, uint64_t mode)
{
    visitor_send(visitor, (struct grid_packet){
                              GRID_UPLOAD, .upload = {id, mode, node_demo().size, 0, node_demo()}});
}

/* Signs with a new key, which no input can have revoked. */
static void push_demo(struct visitor *admin)
{
    struct grid_secret_key *key;
    struct grid_buffer public_text = {0};
    fuzz_must(grid_secret_key_generate(&key));
    struct grid_public_key public_key = grid_secret_key_public(key);
    grid_public_key_write(&public_key, &public_text);
    grid_buffer_clear(&demo_signature);
    grid_secret_key_sign(key, node_demo(), "demo", &demo_signature);
    fuzz_must(VISITOR_ASK(admin, GRID_TRUST_ADD, .trust_add = {grid_buffer_bytes(&public_text)}));
    VISITOR_ASK(admin, GRID_MODULE_REMOVE, .module_remove = {TEXT("demo")});
    upload_demo(admin, 1, GRID_PUSH_ACTIVATE);
    fuzz_must(VISITOR_ASK(admin, GRID_PUSH,
                          .push = {1, .signature = grid_buffer_bytes(&demo_signature)}));
    grid_buffer_fini(&public_text);
    grid_secret_key_free(key);
}

/* It first undoes what an admin may rightly have done. */
static void expect_serving(void)
{
    static struct visitor admin;
    visitor_open(&admin, GRID_ROLE_ADMIN);
    fuzz_must(VISITOR_ASK(&admin, GRID_NODE_CONTROL, .node_control = {GRID_ORDER_RESUME}));
    if (VISITOR_ASK(&admin, GRID_DESCRIBE, .describe = {TEXT("demo.echo")}) != GRID_OK)
        push_demo(&admin);
    fuzz_must(VISITOR_ASK(&admin, GRID_QUEUE_LIST));
    visitor_close(&admin);
}

struct play {
    struct visitor visitors[VISITOR_KIND_COUNT];
    bool is_present[VISITOR_KIND_COUNT], has_pushed;
    unsigned sender;
};

/* A pack numbers its own requests, and the target `greeting` has those. */
static bool is_left_out(const struct grid_packet *packet)
{
    return (packet->type == GRID_NODE_CONTROL && packet->node_control.order == GRID_ORDER_STOP) ||
           packet->type == GRID_PACK || packet->type == GRID_PUT_PACK;
}

static void send_packet(struct play *play, struct grid_packet packet)
{
    struct visitor *visitor = &play->visitors[play->sender];
    if (!play->is_present[play->sender])
        visitor_open(visitor, play->sender);
    play->is_present[play->sender] = true;
    /* No input can hold a signed module, so one push that has no signature is given the demo. */
    if (packet.type == GRID_PUSH && packet.push.signature.size == 0 && !play->has_pushed) {
        upload_demo(visitor, packet.push.upload, packet.push.mode);
        packet.push.signature = grid_buffer_bytes(&demo_signature);
        play->has_pushed = true;
    }
    if (packet.type == GRID_CACHE_FORWARD && packet.cache_forward.view == 0)
        live_node_view(&packet.cache_forward.epoch, &packet.cache_forward.view);
    visitor_send(visitor, packet);
}

static void settle_sender(struct play *play)
{
    if (play->is_present[play->sender])
        visitor_settle(&play->visitors[play->sender]);
}

static bool play_frame(struct play *play, struct grid_frame frame)
{
    struct grid_packet packet;
    struct grid_cursor cursor = grid_cursor_over(frame.body);
    if (frame.type == CUE_SENDER) {
        settle_sender(play);
        play->sender = (unsigned)grid_cursor_fixed(&cursor, 1) % VISITOR_KIND_COUNT;
        return true;
    }
    if (grid_packet_decode(frame, grid_packet_kinds[frame.type].lane, &packet) != GRID_OK)
        return false;
    if (!is_left_out(&packet))
        send_packet(play, packet);
    return true;
}

static bool check_node(struct grid_bytes input)
{
    static struct play play;
    struct grid_buffer frames = {0};
    struct grid_frame frame;
    bool accepted = true;
    if (demo_signature.end == 0)
        expect_serving();
    play = (struct play){.sender = GRID_ROLE_ADMIN};
    grid_buffer_append(&frames, input);
    for (int i = 0; i < PACKETS_MAX && grid_frame_take(&frames, input.size, &frame) == GRID_OK; i++)
        accepted &= play_frame(&play, frame);
    settle_sender(&play);
    for (size_t i = 0; i < VISITOR_KIND_COUNT; i++)
        if (play.is_present[i])
            visitor_close(&play.visitors[i]);
    accepted &= grid_buffer_size(&frames) == 0;
    grid_buffer_fini(&frames);
    expect_serving();
    return accepted;
}

FUZZ_PART('n', check_node, sow_node)
