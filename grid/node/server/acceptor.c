#include "acceptor.h"

#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "connection.h"
#include "node/runtime/credential.h"

enum { ACCEPTS_A_TURN = 32, FDS_SPARE = 64 };

bool grid_socket_is_from_owner(int fd)
{
    struct ucred peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           (peer.uid == geteuid() || peer.uid == 0);
}

static void on_acceptable(void *owner, int events)
{
    (void)events;
    struct grid_acceptor *acceptor = owner;
    struct grid_server *server = acceptor->server;
    bool is_remote = acceptor == &server->remote;
    grid_runtime_refresh_credential(server->runtime);
    for (int i = 0; i < ACCEPTS_A_TURN; i++) {
        int fd = accept4(acceptor->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS)) {
            grid_log(GRID_LOG_WARN, "cannot accept connections for now: %s",
                     strerrordesc_np(errno));
            grid_poller_watch(acceptor->poller, 0);
            grid_server_sweep_soon(server);
        }
        if (fd < 0)
            return;
        if (is_remote || grid_socket_is_from_owner(fd))
            grid_connection_accept(server, fd, is_remote ? server->runtime->server_tls : NULL);
        else
            close(fd);
    }
}

static enum grid_status bind_to(struct grid_acceptor *acceptor, const struct sockaddr *address,
                                socklen_t size, int type, const char *name)
{
    acceptor->fd = socket(address->sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (acceptor->fd < 0 ||
        setsockopt(acceptor->fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(acceptor->fd, address, size) != 0)
        return grid_fail_errno("cannot listen on %s", name);
    return GRID_OK;
}

static enum grid_status start_accepting(struct grid_server *server, struct grid_acceptor *acceptor)
{
    acceptor->server = server;
    return grid_poller_new(&server->runtime->loop, acceptor->fd, on_acceptable, acceptor,
                           &acceptor->poller);
}

enum grid_status grid_acceptor_listen_locally(struct grid_acceptor *acceptor,
                                              const struct grid_runtime *runtime, const char *name,
                                              int type)
{
    struct sockaddr_un address = grid_address_in_folder(runtime->folder_fd, name);
    unlinkat(runtime->folder_fd, name, 0); /* left by a node that was killed */
    GRID_TRY(bind_to(acceptor, (struct sockaddr *)&address, sizeof address, type, name));
    if (fchmodat(runtime->folder_fd, name, 0600, 0) != 0 || listen(acceptor->fd, SOMAXCONN) != 0)
        return grid_fail_errno("cannot listen on %s", name);
    return GRID_OK;
}

/* The first interface that is up and not loopback, or the one for discovery. */
static void guess_host(const char *interface, struct grid_address *found)
{
    struct ifaddrs *all = NULL;
    strcpy(found->host, "127.0.0.1");
    getifaddrs(&all);
    for (const struct ifaddrs *at = all; at; at = at->ifa_next) {
        if (at->ifa_addr && at->ifa_addr->sa_family == AF_INET &&
            (interface ? strcmp(at->ifa_name, interface) == 0
                       : (at->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING)) {
            grid_address_of(at->ifa_addr, sizeof(struct sockaddr_in), found);
            break;
        }
    }
    freeifaddrs(all);
}

/* An advertised host with no port has the one that the node listens on. */
static enum grid_status choose_address(struct grid_server *server)
{
    const char *host = server->runtime->config->advertise;
    struct grid_address guessed;
    char text[sizeof guessed];
    server->runtime->address = server->bound;
    if (host && grid_address_split(grid_bytes_text(host), &server->runtime->address))
        return GRID_OK;
    if (!host && strcmp(server->bound.host, "0.0.0.0") != 0 &&
        strcmp(server->bound.host, "::") != 0)
        return GRID_OK;
    if (!host)
        guess_host(server->runtime->config->discover, &guessed);
    snprintf(text, sizeof text, "%s:%s", host ? host : guessed.host, server->bound.port);
    return grid_within(grid_address_parse(grid_bytes_text(text), &server->runtime->address),
                       "--advertise");
}

enum grid_status grid_acceptors_bind(struct grid_server *server)
{
    const struct grid_config *config = server->runtime->config;
    struct addrinfo *found;
    server->local.fd = server->remote.fd = -1;
    strcpy(server->runtime->address.text, "local");
    if (!config->listens)
        return GRID_OK;

    GRID_TRY(grid_address_resolve(&config->listen, &found));
    enum grid_status status = bind_to(&server->remote, found->ai_addr, found->ai_addrlen,
                                      SOCK_STREAM, config->listen.text);
    freeaddrinfo(found);
    GRID_TRY(status);

    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    getsockname(server->remote.fd, (struct sockaddr *)&bound, &size);
    grid_address_of((struct sockaddr *)&bound, size, &server->bound);
    GRID_TRY(choose_address(server));
    /* Others connect as soon as they learn of it, and then wait until it accepts. */
    return listen(server->remote.fd, SOMAXCONN) == 0
               ? GRID_OK
               : grid_fail_errno("cannot listen on %s", config->listen.text);
}

/* Clients may not use up the descriptors that workers and the store need. */
static size_t connection_max(const struct grid_exec_settings *settings)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    uint64_t reserved = FDS_SPARE + GRID_FDS_A_WORKER * (3 * settings->slots +
                                                         settings->max_waiting + GRID_DEPTH_MAX);
    return files.rlim_cur - GRID_MIN(reserved, files.rlim_cur / 2);
}

enum grid_status grid_acceptors_open(struct grid_server *server)
{
    server->connection_max = connection_max(&server->runtime->config->exec);
    if (server->runtime->config->listens)
        GRID_TRY(start_accepting(server, &server->remote));
    GRID_TRY(grid_acceptor_listen_locally(&server->local, server->runtime, GRID_SOCKET_NAME,
                                          SOCK_STREAM));
    return start_accepting(server, &server->local);
}

static void stop_listening(struct grid_acceptor *acceptor)
{
    grid_poller_close(&acceptor->poller);
    grid_fd_close(&acceptor->fd);
}

void grid_acceptors_close(struct grid_server *server)
{
    unlinkat(server->runtime->folder_fd, GRID_SOCKET_NAME, 0);
    stop_listening(&server->local);
    stop_listening(&server->remote);
}

void grid_acceptors_resume(struct grid_server *server)
{
    if (server->local.poller)
        grid_poller_watch(server->local.poller, UV_READABLE);
    if (server->remote.poller)
        grid_poller_watch(server->remote.poller, UV_READABLE);
}
