/* The connection to a node: dialing, greeting, noticing its loss, and resuming the session. */
#include "internal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"

enum {
    DIAL_MS = 5000,
    QUICK_DIAL_MS = 2000, /* when there are others to try */
    PING_AFTER_MS = 1000,
    PONG_WITHIN_MS = 5000,
    RETRY_MAX_MS = 250,
    LOCAL_BUFFER_SIZE = 512 << 10
};

void grid_link_init(struct grid_link *link)
{
    grid_client_end_init(&link->end,
                         (struct grid_client_end_options){GRID_FRAME_MAX, PING_AFTER_MS,
                                                          PONG_WITHIN_MS, .resumes = true});
}

static void name_peer(const struct grid_link *link)
{
    struct grid_address address;
    const struct grid_endpoint *endpoint = &link->endpoints[link->endpoint];
    if (link->folder) {
        grid_note_context("the node in %s", link->folder);
    } else if (link->tls) {
        grid_address_of((const struct sockaddr *)&endpoint->address, endpoint->size, &address);
        grid_note_context("the node at %s", address.text);
    }
}

static void hang_up(struct grid_client *client)
{
    struct grid_link *link = &client->link;
    if (link->end.channel.fd >= 0) {
        grid_drive_forget_socket(client);
        shutdown(link->end.channel.fd, SHUT_RDWR); /* a child that is about to exec has a copy */
    }
    grid_forks_hold();
    grid_channel_fini(&link->end.channel);
    grid_forks_release();
    grid_client_end_reset(&link->end);
    grid_buffer_fini(&link->outbox);
    link->borrowed = GRID_NO_BYTES;
    link->connection_number++;
}

/* Each address gets one try. After the first connection, tries also go on for as long as a session
 * lasts. */
static bool worth_retrying(const struct grid_client *client, uint64_t now_ms)
{
    const struct grid_link *link = &client->link;
    if (client->is_in_task || !grid_link_wanted(client))
        return false;
    return link->end.session
               ? now_ms < link->give_up_ms ||
                     (link->endpoint_count > 1 && link->failure_count <= link->endpoint_count)
               : link->failure_count < link->endpoint_count;
}

static uint64_t dial_ms(const struct grid_link *link)
{
    return link->end.session && (link->endpoint_count > 1 || link->has_new_members) ? QUICK_DIAL_MS
                                                                                    : DIAL_MS;
}

static void fail(struct grid_client *client, enum grid_status status)
{
    struct grid_link *link = &client->link;
    uint64_t now_ms = grid_now_ms();
    name_peer(link);
    if (link->end.state == GRID_CLIENT_END_UP) {
        grid_requests_interrupt(client);
        link->give_up_ms = now_ms + GRID_LINGER_MS;
    } else if (link->endpoint_count > 0) {
        /* An address that it has learned may be another cluster's by now. */
        if (status == GRID_ERR_DENIED && link->endpoint >= link->given_count &&
            link->failure_count < link->endpoint_count)
            status = GRID_ERR_UNREACHABLE;
        grid_endpoints_add_learned(link);
        link->endpoint = (link->endpoint + 1) % GRID_MAX(link->endpoint_count, 1);
    }
    hang_up(client);

    uint64_t pause_ms = link->end.session ? 10ULL * link->failure_count : 0;
    link->failure_count++;
    link->due_ms = now_ms + GRID_MIN(pause_ms, RETRY_MAX_MS);
    if (status == GRID_ERR_UNREACHABLE && worth_retrying(client, now_ms))
        return;
    link->end.wants_new_session |= !grid_list_empty(&client->sent); /* or they might yet run */
    grid_requests_fail(client, status, grid_last_error());
    link->give_up_ms = 0;
    link->due_ms = grid_link_wanted(client) ? now_ms + RETRY_MAX_MS : 0;
    link->failure_count = 0;
}

static enum grid_status fail_to_connect(const struct grid_link *link)
{
    if (link->folder && (errno == ENOENT || errno == ECONNREFUSED))
        return grid_fail(GRID_ERR_UNREACHABLE, "not running: start it with grid up");
    grid_note_errno("cannot connect");
    return GRID_ERR_UNREACHABLE;
}

