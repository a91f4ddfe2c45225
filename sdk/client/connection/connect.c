/* Connecting and disconnecting, and the client's lock. */
#include "internal.h"

#include <grid/admin.h>
#include <grid/host.h>

#include <openssl/ssl.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/file.h"
#include "cache/near_cache.h"
#include "queues/lease.h"
#include "wire/tls.h"

enum { DESCRIPTOR_TIMEOUT_MS = 2000 }; /* after which large values go by the connection */

enum grid_status grid_client_lock(struct grid_client *client)
{
    if (!client)
        return grid_fail(GRID_ERR_UNREACHABLE, "there is no client: it never connected to a node");
    if (client->fork_count != grid_fork_count)
        return grid_fail(GRID_ERR_INVALID,
                         "this client belongs to the parent process: connect again after fork");
    pthread_mutex_lock(&client->lock);
    return GRID_OK;
}

void grid_client_unlock(struct grid_client *client)
{
    bool unused = client->closed && client->future_count == 0;
    pthread_mutex_unlock(&client->lock);
    if (!unused)
        return;
    pthread_cond_destroy(&client->callback_over);
    pthread_mutex_destroy(&client->lock);
    free(client);
}

static void close_descriptors(struct grid_client *client)
{
    grid_fd_close(&client->link.end.channel.fd);
    grid_fd_close(&client->own_segments.fd);
    grid_fd_close(&client->driver_wake);
    grid_fd_close(&client->helper_wake);
    grid_fd_close(&client->loop_wake);
    grid_fd_close(&client->epoll);
}

void grid_disconnect(struct grid_client *client)
{
    if (!client || client->is_in_task)
        return;
    if (client->fork_count != grid_fork_count) {
        close_descriptors(client); /* the memory may have been in mid-change, so it is left */
        return;
    }
    pthread_mutex_lock(&client->lock);
    grid_leases_await_releases(client);
    client->closed = true;
    client->future_count++; /* a callback may free the last future */
    grid_helper_stop(client);
    grid_link_close(client);
    grid_link_flush(client);
    assert(client->sender.open_count == 0 && grid_list_empty(&client->sender.held));
    grid_callbacks_deliver(client);
    grid_nears_free(client);
    for (struct grid_future *spare;
         (spare = grid_list_pop(&client->spare, struct grid_future, link));) {
        grid_buffer_fini(&spare->bytes);
        free(spare);
    }
    grid_forks_forget(client);
    close_descriptors(client);
    grid_segments_trim(&client->own_segments, 0);
    grid_table_fini(&client->sent_by_sequence);
    grid_buffer_fini(&client->packed_items);
    SSL_CTX_free(client->link.tls);
    free(client->link.folder);
    free(client->link.credential_path);
    free(client->link.members_path);
    grid_buffer_fini(&client->link.members);
    client->future_count--;
    grid_client_unlock(client);
}

static enum grid_status open_descriptors(struct grid_client *client)
{
    client->driver_wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    client->helper_wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    client->loop_wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    client->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (client->driver_wake < 0 || client->helper_wake < 0 || client->loop_wake < 0 ||
        client->epoll < 0)
        return grid_fail_errno("cannot make a client");
    return GRID_OK;
}

/* Even on failure, *made is for grid_disconnect. */
static enum grid_status make_client(struct grid_client **made)
{
    *made = NULL;
    if (sodium_init() < 0)
        return grid_fail(GRID_ERR_SYSTEM, "cannot start libsodium");
    struct grid_client *client = *made = malloc(sizeof *client);
    if (!client)
        return grid_fail_memory();
    *client =
        (struct grid_client){.lock = PTHREAD_MUTEX_INITIALIZER,
                             .callback_over = PTHREAD_COND_INITIALIZER,
                             .fork_count = grid_fork_count,
                             .last_sequence = GRID_LEVEL_SEQUENCE,
                             .own_segments = {PTHREAD_MUTEX_INITIALIZER, -1, DESCRIPTOR_TIMEOUT_MS},
                             .segments = &client->own_segments,
                             .flush_ms = GRID_NEVER,
                             .loop_watch.fd = -1};
    grid_link_init(&client->link);
    grid_forks_watch(client);
    grid_list_init(&client->queued);
    grid_list_init(&client->sent);
    grid_list_init(&client->spare);
    grid_list_init(&client->unsettled);
    grid_list_init(&client->leases);
    grid_list_init(&client->uncollected);
    grid_list_init(&client->sender.held);
    grid_list_init(&client->due);
    grid_list_init(&client->held);
    grid_list_init(&client->nears);
    grid_list_init(&client->callbacks);
    grid_list_init(&client->waiters);
    GRID_TRY(open_descriptors(client));
    return grid_table_init(&client->sent_by_sequence);
}

