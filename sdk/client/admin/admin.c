/* Operating a grid: each function is one request, except those that move a file. */
#include <grid/admin.h>

#include <sodium.h>

#include "base/file.h"
#include "base/line_reader.h"
#include "requests/pagination.h"
#include "requests/transfer_window.h"
#include "wire/retry.h"

enum grid_status grid_cluster_status(struct grid_client *client, struct grid_reply **report)
{
    return grid_request(client, GRID_PACKET(GRID_STATUS), report);
}

enum grid_status grid_cluster_figures(struct grid_client *client, struct grid_reply **report)
{
    return grid_request(client, GRID_PACKET(GRID_STATUS, .status.in_detail = true), report);
}

enum grid_status grid_node_status(struct grid_client *client, struct grid_reply **report)
{
    return grid_request(client, GRID_PACKET(GRID_STATUS, .status = {true}), report);
}

/* For an admin's requests, which a node may redirect. The second client is made when one does. */
struct redirect {
    struct grid_client *client, *coordinator;
};

static enum grid_status request_redirected(struct redirect *redirect,
                                           const struct grid_packet *request,
                                           struct grid_reply **reply)
{
    enum grid_status status = grid_request(
        redirect->coordinator ? redirect->coordinator : redirect->client, request, reply);
    if (status != GRID_ERR_NOT_COORDINATOR || redirect->coordinator)
        return status;
    GRID_TRY(grid_connect_to(redirect->client, grid_last_error(), &redirect->coordinator));
    return grid_request(redirect->coordinator, request, reply);
}

static enum grid_status end_redirect(struct redirect *redirect, enum grid_status status)
{
    struct grid_outcome outcome;
    if (status == GRID_ERR_NOT_COORDINATOR)
        status = grid_fail(GRID_ERR_UNREACHABLE, "the coordinator is changing: try again");
    grid_outcome_keep(&outcome, status);
    grid_disconnect(redirect->coordinator);
    return grid_outcome_raise(&outcome);
}

static enum grid_status request_of_coordinator(struct grid_client *client,
                                               const struct grid_packet *request)
{
    struct redirect redirect = {client};
    return end_redirect(&redirect, request_redirected(&redirect, request, NULL));
}

enum grid_status grid_node_forget(struct grid_client *client, const char *address)
{
    return request_of_coordinator(
        client, GRID_PACKET(GRID_NODE_FORGET, .node_forget = {grid_bytes_text(address)}));
}

enum grid_status grid_node_forget_by_force(struct grid_client *client, const char *address)
{
    return request_of_coordinator(
        client, GRID_PACKET(GRID_NODE_FORGET, .node_forget = {grid_bytes_text(address)},
                            .tail = GRID_NUMBER_TAIL(GRID_TAG_FORCE, true)));
}

static enum grid_status control_node(struct grid_client *client, const char *address,
                                     enum grid_order_kind order, uint64_t offset,
                                     struct grid_reply **reply)
{
    if (address && !*address)
        return grid_fail(GRID_ERR_INVALID, "the address is empty: name a node");
    struct redirect redirect = {client};
    struct grid_packet request = {GRID_NODE_CONTROL,
                                  .node_control = {order, offset, grid_bytes_text(address)}};
    return end_redirect(&redirect, request_redirected(&redirect, &request, reply));
}

enum grid_status grid_node_stop(struct grid_client *client)
{
    return grid_node_stop_at(client, NULL);
}

enum grid_status grid_node_stop_at(struct grid_client *client, const char *address)
{
    return control_node(client, address, GRID_ORDER_STOP, 0, NULL);
}

enum grid_status grid_node_drain(struct grid_client *client, const char *address, uint64_t *running)
{
    struct grid_reply *reply;
    GRID_TRY(control_node(client, address, GRID_ORDER_DRAIN, 0, &reply));
    return grid_reply_read(reply, "n", running);
}

enum grid_status grid_node_resume(struct grid_client *client, const char *address)
{
    return control_node(client, address, GRID_ORDER_RESUME, 0, NULL);
}

