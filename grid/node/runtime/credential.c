#include "credential.h"

#include <openssl/ssl.h>

#include "base/log.h"
#include "base/units.h"
#include "wire/tls.h"

static void replace_tls(struct grid_runtime *runtime, SSL_CTX *server, SSL_CTX *client)
{
    SSL_CTX_free(runtime->server_tls);
    SSL_CTX_free(runtime->client_tls);
    runtime->server_tls = server;
    runtime->client_tls = client;
}

/* Changes nothing on failure. */
static enum grid_status make_tls(struct grid_runtime *runtime,
                                 const struct grid_credential *credential)
{
    SSL_CTX *server, *client;
    if (!runtime->config->listens)
        return GRID_OK;
    GRID_TRY(grid_tls_server(credential, &server));
    enum grid_status status = grid_tls_client(credential, &client);
    if (status == GRID_OK)
        replace_tls(runtime, server, client);
    else
        SSL_CTX_free(server);
    return status;
}

enum grid_status grid_runtime_load_credential(struct grid_runtime *runtime)
{
    runtime->credential = &runtime->config->credential;
    runtime->credential_stamp = runtime->config->credential_stamp;
    return grid_within(make_tls(runtime, runtime->credential), "the node's credential");
}

void grid_runtime_drop_credential(struct grid_runtime *runtime)
{
    replace_tls(runtime, NULL, NULL);
    grid_credential_fini(&runtime->renewed);
}

static enum grid_status take_up(struct grid_runtime *runtime, const char *path)
{
    struct grid_credential renewed;
    GRID_TRY(grid_credential_load_renewed(path, runtime->credential->identity.serial, &renewed));
    enum grid_status status = make_tls(runtime, &renewed);
    grid_credential_fini(status == GRID_OK ? &runtime->renewed : &renewed);
    GRID_TRY(status);
    runtime->renewed = renewed;
    runtime->credential = &runtime->renewed;
    grid_log(GRID_LOG_INFO, "took up %s, which is good until %s", path,
             grid_time_text(renewed.identity.expires_at).text);
    return grid_config_remember(runtime->config, runtime->credential);
}

void grid_runtime_refresh_credential(struct grid_runtime *runtime)
{
    const char *path = runtime->config->credential_path.text;
    if (runtime->credential->authority && grid_file_has_changed(path, &runtime->credential_stamp) &&
        take_up(runtime, path) != GRID_OK)
        grid_log(GRID_LOG_WARN, "keeping the credential that it has: %s", grid_last_error());
}

void grid_runtime_step(struct grid_runtime *runtime)
{
    if (runtime->state != GRID_NODE_SERVING || runtime->exec.now_ns < runtime->credential_due_ns)
        return;
    runtime->credential_due_ns = runtime->exec.now_ns + 1000000000;
    grid_runtime_refresh_credential(runtime);
}
