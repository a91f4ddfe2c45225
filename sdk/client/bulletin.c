/* Sending bulletins, listening to them, and questions. */
#include <grid/bulletin.h>

#include <sodium.h>

#include "subscription.h"

#define ANSWERS_PREFIX "grid.answers."

/* Sends that wait together for the socket, and are to one channel, share a request: its list of
 * bodies comes last, and grows. The size before that list is padded, so that it need not move. */
enum { SHARED_SIZE_MAX = 64 << 10, PADDED_SIZE = 4 };

static enum grid_status measure(const struct grid_bytes *bodies, size_t count, size_t *size)
{
    *size = 0;
    for (size_t i = 0; i < count; i++) {
        GRID_TRY(grid_check_size("the bulletin", bodies[i].size, GRID_BULLETIN_MAX));
        *size += grid_varint_size(bodies[i].size) + bodies[i].size;
        GRID_TRY(grid_check_size("the batch", *size, GRID_BATCH_SIZE_MAX));
    }
    return GRID_OK;
}

/* Whether there is room on it for these, and if so how much it has. */
static bool can_share(const struct grid_future *carrier, const struct grid_packet *request,
                      size_t count, size_t size, size_t *had)
{
    struct grid_packet open;
    struct grid_cursor fields = grid_cursor_over(grid_buffer_bytes(&carrier->bytes));
    grid_codec_get(&fields, grid_packet_kinds[GRID_SEND].layout, &open.fields);
    *had = open.send.bodies.size;
    return *had + size <= SHARED_SIZE_MAX &&
           carrier->load_count + count <= GRID_BULLETIN_BATCH_MAX &&
           open.send.ordered == request->send.ordered &&
           grid_bytes_equal(open.send.channel, request->send.channel) &&
           grid_bytes_equal(open.send.reply_to, request->send.reply_to);
}

static void put_padded(uint8_t *to, size_t size)
{
    for (int i = 0; i < PADDED_SIZE; i++, size >>= 7)
        to[i] = (uint8_t)((size & 0x7f) | (i + 1 < PADDED_SIZE ? 0x80 : 0));
}

static enum grid_status start_carrier(struct grid_client *client, struct grid_packet *request,
                                      struct grid_future **carrier)
{
    static const char room[PADDED_SIZE - 1]; /* its own size takes one byte more */
    request->send.bodies = grid_bytes_of(room, sizeof room);
    GRID_TRY(grid_future_new(client, request, carrier));
    put_padded((*carrier)->bytes.memory + (*carrier)->bytes.end - PADDED_SIZE, 0);
    grid_future_queue_carrier(*carrier);
    return GRID_OK;
}

static enum grid_status board(struct grid_client *client, struct grid_packet *request,
                              const struct grid_bytes *bodies, size_t count,
                              struct grid_future **future)
{
    struct grid_future *carrier = grid_future_open_carrier(client);
    size_t size, had;
    uint8_t *room;
    GRID_TRY(measure(bodies, count, &size));
    if (!carrier || !can_share(carrier, request, count, size, &had)) {
        GRID_TRY(start_carrier(client, request, &carrier));
        had = 0;
    }
    GRID_TRY(grid_future_ride(carrier, size, &room, future));
    carrier->load_count += count;
    put_padded(room - had - PADDED_SIZE, had + size);
    for (size_t i = 0; i < count; i++)
        room = grid_codec_put(room, "b", &bodies[i]);
    grid_drive_send_soon(client);
    return GRID_OK;
}

enum grid_status grid_bulletin_send_start(struct grid_client *client, const char *channel,
                                          const struct grid_bytes *bodies, size_t count,
                                          const struct grid_send_options *options,
                                          struct grid_future **future)
{
    struct grid_packet request;
    request.type = GRID_SEND;
    request.send.ordered = options && options->ordered;
    request.send.channel = grid_bytes_text(channel);
    request.send.reply_to = grid_bytes_text(options ? options->reply_to : NULL);
    *future = NULL;
    GRID_TRY(grid_client_lock(client));
    enum grid_status status = board(client, &request, bodies, count, future);
    grid_client_unlock(client);
    return status;
}

enum grid_status grid_bulletin_send_batch(struct grid_client *client, const char *channel,
                                          const struct grid_bytes *bodies, size_t count,
                                          const struct grid_send_options *options)
{
    struct grid_future *future;
    GRID_TRY(grid_bulletin_send_start(client, channel, bodies, count, options, &future));
    return grid_future_collect(future, NULL);
}

enum grid_status grid_bulletin_send(struct grid_client *client, const char *channel,
                                    struct grid_bytes body, const struct grid_send_options *options)
{
    return grid_bulletin_send_batch(client, channel, &body, 1, options);
}

enum grid_status grid_bulletin_listen(struct grid_client *client, const char *pattern,
                                      const struct grid_listen_options *options,
                                      struct grid_listener **listener)
{
    return grid_listener_open(
        client,
        GRID_PACKET(GRID_LISTEN, .listen = {0, GRID_EVENT_BULLETIN, grid_bytes_text(pattern)}),
        options, listener);
}

enum grid_status grid_bulletin_ask(struct grid_client *client, const char *channel,
                                   struct grid_bytes body,
                                   const struct grid_listen_options *options,
                                   struct grid_listener **answers)
{
    uint8_t random[12];
    char reply_to[sizeof ANSWERS_PREFIX + 2 * sizeof random] = ANSWERS_PREFIX;
    randombytes_buf(random, sizeof random);
    sodium_bin2hex(reply_to + strlen(ANSWERS_PREFIX), 2 * sizeof random + 1, random, sizeof random);
    GRID_TRY(grid_bulletin_listen(client, reply_to, options, answers));
    enum grid_status status = grid_bulletin_send(client, channel, body,
                                                 &(struct grid_send_options){.reply_to = reply_to});
    if (status != GRID_OK) {
        struct grid_outcome failure;
        grid_outcome_keep(&failure, status);
        grid_listener_cancel(*answers);
        *answers = NULL;
        grid_outcome_raise(&failure);
    }
    return status;
}

enum grid_status grid_bulletin_answer(struct grid_client *client, const struct grid_event *question,
                                      struct grid_bytes body)
{
    return question->reply_to[0] ? grid_bulletin_send(client, question->reply_to, body, NULL)
                                 : GRID_OK;
}
