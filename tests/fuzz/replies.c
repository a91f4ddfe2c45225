/* What libgrid makes of a node's words. An input is the number of a request and a list of sayings,
 * with which a node answers the client at a Unix socket. */
#include "fuzz.h"

#include <grid/admin.h>
#include <grid/binding.h>
#include <grid/bulletin.h>
#include <grid/cache.h>
#include <grid/job.h>
#include <grid/space.h>

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "wire/address.h"
#include "wire/cbor.h"
#include "wire/channel.h"

enum { BATCH_COUNT = 2 };

/* With no type it is the next reply's body. Otherwise it is a frame, sent before that reply. */
struct saying {
    uint64_t type;
    struct grid_bytes body;
};

struct node {
    int listening_fd;
    struct grid_channel channel;
    struct grid_cursor sayings;
    struct grid_bytes status; /* its report, which gives its level */
};

static atomic_bool has_said_all;

static void send_frame(struct node *node, uint8_t type, struct grid_bytes body)
{
    struct grid_buffer frame = {0}, slice = {0};
    grid_frame_append(&frame, type, body);
    grid_frame_append(&slice, GRID_SLICE, grid_buffer_bytes(&frame));
    struct grid_bytes bytes =
        grid_buffer_bytes(grid_packet_kinds[type].lane == GRID_LANE_ORDERED ? &slice : &frame);
    send(node->channel.fd, bytes.data, bytes.size, MSG_NOSIGNAL);
    grid_buffer_fini(&frame);
    grid_buffer_fini(&slice);
}

static void send_packet(struct node *node, struct grid_packet packet)
{
    struct grid_buffer body = {0};
    grid_codec_append(&body, grid_packet_kinds[packet.type].layout, &packet.fields);
    send_frame(node, (uint8_t)packet.type, grid_buffer_bytes(&body));
    grid_buffer_fini(&body);
}

/* It never sends addresses, which the client might dial. */
static void answer(struct node *node, uint64_t sequence)
{
    struct grid_packet reply = {GRID_REPLY, .reply = {sequence, GRID_ERR_INVALID}};
    struct saying saying = {0};
    while (reply.reply.status != GRID_OK && grid_codec_next(&node->sayings, "nb", &saying)) {
        uint8_t type = (uint8_t)saying.type;
        if (type == 0) {
            reply.reply.status = GRID_OK;
            reply.reply.body = saying.body;
        } else if (type != GRID_ADDRESSES) {
            send_frame(node, type, saying.body);
        }
    }
    has_said_all = reply.reply.status != GRID_OK;
    send_packet(node, reply);
}

/* Whatever the client has been told, all that it sends is well formed. */
static void converse(struct node *node, uint64_t session)
{
    struct grid_buffer inbox = {0};
    struct grid_frame frame;
    struct grid_packet packet;
    for (char byte; recv(node->channel.fd, &byte, 1, MSG_PEEK) > 0;) {
        grid_channel_read(&node->channel);
        while (grid_channel_take(&node->channel, &inbox, &frame) == GRID_OK) {
            fuzz_must(grid_packet_decode(frame, GRID_LANE_CONTROL, &packet));
            if (packet.type == GRID_HELLO)
                send_packet(node, (struct grid_packet){GRID_WELCOME, .welcome = {session}});
        }
        while (grid_frame_take(&inbox, GRID_FRAME_MAX, &frame) == GRID_OK) {
            fuzz_must(grid_packet_decode(frame, GRID_LANE_ORDERED, &packet));
            if (packet.type == GRID_NOTHING || packet.type == GRID_STATUS) /* as it connects */
                send_packet(node,
                            (struct grid_packet){GRID_REPLY, .reply = {packet.envelope.sequence,
                                                                       GRID_OK, node->status}});
            else if (grid_packet_kinds[packet.type].right && packet.type != GRID_MAP)
                answer(node, packet.envelope.sequence);
        }
    }
    grid_buffer_fini(&inbox);
}

static void *serve(void *context)
{
    struct node *node = context;
    uint64_t session = 0;
    for (int fd; (fd = accept(node->listening_fd, NULL, NULL)) >= 0;) {
        fuzz_must(grid_channel_init(&node->channel, fd, NULL));
        converse(node, ++session);
        grid_channel_fini(&node->channel);
    }
    return NULL;
}

static int listen_in_folder(void)
{
    static struct sockaddr_un address;
    if (!address.sun_family)
        address = grid_address_local(open(fuzz_folder(), O_PATH));
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    unlink(address.sun_path);
    assert(bind(fd, (const struct sockaddr *)&address, sizeof address) == 0 && listen(fd, 4) == 0);
    return fd;
}

/* Reads every byte that the library hands over. */
static void touch(struct grid_bytes bytes)
{
    struct grid_buffer copy = {0};
    grid_buffer_append(&copy, bytes);
    grid_buffer_fini(&copy);
}

static void on_output(void *context, struct grid_bytes text)
{
    (void)context;
    touch(text);
}