enum grid_status grid_node_log(struct grid_client *client, const char *address, uint64_t *offset,
                               struct grid_reply **lines)
{
    *lines = NULL;
    GRID_TRY(control_node(client, address, GRID_ORDER_LOG, *offset, lines));
    struct grid_cursor cursor = grid_cursor_over(grid_reply_bytes(*lines));
    *offset = grid_cursor_fixed(&cursor, sizeof *offset);
    grid_reply_narrow(*lines, grid_cursor_take(&cursor, cursor.left));
    return GRID_OK;
}

static enum grid_status upload(struct grid_client *client, uint64_t id, uint64_t mode,
                               struct grid_bytes module)
{
    struct grid_window window = {0};
    enum grid_status status = GRID_OK;
    for (size_t offset = 0; status == GRID_OK && offset < module.size; offset += GRID_PIECE_SIZE) {
        struct grid_bytes piece = grid_bytes_from(module, offset);
        piece.size = GRID_MIN(piece.size, GRID_PIECE_SIZE);
        status = grid_window_send(
            &window, client,
            GRID_PACKET(GRID_UPLOAD, .upload = {id, mode, module.size, offset, piece}), NULL);
    }
    if (status == GRID_OK)
        status = grid_window_drain(&window);
    grid_window_fini(&window);
    return status;
}

static enum grid_status push(struct grid_client *client, struct grid_bytes module,
                             struct grid_packet *request, struct grid_reply **report)
{
    randombytes_buf(&request->push.upload, sizeof request->push.upload);
    if (report)
        *report = NULL;
    if (module.size == 0)
        return grid_fail(GRID_ERR_MODULE, "the module is empty: make one with grid build");
    GRID_TRY(grid_check_size("the module", module.size, GRID_MODULE_MAX));
    GRID_TRY(upload(client, request->push.upload, request->push.mode, module));
    return grid_request(client, request, report);
}

enum grid_status grid_module_push(struct grid_client *client, struct grid_bytes module,
                                  struct grid_bytes signature, enum grid_push_mode mode,
                                  struct grid_reply **report)
{
    return push(client, module,
                GRID_PACKET(GRID_PUSH, .push = {.mode = mode, .signature = signature}), report);
}

enum grid_status grid_module_push_canary(struct grid_client *client, struct grid_bytes module,
                                         struct grid_bytes signature, unsigned percent,
                                         uint64_t trial_ms, struct grid_reply **report)
{
    if (report)
        *report = NULL;
    if (percent < 1 || percent > 100)
        return grid_fail(GRID_ERR_INVALID, "a canary takes 1 to 100 percent of the work");
    return push(
        client, module,
        GRID_PACKET(GRID_PUSH, .push = {0, GRID_PUSH_ACTIVATE, percent, trial_ms, signature}),
        report);
}

enum grid_status grid_audit_list(struct grid_client *client, uint64_t most,
                                 struct grid_reply **report)
{
    struct redirect redirect = {client};
    struct grid_listing_request listing = {{GRID_AUDIT_LIST, .audit_list = {most}}};
    enum grid_status status = grid_listing_join(client, &listing, report);
    if (status == GRID_ERR_NOT_COORDINATOR &&
        (status = grid_connect_to(client, grid_last_error(), &redirect.coordinator)) == GRID_OK)
        status = grid_listing_join(redirect.coordinator, &listing, report);
    return end_redirect(&redirect, status);
}

enum grid_status grid_module_list(struct grid_client *client, struct grid_reply **report)
{
    return grid_request(client, GRID_PACKET(GRID_MODULE_LIST), report);
}

enum grid_status grid_module_show(struct grid_client *client, const char *name,
                                  struct grid_reply **report)
{
    return grid_request(
        client, GRID_PACKET(GRID_MODULE_SHOW, .module_show = {grid_bytes_text(name)}), report);
}

enum grid_status grid_module_activate(struct grid_client *client, const char *name,
                                      const char *version)
{
    return request_of_coordinator(
        client, GRID_PACKET(GRID_MODULE_ACTIVATE,
                            .module_activate = {grid_bytes_text(name), grid_bytes_text(version)}));
}

