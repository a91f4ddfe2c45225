#include "fake_node.h"

#include "check.h"

#include <assert.h>
#include <fcntl.h>
#include <grid/admin.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "wire/address.h"
#include "wire/channel.h"
#include "wire/retry.h"

struct fake_node_counts seen;

static struct node {
    const char *folder;
    int listener;
    pthread_t thread;
    bool has_faulted, must_close;
    struct grid_channel channel;
    uint64_t session, last_sequence, last_token;
    struct grid_buffer lane; /* all the ordered bytes of this session, for a resume */
    size_t written;
    struct fake_plan plan;
    unsigned level;
    bool is_leaving;
} node;

/* The node's thread has it while it serves a connection. */
static pthread_mutex_t plan_lock = PTHREAD_MUTEX_INITIALIZER;

void fake_node_plan(struct fake_plan plan)
{
    pthread_mutex_lock(&plan_lock);
    node.plan = plan;
    node.level = GRID_LEVEL;
    for (size_t i = 0; i < FAKE_ITEM_MAX; i++)
        seen.item_runs[i] = 0;
    pthread_mutex_unlock(&plan_lock);
}

static void reply(const struct grid_packet *request, enum grid_status status,
                  struct grid_bytes body)
{
    grid_packet_encode(
        &node.lane,
        &(struct grid_packet){GRID_REPLY, .reply = {request->envelope.sequence, status, body}});
}

static void reply_fields(const struct grid_packet *request, const char *layout, const void *fields)
{
    uint8_t body[256];
    reply(request, GRID_OK,
          grid_bytes_of(body, (size_t)(grid_codec_put(body, layout, fields) - body)));
}

static bool faults(const struct grid_packet *call, const char *task)
{
    return !node.has_faulted && (node.has_faulted = grid_bytes_are(call->call.task, task));
}

static void serve_call(const struct grid_packet *call)
{
    seen.resent_calls += call->envelope.resent > 0;
    if (faults(call, "leave")) {
        grid_packet_encode(&node.lane, &(struct grid_packet){GRID_LEAVING});
        reply(call, GRID_ERR_NODE_LEAVING, GRID_NO_BYTES);
        return;
    }
    if (faults(call, "restart")) {
        node.session = 0;
        node.must_close = true;
    }
    node.must_close |= faults(call, "drop");
    reply(call, GRID_OK, call->call.input);
}

static uint32_t number_of(struct grid_bytes input)
{
    uint32_t number;
    assert(input.data && input.size >= sizeof number);
    memcpy(&number, input.data, sizeof number);
    return number % FAKE_ITEM_MAX;
}

/* Returns its status, and makes *body its outcome. */
static enum grid_status run_item(const struct grid_packet *request, struct grid_bytes *body)
{
    uint32_t number = number_of(*body);
    seen.item_runs[number] += !request->envelope.resent;
    seen.resent_calls += request->envelope.resent > 0;
    *body = fake_item_fails(number) ? grid_bytes_text("it fails") : *body;
    return fake_item_fails(number) ? GRID_ERR_TASK : GRID_OK;
}

static void serve_item(const struct grid_packet *call)
{
    struct grid_bytes body = call->call.input;
    enum grid_status status = node.is_leaving ? GRID_ERR_NODE_LEAVING : run_item(call, &body);
    reply(call, status, body);
}

/* Answers the item at `place` and some that follow it, and returns how many. An input with no
 * data has been answered. */
static size_t answer_some(const struct grid_packet *chunk, struct grid_bytes *inputs, size_t place)
{
    static uint8_t list[1 << 20];
    uint8_t *end = list;
    size_t count = 0, most = rand_r(&node.plan.seed) % 150;
    for (; count < most && inputs[place + count].data &&
           !fake_item_fails(number_of(inputs[place + count]));
         inputs[place + count++].data = NULL) {
        run_item(chunk, &inputs[place + count]);
        end = grid_codec_put(end, "b", &inputs[place + count]);
    }
    struct grid_packet answer = {GRID_RESULTS,
                                 .results = {chunk->envelope.sequence, place, {list, end - list}}};
    if (count == 0) {
        enum grid_status status = run_item(chunk, &inputs[place]);
        answer = (struct grid_packet){
            GRID_OUTCOME, .outcome = {chunk->envelope.sequence, place, status, inputs[place]}};
        inputs[place].data = NULL;
    }
    grid_packet_encode(&node.lane, &answer);
    return GRID_MAX(count, 1);
}

static void write_lane(void)
{
    size_t taken;
    grid_channel_write(&node.channel, grid_bytes_from(grid_buffer_bytes(&node.lane), node.written),
                       &taken);
    node.written += taken;
}

/* Returns whether the rest of the chunk is to be answered all the same. */
static bool cause_fault(void)
{
    enum fake_fault fault = node.plan.fault;
    node.plan.fault = FAKE_NO_FAULT;
    node.level = fault == FAKE_DROP ? node.level : node.plan.next_level;
    node.session = fault == FAKE_RESTART ? 0 : node.session;
    node.must_close = fault != FAKE_LEAVE;
    if ((node.is_leaving = fault == FAKE_LEAVE))
        grid_packet_encode(&node.lane, &(struct grid_packet){GRID_LEAVING});
    write_lane();
    return fault == FAKE_DROP;
}