static enum grid_status call(struct grid_client *client)
{
    struct grid_reply *reply;
    union grid_scalar result;
    GRID_TRY(grid_call(client, "m.t", grid_bytes_text("\x80"),
                       &(struct grid_call_options){.on_output = on_output}, &reply));
    enum grid_status status = grid_reply_scalar(reply, GRID_STR, &result);
    if (status == GRID_OK)
        assert(strlen(result.str) < grid_reply_bytes(reply).size);
    grid_reply_free(reply);
    return status;
}

static enum grid_status describe(struct grid_client *client)
{
    struct grid_task_info info;
    GRID_TRY(grid_describe(client, "m.t", &info));
    assert(memchr(info.pinned_name, 0, sizeof info.pinned_name));
    assert(memchr(info.signature, 0, sizeof info.signature));
    return GRID_OK;
}

static enum grid_status put(struct grid_client *client)
{
    struct grid_message messages[BATCH_COUNT] = {0};
    return grid_queue_put_batch(client, "q", messages, BATCH_COUNT);
}

static enum grid_status take(struct grid_client *client)
{
    struct grid_message *messages[BATCH_COUNT];
    size_t count;
    GRID_TRY(grid_queue_take_batch(client, "q", NULL, messages, BATCH_COUNT, &count));
    assert(count <= BATCH_COUNT);
    for (size_t i = 0; i < count; i++) {
        touch(messages[i]->body);
        touch(grid_bytes_text(messages[i]->reply_to));
        touch(grid_bytes_text(messages[i]->reason));
        grid_message_free(messages[i]);
    }
    return GRID_OK;
}

static enum grid_status find(struct grid_client *client)
{
    struct grid_tuple *tuples[BATCH_COUNT];
    size_t count;
    GRID_TRY(grid_space_take_batch(client, "s", grid_null(), NULL, tuples, BATCH_COUNT, &count));
    assert(count <= BATCH_COUNT);
    for (size_t i = 0; i < count; i++)
        grid_tuple_free(tuples[i]);
    return GRID_OK;
}

static enum grid_status get(struct grid_client *client)
{
    const struct grid_entry *entry;
    GRID_TRY(grid_cache_get(client, "c", grid_bytes_text("key"), NULL, &entry));
    touch(entry->value);
    grid_entry_free(entry);
    return GRID_OK;
}

static enum grid_status on_result(void *context, const struct grid_job_result *result)
{
    (void)context;
    touch(result->output);
    touch(grid_bytes_text(result->label));
    touch(grid_bytes_text(result->reason));
    return GRID_OK;
}

static enum grid_status collect(struct grid_client *client)
{
    return grid_job_collect(client, 1, 0, &(struct grid_collector){on_result, on_output});
}

static enum grid_status listen_once(struct grid_client *client)
{
    struct grid_listener *listener;
    const struct grid_event *event;
    GRID_TRY(grid_bulletin_listen(client, "b", NULL, &listener));
    enum grid_status status = GRID_ERR_EMPTY;
    for (bool is_last = false; status == GRID_ERR_EMPTY && !is_last;) {
        is_last = has_said_all;
        status = grid_listener_next(listener, !is_last, &event);
    }
    if (status == GRID_OK)
        touch(event->body);
    grid_listener_cancel(listener);
    return status;
}

/* Each item has one outcome, whatever is said of it. */
static enum grid_status map_items(struct grid_client *client)
{
    struct grid_map *map;
    size_t count = 0;
    unsigned taken = 0;
    GRID_TRY(
        grid_map_open(client, "m.t", &(struct grid_call_options){.on_output = on_output}, &map));
    enum grid_status status = grid_map_put_many(map, "abcd", (size_t[]){1, 1, 1, 1}, 4, &count);
    for (size_t i = 0; i < count; i++) {
        struct grid_reply *reply;
        uint64_t index = count;
        enum grid_status outcome = grid_map_next_unordered(map, GRID_FOREVER, &index, &reply);
        assert(index < count && !(taken >> index & 1));
        taken |= 1U << index;
        touch(reply ? grid_reply_bytes(reply) : GRID_NO_BYTES);
        grid_reply_free(reply);
        status = status == GRID_OK ? outcome : status;
    }
    grid_map_close(map);
    return status;
}

enum request { CALL, DESCRIBE, PUT, TAKE, FIND, GET, GET_PACKED, COLLECT, LISTEN, MAP };

static enum grid_status (*const requests[])(struct grid_client *) = {
    [CALL] = call,          [DESCRIBE] = describe, [PUT] = put,        [TAKE] = take,
    [FIND] = find,          [GET] = get,           [GET_PACKED] = get, [COLLECT] = collect,
    [LISTEN] = listen_once, [MAP] = map_items};