static enum grid_status target_credential(struct grid_link *link, const char *path)
{
    GRID_CLEANUP(grid_credential_fini) struct grid_credential credential = {0};
    grid_file_has_changed(path, &link->credential_stamp);
    GRID_TRY(grid_credential_load(path, &credential));
    link->credential_path = realpath(path, NULL);
    memcpy(link->serial, credential.identity.serial, sizeof link->serial);
    GRID_TRY(grid_identity_check_expiry(&credential.identity, (uint64_t)time(NULL)));
    GRID_TRY(grid_endpoints_init(link, &credential));
    return grid_tls_client(&credential, &link->tls);
}

void grid_link_renew(struct grid_link *link)
{
    struct grid_credential renewed;
    SSL_CTX *tls;
    if (!link->credential_path ||
        !grid_file_has_changed(link->credential_path, &link->credential_stamp) ||
        grid_credential_load_renewed(link->credential_path, link->serial, &renewed) != GRID_OK)
        return;
    if (grid_tls_client(&renewed, &tls) == GRID_OK) {
        SSL_CTX_free(link->tls);
        link->tls = tls;
    }
    grid_credential_fini(&renewed);
}

static enum grid_status target_folder(struct grid_link *link, const char *path)
{
    link->folder = realpath(path, NULL); /* the program may change directory before a reconnect */
    if (!link->folder)
        link->folder = strdup(path);
    return link->folder ? GRID_OK : grid_fail_memory();
}

/* Disconnects it unless all has gone well. */
static enum grid_status start_helper(struct grid_client **client, enum grid_status status)
{
    if (status == GRID_OK)
        status = grid_helper_start(*client);
    if (status != GRID_OK) {
        grid_disconnect(*client);
        *client = NULL;
    }
    return status;
}

static enum grid_status finish_connecting(struct grid_client **client, enum grid_status status)
{
    return start_helper(client, status == GRID_OK
                                    ? grid_request(*client, GRID_PACKET(GRID_NOTHING), NULL)
                                    : status);
}

static enum grid_status connect_by(enum grid_status (*set_target)(struct grid_link *, const char *),
                                   const char *path, struct grid_client **client)
{
    enum grid_status status = make_client(client);
    return finish_connecting(client,
                             status == GRID_OK ? set_target(&(*client)->link, path) : status);
}

enum grid_status grid_connect_to(struct grid_client *client, const char *text,
                                 struct grid_client **other)
{
    struct grid_address address;
    *other = NULL;
    GRID_TRY(grid_address_parse(grid_bytes_text(text), &address));
    if (!client->link.tls)
        return grid_fail(GRID_ERR_DENIED,
                         "this takes an admin's credential, or the coordinator at %s",
                         address.text);
    enum grid_status status = make_client(other);
    if (status == GRID_OK) {
        pthread_mutex_lock(&client->lock);
        SSL_CTX_up_ref((*other)->link.tls = client->link.tls);
        pthread_mutex_unlock(&client->lock);
        status = grid_endpoints_add(&(*other)->link, &address);
        (*other)->link.given_count = (*other)->link.endpoint_count;
    }
    return finish_connecting(other, status);
}

enum grid_status grid_connect_local(const char *data_folder, struct grid_client **client)
{
    return connect_by(target_folder, data_folder, client);
}

enum grid_status grid_connect(const char *credential_path, struct grid_client **client)
{
    *client = NULL;
    if (credential_path && !*credential_path) /* an unset variable must not mean the local node */
        return grid_fail(GRID_ERR_INVALID, "the credential's path is empty: name a file");
    if (!credential_path)
        credential_path = secure_getenv("GRID_CREDENTIAL");
    if (credential_path && !*credential_path)
        return grid_fail(GRID_ERR_INVALID,
                         "GRID_CREDENTIAL is empty: name a file, or unset it for the local node");
    if (credential_path)
        return connect_by(target_credential, credential_path, client);

    struct grid_path folder;
    GRID_TRY(grid_path_in_home(&folder, "node"));
    return grid_connect_local(folder.text, client);
}

enum grid_status grid_host_connect(int fd, struct grid_segments *segments,
                                   struct grid_client **client)
{
    GRID_TRY(start_helper(client, make_client(client)));
    pthread_mutex_lock(&(*client)->lock);
    (*client)->is_in_task = true;
    (*client)->segments = segments;
    grid_link_adopt(*client, fd);
    pthread_mutex_unlock(&(*client)->lock);
    return GRID_OK;
}

void grid_host_enter(struct grid_client *client, uint64_t entry)
{
    pthread_mutex_lock(&client->lock);
    client->parent = entry;
    client->told_waiting = false;
    pthread_mutex_unlock(&client->lock);
}