static int connect_local(int fd, const char *folder)
{
    int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder_fd < 0)
        return -1;
    struct sockaddr_un address = grid_address_local(folder_fd);
    int result = connect(fd, (const struct sockaddr *)&address, sizeof address);
    close(folder_fd);
    return result;
}

static enum grid_status open_socket(struct grid_link *link, int family)
{
    grid_forks_hold();
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    enum grid_status status =
        fd < 0 ? fail_to_connect(link) : grid_channel_init(&link->end.channel, fd, link->tls);
    grid_forks_release();
    return status;
}

static enum grid_status dial(struct grid_link *link, uint64_t now_ms)
{
    const struct grid_endpoint *endpoint = &link->endpoints[link->endpoint];
    assert(link->end.state == GRID_CLIENT_END_DOWN && link->end.channel.fd < 0);
    if (!link->folder && !link->tls)
        return grid_fail(GRID_ERR_UNREACHABLE, "the connection to the node is closed");
    if (link->give_up_ms == 0)
        link->give_up_ms = now_ms + GRID_LINGER_MS;

    grid_link_renew(link);
    GRID_TRY(open_socket(link, link->folder ? AF_UNIX : endpoint->address.ss_family));
    int fd = link->end.channel.fd;
    grid_channel_keep_buffers(&link->end.channel);
    link->connection_number++;
    link->end.state = GRID_CLIENT_END_DIALING;
    link->due_ms = now_ms + dial_ms(link);
    if (link->tls)
        grid_socket_tune(fd);
    else /* unlike TCP's it does not grow, and each time it fills costs two wake-ups */
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){LOCAL_BUFFER_SIZE}, sizeof(int));
    if ((link->folder
             ? connect_local(fd, link->folder)
             : connect(fd, (const struct sockaddr *)&endpoint->address, endpoint->size)) != 0)
        return errno == EINPROGRESS ? GRID_OK : fail_to_connect(link);
    grid_client_end_greet(&link->end);
    return GRID_OK;
}