enum grid_status grid_module_rollback(struct grid_client *client, const char *name)
{
    return request_of_coordinator(
        client, GRID_PACKET(GRID_MODULE_ROLLBACK, .module_rollback = {grid_bytes_text(name)}));
}

enum grid_status grid_module_remove(struct grid_client *client, const char *name,
                                    const char *version)
{
    /* On the wire an empty version means all, which an unset shell variable must not. */
    if (version && !*version)
        return grid_fail(GRID_ERR_INVALID, "the version is empty: name one, or leave it out");
    return request_of_coordinator(
        client, GRID_PACKET(GRID_MODULE_REMOVE,
                            .module_remove = {grid_bytes_text(name), grid_bytes_text(version)}));
}

enum grid_status grid_trust_list(struct grid_client *client, struct grid_reply **report)
{
    return grid_request(client, GRID_PACKET(GRID_TRUST_LIST), report);
}

enum grid_status grid_trust_add(struct grid_client *client, struct grid_bytes public_key,
                                const char *prefix)
{
    if (prefix && !*prefix)
        return grid_fail(GRID_ERR_INVALID, "the prefix is empty: give one, or leave it out");
    return request_of_coordinator(
        client, GRID_PACKET(GRID_TRUST_ADD, .trust_add = {public_key, grid_bytes_text(prefix)}));
}

enum grid_status grid_trust_revoke(struct grid_client *client, const char *key_id)
{
    return request_of_coordinator(
        client, GRID_PACKET(GRID_TRUST_REVOKE, .trust_revoke = {grid_bytes_text(key_id)}));
}

enum grid_status grid_access_list(struct grid_client *client, struct grid_reply **report)
{
    return grid_request(client, GRID_PACKET(GRID_ACCESS_LIST), report);
}

enum grid_status grid_access_add(struct grid_client *client, struct grid_bytes certificate)
{
    return request_of_coordinator(client,
                                  GRID_PACKET(GRID_ACCESS_ADD, .access_add = {certificate}));
}

enum grid_status grid_access_revoke(struct grid_client *client, const char *name)
{
    return request_of_coordinator(
        client, GRID_PACKET(GRID_ACCESS_REVOKE, .access_revoke = {grid_bytes_text(name)}));
}

/* With no `fd`, it only reads. */
static enum grid_status receive_backup(struct redirect *redirect, const int *fd)
{
    for (uint64_t offset = 0;;) {
        struct grid_reply *reply;
        GRID_TRY(request_redirected(
            redirect, GRID_PACKET(GRID_STORE_EXPORT, .store_export = {offset}), &reply));
        struct grid_bytes chunk = grid_reply_bytes(reply);
        enum grid_status status = fd ? grid_fd_write(*fd, "the backup", chunk) : GRID_OK;
        grid_reply_free(reply);
        offset += chunk.size;
        if (status != GRID_OK || chunk.size == 0)
            return status;
    }
}

enum grid_status grid_store_backup(struct grid_client *client, int fd)
{
    struct redirect redirect = {client};
    return end_redirect(&redirect, receive_backup(&redirect, &fd));
}

enum grid_status grid_store_check(struct grid_client *client)
{
    struct redirect redirect = {client};
    return end_redirect(&redirect, receive_backup(&redirect, NULL));
}

static enum grid_status send_backup(struct redirect *redirect, struct grid_reader *reader)
{
    for (uint64_t offset = 0;;) {
        struct grid_bytes chunk;
        GRID_TRY(grid_reader_await_block(reader, GRID_PIECE_SIZE, &chunk));
        GRID_TRY(request_redirected(
            redirect, GRID_PACKET(GRID_STORE_IMPORT, .store_import = {offset, chunk}), NULL));
        offset += chunk.size;
        if (chunk.size == 0)
            return GRID_OK;
    }
}

enum grid_status grid_store_restore(struct grid_client *client, int fd)
{
    struct grid_reader reader;
    grid_reader_init(&reader, fd);
    struct redirect redirect = {client};
    enum grid_status status = end_redirect(&redirect, send_backup(&redirect, &reader));
    grid_reader_fini(&reader);
    return status;
}
