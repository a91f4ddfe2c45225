#include "channel.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/file.h"
#include "tls.h"

enum {
    /* With its header a slice fills four TLS records exactly. */
    SLICE_MAX = (64 << 10) - GRID_FRAME_HEADER_SIZE,
    FIRST_READ_SIZE = 1 << 10,
    READ_SIZE = 256 << 10,
    RECORD_SIZE = 16 << 10
};

/* Returns how much was read, and notes an end or an error in the channel. */
static size_t receive(struct grid_channel *channel, void *room, size_t size)
{
    ssize_t count = recv(channel->fd, room, size, MSG_DONTWAIT);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (count <= 0) {
        channel->ended = true;
        channel->error = count < 0 ? errno : 0;
    }
    return count > 0 ? (size_t)count : 0;
}

/* OpenSSL's own socket BIO would raise SIGPIPE, and would write each record by itself. */
static int on_tls_read(BIO *bio, char *room, size_t size, size_t *count)
{
    struct grid_channel *channel = BIO_get_data(bio);
    *count = channel->may_receive ? receive(channel, room, size) : 0;
    channel->may_receive = false;
    BIO_set_retry_read(bio);
    return *count > 0;
}

static int on_tls_write(BIO *bio, const char *data, size_t size, size_t *count)
{
    struct grid_channel *channel = BIO_get_data(bio);
    grid_buffer_append(&channel->unsent, grid_bytes_of(data, size));
    *count = size;
    return !channel->unsent.failed;
}

static long on_tls_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *transport;

static void make_transport(void)
{
    transport = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "grid");
    if (!transport)
        return;
    BIO_meth_set_read_ex(transport, on_tls_read);
    BIO_meth_set_write_ex(transport, on_tls_write);
    BIO_meth_set_ctrl(transport, on_tls_control);
}

enum grid_status grid_channel_init(struct grid_channel *channel, int fd, SSL_CTX *context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    *channel = (struct grid_channel){.fd = fd};
    if (!context)
        return GRID_OK;

    pthread_once(&once, make_transport);
    channel->tls = SSL_new(context);
    BIO *bio = channel->tls && transport ? BIO_new(transport) : NULL;
    if (!bio) {
        grid_channel_fini(channel);
        return grid_fail_memory();
    }
    BIO_set_data(bio, channel);
    BIO_set_init(bio, 1);
    SSL_set_bio(channel->tls, bio, bio);
    if (SSL_is_server(channel->tls))
        SSL_set_accept_state(channel->tls);
    else
        SSL_set_connect_state(channel->tls);
    return GRID_OK;
}

void grid_channel_fini(struct grid_channel *channel)
{
    SSL_free(channel->tls);
    grid_fd_close(&channel->fd);
    grid_buffer_fini(&channel->incoming);
    grid_buffer_fini(&channel->outgoing);
    grid_buffer_fini(&channel->unsent);
    *channel = (struct grid_channel){.fd = -1};
}

bool grid_channel_ready(const struct grid_channel *channel)
{
    return !channel->tls || SSL_is_init_finished(channel->tls);
}

static enum grid_status check_tls(struct grid_channel *channel, int result)
{
    if (result > 0 || SSL_get_error(channel->tls, result) == SSL_ERROR_WANT_READ)
        return GRID_OK;
    return grid_tls_fail(channel->tls);
}

/* Others' errors would pass for ours. Looking is far cheaper than clearing. */
static void forget_errors(void)
{
    if (ERR_peek_error())
        ERR_clear_error();
}

static enum grid_status decrypt(struct grid_channel *channel)
{
    forget_errors();
    channel->may_receive = true;
    for (bool more = true; more;) {
        uint8_t *room = grid_buffer_reserve(&channel->incoming, RECORD_SIZE);
        if (!room)
            return grid_fail_memory();
        int count = SSL_read(channel->tls, room, RECORD_SIZE);
        if (count <= 0)
            return check_tls(channel, count);
        grid_buffer_commit(&channel->incoming, (size_t)count);
        more = SSL_has_pending(channel->tls);
    }
    return GRID_OK;
}

/* Its room grows with what it has read, so that a crowd of quiet connections holds little. */
static enum grid_status read_plain(struct grid_channel *channel)
{
    for (size_t size = GRID_MAX(channel->read_size, FIRST_READ_SIZE);; size *= 4) {
        uint8_t *room = grid_buffer_reserve(&channel->incoming, size);
        if (!room)
            return grid_fail_memory();
        size_t count = receive(channel, room, channel->read_size = size);
        grid_buffer_commit(&channel->incoming, count);
        if (count < size || size == READ_SIZE)
            return GRID_OK;
    }
}

static enum grid_status fail_lost(int error)
{
    if (error == 0)
        return grid_fail(GRID_ERR_UNREACHABLE, "the connection was closed");
    errno = error;
    grid_note_errno("the connection failed");
    return GRID_ERR_UNREACHABLE;
}

enum grid_status grid_channel_read(struct grid_channel *channel)
{
    GRID_TRY(channel->tls ? decrypt(channel) : read_plain(channel));
    return channel->ended ? fail_lost(channel->error) : GRID_OK;
}

enum grid_status grid_channel_take_one(struct grid_channel *channel, struct grid_buffer *ordered,
                                       struct grid_frame *frame)
{
    GRID_TRY(grid_frame_take(&channel->incoming, SLICE_MAX, frame));
    if (frame->type != GRID_SLICE)
        return GRID_OK;
    if (!ordered)
        return grid_fail(GRID_ERR_PROTOCOL, "a request came before the greeting");
    grid_buffer_append(ordered, frame->body);
    return grid_buffer_status(ordered);
}

