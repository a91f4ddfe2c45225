#include "descriptor_sockets.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "call_objects.h"
#include "copies.h"
#include "holds.h"
#include "node/server/acceptor.h"
#include "storage.h"

enum { ACCEPT_PAUSE_MS = 1000 };

struct grid_descriptor_socket {
    struct grid_list link;
    struct grid_objects *objects;
    struct grid_session *session; /* a worker's, or NULL */
    int fd;
    struct grid_poller *poller;

    /* While it has a request, io.object is set, and it is not freed even if it is closed. */
    struct grid_object_waiter waiter;
    struct grid_object_io io;
};

void grid_descriptor_socket_close(struct grid_descriptor_socket *socket)
{
    if (!socket)
        return;
    if (socket->session)
        grid_objects_session(socket->objects, socket->session)->socket = NULL;
    socket->session = NULL;
    grid_list_remove(&socket->link);
    grid_poller_close(&socket->poller);
    grid_fd_close(&socket->fd);
    if (!socket->io.object)
        free(socket);
}

static void reply(struct grid_descriptor_socket *socket, enum grid_status status, int fd)
{
    struct grid_object *object = socket->io.object;
    struct grid_descriptor_reply reply = {status};
    if (status == GRID_OK && object)
        reply = (struct grid_descriptor_reply){status, object->reference, object->segment,
                                               object->capacity};
    else if (status != GRID_OK)
        snprintf(reply.message, sizeof reply.message, "%s", grid_last_error());
    bool is_sent = grid_datagram_send(socket->fd, grid_bytes_of(&reply, sizeof reply),
                                      status == GRID_OK ? fd : -1);
    socket->io.object = NULL;
    if (object)
        grid_object_unpin(object);
    if (is_sent)
        grid_poller_watch(socket->poller, UV_READABLE);
    else
        grid_descriptor_socket_close(socket);
}

static void on_opened(struct grid_object_io *io, enum grid_status status)
{
    int fd = io->fd;
    reply(GRID_OWNER(io, struct grid_descriptor_socket, io), status, fd);
    grid_fd_close(&fd);
}

static void send_file(struct grid_descriptor_socket *socket, bool for_writing)
{
    if (socket->io.object->storage == GRID_STORED_IN_MEMORY) {
        reply(socket, GRID_OK, socket->io.object->fd);
        return;
    }
    grid_poller_watch(socket->poller, 0);
    grid_storage_open(&socket->io, for_writing);
}

static void on_whole(struct grid_object_waiter *waiter, enum grid_status status)
{
    struct grid_descriptor_socket *socket =
        GRID_OWNER(waiter, struct grid_descriptor_socket, waiter);
    if (status == GRID_OK)
        status = socket->fd < 0 ? GRID_ERR_CANCELLED : grid_storage_seal(socket->io.object);
    if (status == GRID_OK)
        send_file(socket, false);
    else
        reply(socket, status, -1);
}

static enum grid_status serve_open(struct grid_descriptor_socket *socket,
                                   const struct grid_descriptor_request *request)
{
    struct grid_object *object;
    GRID_TRY(grid_object_find(socket->objects, &request->reference, &object));
    socket->io.object = object;
    if (!grid_object_is_whole(object) && !(request->flags & GRID_OPEN_WAITS))
        return grid_fail(GRID_ERR_PENDING, "the object is on another node");
    if (socket->session)
        grid_object_note_reader(object, socket->session->worker);
    if (!grid_object_is_whole(object))
        grid_poller_watch(socket->poller, 0);
    socket->waiter = (struct grid_object_waiter){on_whole, object->reference.size};
    grid_object_await(object, &socket->waiter);
    return GRID_OK;
}

/* A result that is small enough to travel whole does so if the node is stopping. */
static enum grid_status find_call(const struct grid_descriptor_socket *socket,
                                  const struct grid_descriptor_request *request,
                                  struct grid_call **call)
{
    *call = socket->session ? grid_worker_running(socket->session->worker, request->number) : NULL;
    if (!*call || !((*call)->flags & GRID_CALL_BY_REFERENCE))
        return grid_fail(GRID_ERR_CANCELLED, "no caller waits for a reference");
    if (socket->objects->runtime->state != GRID_NODE_SERVING &&
        request->reference.size <= GRID_BODY_MAX)
        return grid_fail(GRID_ERR_FULL, "the node is stopping");
    return GRID_OK;
}

static enum grid_status serve_return(struct grid_descriptor_socket *socket,
                                     const struct grid_descriptor_request *request)
{
    struct grid_call *call;
    struct grid_object *object;
    GRID_TRY(find_call(socket, request, &call));
    GRID_TRY(grid_object_find(socket->objects, &request->reference, &object));
    socket->io.object = object;
    GRID_TRY(grid_call_set_result(call, object));
    reply(socket, GRID_OK, -1);
    return GRID_OK;
}

static enum grid_status find_session(const struct grid_descriptor_socket *socket,
                                     const struct grid_descriptor_request *request,
                                     struct grid_session **session)
{
    if ((*session = socket->session))
        return GRID_OK;
    *session = grid_session_find(socket->objects->server,
                                 grid_bytes_of(request->client_id, sizeof request->client_id));
    return *session && (*session)->token == request->session
               ? GRID_OK
               : grid_fail(GRID_ERR_UNREACHABLE, "the client's session has ended");
}