static enum grid_status finish_dialing(struct grid_link *link)
{
    int error = 0;
    getsockopt(link->end.channel.fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    errno = error;
    if (error)
        return fail_to_connect(link);
    grid_client_end_greet(&link->end);
    return GRID_OK;
}

void grid_link_adopt(struct grid_client *client, int fd)
{
    grid_channel_init(&client->link.end.channel, fd, NULL);
    client->link.end.channel.is_confined = true;
    client->link.due_ms = GRID_NEVER;
    grid_client_end_greet(&client->link.end);
}

/* In TLS 1.3 a handshake succeeds here even if the node rejects it, so only this admits us. */
static void on_welcome(struct grid_client *client, const struct grid_packet *packet)
{
    struct grid_link *link = &client->link;
    assert(grid_buffer_size(&link->outbox) == 0);
    bool is_resumed = grid_client_end_accept(&link->end, packet);
    link->written = link->give_up_ms = link->bound_sequence = 0;
    link->failure_count = 0;
    if (packet->welcome.last_sequence < GRID_LEVEL_SEQUENCE)
        grid_level_ask(client);
    if (is_resumed) {
        grid_requests_resume(client, packet->welcome.last_sequence);
    } else {
        link->is_leaving = false;
        grid_requests_restart(client);
    }
}

static enum grid_status take_packets(struct grid_client *client)
{
    struct grid_link *link = &client->link;
    struct grid_packet packet;
    enum grid_status status;
    if (link->end.state == GRID_CLIENT_END_GREETING)
        GRID_TRY(grid_endpoints_check_node(link));
    while ((status = grid_client_end_next(&link->end, &packet)) == GRID_OK) {
        if (packet.type == GRID_REPLY)
            GRID_TRY(grid_requests_receive_reply(client, &packet));
        else if (packet.type == GRID_WELCOME)
            on_welcome(client, &packet);
        else if (packet.type == GRID_ADDRESSES)
            grid_endpoints_learn(link, packet.addresses.text);
        else
            GRID_TRY(grid_requests_receive(client, &packet));
    }
    return status == GRID_ERR_PENDING ? GRID_OK : status;
}

static enum grid_status receive(struct grid_client *client, uint64_t now_ms)
{
    struct grid_link *link = &client->link;
    struct grid_outcome read;
    enum grid_status status = grid_channel_read(&link->end.channel);
    if (grid_buffer_size(&link->end.channel.incoming) == 0)
        return status;
    grid_client_end_note_alive(&link->end, now_ms);
    if (status != GRID_OK)
        grid_outcome_keep(&read, status);
    GRID_TRY(take_packets(client));
    return status == GRID_OK ? GRID_OK : grid_outcome_raise(&read);
}

void grid_link_stop_borrowing(struct grid_link *link)
{
    struct grid_buffer *outbox = &link->outbox;
    size_t size = link->borrowed.size;
    if (size > 0 && grid_buffer_reserve(outbox, size)) {
        uint8_t *place = outbox->memory + outbox->start + link->borrowed_at;
        memmove(place + size, place, grid_buffer_size(outbox) - link->borrowed_at);
        memcpy(place, link->borrowed.data, size);
        grid_buffer_commit(outbox, size);
    }
    link->borrowed = GRID_NO_BYTES;
}

/* Writes from the ordered lane's next piece. */
static enum grid_status write_ordered(struct grid_link *link)
{
    struct grid_bytes piece = grid_buffer_bytes(&link->outbox);
    bool is_borrowed = link->borrowed.size > 0 && link->borrowed_at == 0;
    size_t taken;
    GRID_TRY(grid_buffer_status(&link->outbox));
    if (link->borrowed.size > 0)
        piece = is_borrowed ? link->borrowed : grid_bytes_of(piece.data, link->borrowed_at);
    enum grid_status status = grid_channel_write(&link->end.channel, piece, &taken);
    if (is_borrowed) {
        link->borrowed = grid_bytes_from(link->borrowed, taken);
    } else {
        grid_buffer_consume(&link->outbox, taken);
        link->borrowed_at -= GRID_MIN(taken, link->borrowed_at);
    }
    link->written += taken;
    return status;
}

static enum grid_status send_queued(struct grid_client *client)
{
    struct grid_link *link = &client->link;
    size_t taken = 0;
    if (link->end.state != GRID_CLIENT_END_UP)
        return grid_channel_write(&link->end.channel, GRID_NO_BYTES, &taken);