static bool check_replies(struct grid_bytes input)
{
    struct node node = {listen_in_folder(), .sayings = grid_cursor_over(input)};
    size_t request = grid_cursor_fixed(&node.sayings, 1) % GRID_COUNT(requests);
    struct grid_client *client;
    pthread_t thread;
    has_said_all = false;
    node.status = grid_bytes_text(request == MAP ? "\xa1\x65level\2" : "");
    assert(pthread_create(&thread, NULL, serve, &node) == 0);
    fuzz_must(grid_connect_local(fuzz_folder(), &client));
    enum grid_status status = requests[request](client);
    assert((unsigned)status < GRID_STATUS_COUNT);
    grid_disconnect(client);
    shutdown(node.listening_fd, SHUT_RD);
    pthread_join(thread, NULL);
    close(node.listening_fd);
    return status == GRID_OK;
}

/* Empties the body. */
static void say(struct grid_buffer *seed, uint64_t type, struct grid_buffer *body)
{
    grid_codec_append(seed, "nb", &(struct saying){type, grid_buffer_bytes(body)});
    grid_buffer_fini(body);
}

#define ADD(body, FIELDS, type, ...) \
    grid_codec_append(body, GRID_LAYOUT(FIELDS), &(struct type){__VA_ARGS__})

static void write_sayings(enum request request, struct grid_buffer *seed, struct grid_buffer *body)
{
    const struct grid_bytes text = grid_bytes_text("text"), tuple = grid_bytes_text("\x81\x01");
    switch (request) {
    case CALL:
        grid_codec_append(body, grid_packet_kinds[GRID_ITEM].layout,
                          &(struct grid_packet){.item = {3, 0, GRID_ITEM_OUTPUT, 3, text}}.fields);
        say(seed, GRID_ITEM, body);
        say(seed, GRID_PONG, body);
        grid_cbor_put_text(body, text);
        break;
    case DESCRIBE:
        ADD(body, GRID_DESCRIPTION, grid_description, grid_bytes_text("m@1.0.0.t"));
        break;
    case MAP:
        ADD(body, GRID_DESCRIPTION, grid_description, grid_bytes_text("m@1.0.0.t"), .slots = 1);
        say(seed, 0, body);
        grid_fields_append(
            body, &(struct grid_packet){GRID_ITEM, .item = {4, 0, GRID_ITEM_OUTPUT, 4, text}});
        say(seed, GRID_ITEM, body);
        grid_fields_append(
            body,
            &(struct grid_packet){GRID_RESULTS, .results = {5, 1, grid_bytes_text("\1b\1c\1d")}});
        say(seed, GRID_RESULTS, body);
        grid_fields_append(body,
                           &(struct grid_packet){GRID_OUTCOME, .outcome = {5, 0, GRID_OK, text}});
        say(seed, GRID_OUTCOME, body);
        break;
    case PUT:
        ADD(body, GRID_ACCEPTED, grid_accepted, 1);
        ADD(body, GRID_ACCEPTED, grid_accepted, 2, true);
        break;
    case TAKE:
    case FIND:
        ADD(body, GRID_DELIVERY, grid_delivery, 1, 2, 1, .reply_to = text, .body = tuple);
        ADD(body, GRID_DELIVERY, grid_delivery, 2, 3, 1, .body = tuple);
        break;
    case GET:
        ADD(body, GRID_CACHED, grid_cached, 1, 2, text);
        break;
    case GET_PACKED: {
        struct grid_buffer lookups = {0};
        ADD(&lookups, GRID_LOOKUP, grid_lookup, true, {1, 2, text});
        ADD(&lookups, GRID_LOOKUP, grid_lookup, false);
        grid_fields_append(
            body, &(struct grid_packet){GRID_FOUND, .found = {3, grid_buffer_bytes(&lookups)}});
        grid_buffer_fini(&lookups);
        say(seed, GRID_FOUND, body);
        break;
    }
    case COLLECT:
        ADD(body, GRID_JOB_SUMMARY, grid_job_summary, GRID_JOB_DONE, .count = 1, .finished = 1,
            .log_count = 1);
        ADD(body, GRID_DELIVERY, grid_delivery, .body = text);
        ADD(body, GRID_DELIVERY, grid_delivery, .attempts = 1, .body = text);
        break;
    case LISTEN:
        ADD(body, GRID_PAGE, grid_page, 0);
        say(seed, 0, body);
        ADD(body, GRID_PAGE, grid_page, 0);
        ADD(body, GRID_FEED_EVENT, grid_feed_event, GRID_EVENT_BULLETIN, .channel = text,
            .body = text);
    }
    say(seed, 0, body);
}

static void sow_replies(void)
{
    for (enum request request = 0; request < GRID_COUNT(requests); request++) {
        struct grid_buffer seed = {0}, body = {0};
        grid_buffer_append(&seed, grid_bytes_of(&(uint8_t){(uint8_t)request}, 1));
        write_sayings(request, &seed, &body);
        fuzz_seed_buffer(&seed);
    }
}

FUZZ_PART('r', check_replies, sow_replies)