static void serve_chunk(const struct grid_packet *chunk)
{
    static struct grid_bytes inputs[GRID_CHUNK_MAX + 1];
    struct grid_cursor list = grid_cursor_over(chunk->chunk.inputs);
    const uint8_t *skipped = chunk->chunk.skipped.data;
    size_t count = 0, left = 0, last_number = 0;
    for (; grid_codec_next(&list, "b", &inputs[count]); count++) {
        last_number = number_of(inputs[count]);
        bool is_skipped = chunk->chunk.skipped.size > 0 && skipped[count / 8] >> count % 8 & 1;
        inputs[count].data = is_skipped ? NULL : inputs[count].data;
        left += !is_skipped;
    }
    inputs[count].data = NULL;
    assert(count > 0 && (node.level >= GRID_CHUNK_LEVEL || node.is_leaving));
    size_t fault_left = node.plan.fault && last_number >= node.plan.item ? left / 2 + 1 : 0;
    while (left > 0 && !node.is_leaving) {
        size_t place = rand_r(&node.plan.seed) % count;
        left -= inputs[place].data ? answer_some(chunk, inputs, place) : 0;
        if (left < fault_left && node.plan.fault && !cause_fault())
            break;
    }
    reply(chunk, node.is_leaving ? GRID_ERR_NODE_LEAVING : GRID_OK, GRID_NO_BYTES);
}

static void tell_level(const struct grid_packet *request)
{
    uint8_t report[] = "\xa1\x65level?";
    report[sizeof report - 2] = (uint8_t)node.level;
    reply(request, GRID_OK, grid_bytes_of(report, sizeof report - 1));
}

static void serve(const struct grid_packet *packet)
{
    seen.packets[packet->type]++;
    if (grid_packet_kinds[packet->type].right)
        node.last_sequence = packet->envelope.sequence;
    switch (packet->type) {
    case GRID_CALL:
        packet->call.map &&node.level ? serve_item(packet) : serve_call(packet);
        break;
    case GRID_CHUNK:
        serve_chunk(packet);
        break;
    case GRID_STATUS:
        tell_level(packet);
        break;
    case GRID_DESCRIBE:
        reply_fields(packet, GRID_LAYOUT(GRID_DESCRIPTION),
                     &(struct grid_description){packet->describe.task, .slots = 1});
        break;
    case GRID_QUEUE_TAKE:
        reply_fields(
            packet, GRID_LAYOUT(GRID_DELIVERY),
            &(struct grid_delivery){1, ++node.last_token, .body = grid_bytes_text("work")});
        break;
    case GRID_JOB_SUBMIT:
        reply_fields(packet, GRID_LAYOUT(GRID_ACCEPTED), &(struct grid_accepted){1});
        break;
    case GRID_RECLAIM:
        seen.reclaimed_tokens = (unsigned)packet->reclaim.tokens.size; /* each is one byte */
        break;
    default:
        if (grid_packet_kinds[packet->type].right && packet->type != GRID_MAP)
            reply(packet, GRID_OK, GRID_NO_BYTES);
    }
}

static void welcome(const struct grid_packet *hello)
{
    if (hello->hello.session == 0 || hello->hello.session != node.session) {
        node.session = ++seen.sessions;
        node.last_sequence = 0;
        node.is_leaving = false;
        grid_buffer_clear(&node.lane);
    }
    node.written = hello->hello.session == node.session ? hello->hello.received : 0;
    grid_channel_send(
        &node.channel,
        &(struct grid_packet){GRID_WELCOME, .welcome = {node.session, node.last_sequence}});
}

static void take_frames(struct grid_buffer *inbox)
{
    struct grid_frame frame;
    struct grid_packet packet;
    while (grid_channel_take(&node.channel, inbox, &frame) == GRID_OK)
        if (grid_packet_decode(frame, GRID_LANE_CONTROL, &packet) == GRID_OK &&
            packet.type == GRID_HELLO)
            welcome(&packet);
    while (!node.must_close && grid_frame_take(inbox, GRID_FRAME_MAX, &frame) == GRID_OK) {
        enum grid_status status = grid_packet_decode(frame, GRID_LANE_ORDERED, &packet);
        assert(status == GRID_OK); /* cmocka's own would jump out of this thread */
        serve(&packet);
    }
}

static void serve_connection(int fd)
{
    struct grid_buffer inbox = {0};
    grid_channel_init(&node.channel, fd, NULL);
    node.must_close = false;
    node.written = node.lane.end; /* nothing goes before the welcome */
    for (;;) {
        poll(&(struct pollfd){fd, grid_channel_blocked(&node.channel) ? POLLIN | POLLOUT : POLLIN},
             1, -1);
        enum grid_status status = grid_channel_read(&node.channel);
        take_frames(&inbox);
        if (status != GRID_OK || node.must_close)
            break;
        write_lane();
    }
    grid_channel_fini(&node.channel);
    grid_buffer_fini(&inbox);
}

static void *run(void *unused)
{
    for (int fd; (fd = accept(node.listener, NULL, NULL)) >= 0;) {
        pthread_mutex_lock(&plan_lock);
        serve_connection(fd);
        pthread_mutex_unlock(&plan_lock);
    }
    return unused;
}

int fake_node_start(void **state)
{
    (void)state;
    memset(&seen, 0, sizeof seen);
    node = (struct node){make_test_folder(), socket(AF_UNIX, SOCK_STREAM, 0)};
    int folder_fd = open(node.folder, O_PATH);
    struct sockaddr_un address = grid_address_local(folder_fd);
    assert_int_equal(bind(node.listener, (struct sockaddr *)&address, sizeof address), 0);
    close(folder_fd);
    assert_int_equal(listen(node.listener, 64), 0);
    return pthread_create(&node.thread, NULL, run, NULL);
}

int fake_node_stop(void **state)
{
    (void)state;
    shutdown(node.listener, SHUT_RDWR);
    pthread_join(node.thread, NULL);
    close(node.listener);
    grid_buffer_fini(&node.lane);
    return grid_folder_remove(node.folder) != GRID_OK;
}

enum grid_status fake_node_connect(struct grid_client **client)
{
    return grid_connect_local(node.folder, client);
}