enum grid_status grid_channel_take(struct grid_channel *channel, struct grid_buffer *ordered,
                                   struct grid_frame *control)
{
    do
        GRID_TRY(grid_channel_take_one(channel, ordered, control));
    while (control->type == GRID_SLICE);
    return GRID_OK;
}

/* Without TLS there is no step between framing and writing. */
static struct grid_buffer *frames(struct grid_channel *channel)
{
    return channel->tls ? &channel->outgoing : &channel->unsent;
}

void grid_channel_send(struct grid_channel *channel, const struct grid_packet *packet)
{
    grid_packet_encode(frames(channel), packet);
}

static size_t add_slice(struct grid_channel *channel, struct grid_bytes ordered)
{
    size_t size = GRID_MIN(ordered.size, SLICE_MAX);
    uint8_t *room = grid_buffer_reserve(frames(channel), GRID_FRAME_HEADER_SIZE + size);
    if (!room)
        return 0;
    grid_frame_begin(room, GRID_SLICE, size);
    memcpy(room + GRID_FRAME_HEADER_SIZE, ordered.data, size);
    grid_buffer_commit(frames(channel), GRID_FRAME_HEADER_SIZE + size);
    return size;
}

static enum grid_status encrypt(struct grid_channel *channel)
{
    struct grid_bytes plain = grid_buffer_bytes(&channel->outgoing);
    if (!channel->tls || (plain.size == 0 && grid_channel_ready(channel)))
        return GRID_OK;
    forget_errors();
    channel->may_receive = false;
    if (!grid_channel_ready(channel))
        return SSL_in_before(channel->tls) ? check_tls(channel, SSL_do_handshake(channel->tls))
                                           : GRID_OK;
    if (SSL_write(channel->tls, plain.data, (int)plain.size) <= 0)
        return grid_tls_fail(channel->tls);
    grid_buffer_clear(&channel->outgoing);
    return GRID_OK;
}

static enum grid_status flush(struct grid_channel *channel)
{
    GRID_TRY(grid_buffer_status(&channel->outgoing));
    GRID_TRY(encrypt(channel));
    GRID_TRY(grid_buffer_status(&channel->unsent));
    struct grid_bytes unsent = grid_buffer_bytes(&channel->unsent);
    if (unsent.size == 0)
        return GRID_OK;
    ssize_t count = send(channel->fd, unsent.data, unsent.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0)
        return errno == EAGAIN || errno == EINTR ? GRID_OK : fail_lost(errno);
    grid_buffer_consume(&channel->unsent, (size_t)count);
    return GRID_OK;
}

/* Without TLS, full slices go to the socket from where they lie. Returns how much it has taken, and
 * leaves any error for the next write to find. */
static size_t send_full_slices(struct grid_channel *channel, struct grid_bytes ordered)
{
    enum { FULL_SIZE = GRID_FRAME_HEADER_SIZE + SLICE_MAX, COUNT_MAX = 16 };
    uint8_t header[GRID_FRAME_HEADER_SIZE];
    struct iovec parts[2 * COUNT_MAX];
    size_t count = GRID_MIN(ordered.size / SLICE_MAX, COUNT_MAX);
    grid_frame_begin(header, GRID_SLICE, SLICE_MAX);
    for (size_t i = 0; i < count; i++) {
        parts[2 * i] = (struct iovec){header, sizeof header};
        parts[2 * i + 1] = (struct iovec){(char *)ordered.data + i * SLICE_MAX, SLICE_MAX};
    }
    ssize_t sent = sendmsg(channel->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2 * count},
                           MSG_DONTWAIT | MSG_NOSIGNAL);
    size_t taken = sent > 0 ? (size_t)sent / FULL_SIZE * SLICE_MAX : 0;
    if (taken == count * SLICE_MAX || add_slice(channel, grid_bytes_from(ordered, taken)) == 0)
        return taken;
    grid_buffer_consume(&channel->unsent, sent > 0 ? (size_t)sent % FULL_SIZE : 0);
    return taken + SLICE_MAX;
}

enum grid_status grid_channel_write(struct grid_channel *channel, struct grid_bytes ordered,
                                    size_t *taken)
{
    *taken = 0;
    for (;;) {
        if (!channel->tls && !channel->is_confined && ordered.size - *taken >= SLICE_MAX &&
            !grid_channel_blocked(channel))
            *taken += send_full_slices(channel, grid_bytes_from(ordered, *taken));
        else if (*taken < ordered.size && grid_buffer_size(&channel->unsent) < RECORD_SIZE)
            *taken += add_slice(channel, grid_bytes_from(ordered, *taken));
        GRID_TRY(flush(channel));
        if (*taken == ordered.size || grid_channel_blocked(channel))
            return GRID_OK;
    }
}

bool grid_channel_blocked(const struct grid_channel *channel)
{
    return grid_buffer_size(&channel->unsent) > 0;
}

bool grid_channel_delivered(const struct grid_channel *channel)
{
    int unacknowledged = 0;
    if (channel->tls)
        ioctl(channel->fd, TIOCOUTQ, &unacknowledged);
    return !grid_channel_blocked(channel) && unacknowledged == 0;
}

void grid_channel_keep_buffers(struct grid_channel *channel)
{
    if (channel->tls)
        SSL_clear_mode(channel->tls, SSL_MODE_RELEASE_BUFFERS);
}

void grid_channel_trim(struct grid_channel *channel)
{
    channel->read_size = 0;
    grid_buffer_trim(&channel->incoming, 0);
    grid_buffer_trim(&channel->outgoing, 0);
    grid_buffer_trim(&channel->unsent, 0);
}