/* It counts as written from here on, since only its writer knows of it until it is. */
static enum grid_status serve_create(struct grid_descriptor_socket *socket,
                                     const struct grid_descriptor_request *request)
{
    struct grid_session *session;
    struct grid_call *call = NULL;
    struct grid_object *object;
    GRID_TRY(find_session(socket, request, &session));
    if (request->flags & GRID_CREATE_RESULT)
        GRID_TRY(find_call(socket, request, &call));
    GRID_TRY(grid_object_create(socket->objects, request, session, &object));
    bool is_mapped = object->filled_size > 0;
    socket->io.object = object;
    object->filled_size = object->reference.size;
    GRID_TRY(call ? grid_call_set_result(call, object)
                  : grid_holds_add(object, session, request->number));
    if (is_mapped)
        reply(socket, GRID_OK, -1);
    else
        send_file(socket, true);
    return GRID_OK;
}

static enum grid_status serve_data_set(struct grid_descriptor_socket *socket,
                                       const struct grid_descriptor_request *request)
{
    int fd = socket->session ? grid_pool_open_data(grid_worker_pool(socket->session->worker),
                                                   &request->data_set)
                             : -1;
    if (fd < 0)
        return grid_fail(GRID_ERR_NOT_FOUND, "the node cannot open that data set for it");
    reply(socket, GRID_OK, fd);
    close(fd);
    return GRID_OK;
}

static enum grid_status serve(struct grid_descriptor_socket *socket,
                              const struct grid_descriptor_request *request)
{
    if (request->verb == GRID_DESCRIPTOR_DATA_SET)
        return serve_data_set(socket, request);
    if (request->reference.size == 0)
        return grid_fail(GRID_ERR_INVALID, "an object cannot be empty");
    return request->verb == GRID_DESCRIPTOR_CREATE   ? serve_create(socket, request)
           : request->verb == GRID_DESCRIPTOR_RETURN ? serve_return(socket, request)
                                                     : serve_open(socket, request);
}

static void on_readable(void *owner, int events)
{
    (void)events;
    struct grid_descriptor_socket *socket = owner;
    struct grid_descriptor_request request;
    ssize_t size = recv(socket->fd, &request, sizeof request, MSG_DONTWAIT);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size != sizeof request || socket->io.object) {
        grid_descriptor_socket_close(socket);
        return;
    }
    enum grid_status status = serve(socket, &request);
    if (status != GRID_OK)
        reply(socket, status, -1);
}

/* Takes the descriptor, even on failure. */
static enum grid_status adopt(struct grid_objects *objects, int fd, struct grid_session *session)
{
    struct grid_descriptor_socket *socket = malloc(sizeof *socket);
    if (!socket) {
        close(fd);
        return grid_fail_memory();
    }
    *socket = (struct grid_descriptor_socket){
        .objects = objects, .session = session, .fd = fd, .io.on_done = on_opened};
    grid_list_append(&objects->sockets, &socket->link);
    if (session)
        grid_objects_session(objects, session)->socket = socket;
    enum grid_status status =
        grid_poller_new(&objects->runtime->loop, fd, on_readable, socket, &socket->poller);
    if (status != GRID_OK)
        grid_descriptor_socket_close(socket);
    return status;
}

enum grid_status grid_descriptor_socket_open(struct grid_objects *objects,
                                             struct grid_session *session, int *fd)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return grid_fail_errno("cannot make a worker's descriptors");
    *fd = ends[1];
    return adopt(objects, ends[0], session);
}

static void on_acceptable(void *owner, int events)
{
    (void)events;
    struct grid_objects *objects = owner;
    int fd = accept4(objects->acceptor.fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0 && grid_socket_is_from_owner(fd)) {
        adopt(objects, fd, NULL);
    } else if (fd >= 0) {
        close(fd);
    } else if (errno != EAGAIN) {
        grid_poller_watch(objects->acceptor.poller, 0);
        grid_timer_set_by(&objects->runtime->timers, &objects->timer,
                          grid_now_ms() + ACCEPT_PAUSE_MS);
    }
}

void grid_descriptor_sockets_resume(struct grid_objects *objects)
{
    if (objects->acceptor.poller)
        grid_poller_watch(objects->acceptor.poller, UV_READABLE);
}

enum grid_status grid_descriptor_sockets_listen(struct grid_objects *objects)
{
    GRID_TRY(grid_acceptor_listen_locally(&objects->acceptor, objects->runtime,
                                          GRID_DESCRIPTOR_SOCKET_NAME, SOCK_SEQPACKET));
    return grid_poller_new(&objects->runtime->loop, objects->acceptor.fd, on_acceptable, objects,
                           &objects->acceptor.poller);
}

void grid_descriptor_sockets_close(struct grid_objects *objects)
{
    if (objects->acceptor.fd >= 0)
        unlinkat(objects->runtime->folder_fd, GRID_DESCRIPTOR_SOCKET_NAME, 0);
    grid_poller_close(&objects->acceptor.poller);
    grid_fd_close(&objects->acceptor.fd);
    grid_list_each (socket, &objects->sockets, struct grid_descriptor_socket, link)
        grid_descriptor_socket_close(socket);
}