    grid_requests_transmit(client);
    grid_client_end_confirm(&link->end, grid_buffer_size(&link->outbox) > 0);
    do {
        GRID_TRY(write_ordered(link));
        grid_requests_transmit(client);
    } while (grid_link_backlog(link) > 0 && !grid_channel_blocked(&link->end.channel));
    bool has_backlog = grid_link_backlog(link) > 0 || !grid_list_empty(&client->queued);
    return has_backlog && grid_requests_bind_early(client)
               ? grid_channel_write(&link->end.channel, GRID_NO_BYTES, &taken)
               : GRID_OK;
}

/* A write fails when the node has gone, and its GOODBYE, if it sent one, is the better reason. */
static enum grid_status read_goodbye(struct grid_client *client, enum grid_status status)
{
    struct grid_outcome failure;
    grid_outcome_keep(&failure, status);
    struct pollfd socket = {.fd = client->link.end.channel.fd, .events = POLLIN};
    while (status == GRID_ERR_UNREACHABLE && poll(&socket, 1, 0) > 0)
        GRID_TRY(receive(client, grid_now_ms()));
    return grid_outcome_raise(&failure);
}

/* Before a quiet connection is trusted with a call, makes sure that it is not already closed;
 * else the call's outcome would be unknown for no good reason. */
static enum grid_status wake_from_idle(struct grid_client *client, uint64_t now_ms)
{
    struct grid_link *link = &client->link;
    bool quiet = now_ms > link->end.heard_ms + 1;
    grid_client_end_note_alive(&link->end, now_ms);
    return quiet ? receive(client, now_ms) : GRID_OK;
}

/* With no GOODBYE, so that its leases can pass to the next session. */
static enum grid_status fail_over(struct grid_link *link)
{
    link->end.wants_new_session = true;
    return grid_fail(GRID_ERR_UNREACHABLE, "it is stopping");
}

static bool is_owed_reply(const struct grid_client *client)
{
    return !grid_list_empty(&client->sent) || client->link.level == 0;
}

void grid_link_flush(struct grid_client *client)
{
    struct grid_link *link = &client->link;
    enum grid_status status = GRID_OK;
    client->flush_ms = GRID_NEVER;
    if (client->closed) {
        grid_requests_fail(client, GRID_ERR_CANCELLED, "the client was disconnected");
        return;
    }
    if (link->end.state == GRID_CLIENT_END_DOWN && grid_link_wanted(client)) {
        uint64_t now_ms = grid_now_ms();
        if (now_ms >= link->due_ms)
            status = dial(link, now_ms);
    } else if (link->end.state == GRID_CLIENT_END_UP && !is_owed_reply(client) &&
               !grid_list_empty(&client->queued)) {
        status = wake_from_idle(client, grid_now_ms());
    }
    if (status == GRID_OK && link->end.state >= GRID_CLIENT_END_GREETING &&
        (status = send_queued(client)) != GRID_OK)
        status = read_goodbye(client, status);
    if (status == GRID_OK && link->end.state == GRID_CLIENT_END_UP && grid_failover_is_due(client))
        status = fail_over(link);
    if (status != GRID_OK)
        fail(client, status);
}

void grid_link_send(struct grid_client *client, const struct grid_packet *packet)
{
    if (client->link.end.state == GRID_CLIENT_END_UP)
        grid_packet_encode(&client->link.outbox, packet);
}

/* When the link next needs attention though nothing arrives. A task's socket cannot fall silent. */
static uint64_t link_deadline(const struct grid_client *client)
{
    const struct grid_link *link = &client->link;
    if (link->end.state != GRID_CLIENT_END_UP)
        return link->end.state != GRID_CLIENT_END_DOWN || grid_link_wanted(client) ? link->due_ms
                                                                                   : GRID_NEVER;
    if (client->is_in_task || !is_owed_reply(client))
        return GRID_NEVER;
    return grid_client_end_deadline(&link->end);
}

static enum grid_status check_silence(struct grid_client *client, uint64_t now_ms)
{
    struct grid_link *link = &client->link;
    if (link->end.state == GRID_CLIENT_END_DOWN || now_ms < link_deadline(client))
        return GRID_OK;
    bool is_up = link->end.state == GRID_CLIENT_END_UP;
    if (is_up && grid_client_end_check_silence(&link->end, now_ms) != GRID_SILENCE_LOST)
        return GRID_OK;
    return grid_fail(GRID_ERR_UNREACHABLE, "no answer in %s",
                     grid_duration_text(is_up ? PONG_WITHIN_MS : dial_ms(link)).text);
}

void grid_link_pump(struct grid_client *client, short ready)
{
    struct grid_link *link = &client->link;
    uint64_t now_ms = grid_now_ms();
    enum grid_status status = GRID_OK;
    if (link->end.state == GRID_CLIENT_END_DIALING && ready)
        status = finish_dialing(link);
    else if (link->end.state >= GRID_CLIENT_END_GREETING && (ready & ~POLLOUT))
        status = receive(client, now_ms);
    if (status == GRID_OK)
        status = check_silence(client, now_ms);
    if (status != GRID_OK)
        fail(client, status);
    grid_requests_expire(client, now_ms);
    grid_link_flush(client);
}

struct grid_watch grid_link_watch(const struct grid_client *client)
{
    const struct grid_link *link = &client->link;
    bool writing =
        link->end.state == GRID_CLIENT_END_DIALING || grid_channel_blocked(&link->end.channel);
    uint64_t until_ms = GRID_MIN(link_deadline(client), grid_heap_least(&client->timers));
    return (struct grid_watch){.until_ms = GRID_MIN(until_ms, client->flush_ms),
                               .connection_number = link->connection_number,
                               .fd = link->end.channel.fd,
                               .events = (short)(POLLIN | (writing ? POLLOUT : 0))};
}

void grid_link_close(struct grid_client *client)
{
    struct grid_link *link = &client->link;
    size_t taken;
    if (grid_client_end_say_goodbye(&link->end))
        grid_channel_write(&link->end.channel, GRID_NO_BYTES, &taken);
    hang_up(client);
}
