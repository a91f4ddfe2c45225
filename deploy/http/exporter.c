/* grid-exporter: the program that grid metrics --listen runs. It keeps serving while the cluster is
 * down, since its job is to report that. */
#include <microhttpd.h>
#include <netdb.h>
#include <signal.h>

#include "deploy/common/terminal.h"
#include "endpoints.h"
#include "wire/address.h"

enum { CONNECTIONS_MAX = 64, IDLE_S = 10 };

/* NOLINTNEXTLINE(readability-non-const-parameter): the library's type */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **state)
{
    (void)context, (void)version, (void)upload, (void)upload_size, (void)state;
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer body = {0};
    unsigned code = cli_http_answer(method, url, &body);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body.end, body.memory, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    enum MHD_Result result = MHD_queue_response(connection, code, response);
    MHD_destroy_response(response);
    return result;
}

static enum grid_status serve(const char *text)
{
    struct grid_address address;
    struct addrinfo *found;
    sigset_t ends;
    GRID_TRY(grid_address_parse(grid_bytes_text(text), &address));
    GRID_TRY(grid_address_resolve(&address, &found));
    sigemptyset(&ends);
    sigaddset(&ends, SIGINT);
    sigaddset(&ends, SIGTERM);
    sigprocmask(SIG_BLOCK, &ends, NULL);
    struct MHD_Daemon *server =
        MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION |
                             (found->ai_family == AF_INET6 ? MHD_USE_IPv6 : 0),
                         0, NULL, NULL, on_request, NULL, MHD_OPTION_SOCK_ADDR, found->ai_addr,
                         MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
                         MHD_OPTION_CONNECTION_TIMEOUT, IDLE_S, MHD_OPTION_END);
    enum grid_status status = server ? GRID_OK : grid_fail_errno("cannot listen on %s", text);
    freeaddrinfo(found);
    GRID_TRY(status);
    fputs("listening\n", stderr);
    sigwait(&ends, &(int){0});
    MHD_stop_daemon(server);
    cli_http_disconnect();
    return GRID_OK;
}

int main(int argc, char **argv)
{
    enum grid_status status =
        argc == 2 ? serve(argv[1])
                  : grid_fail(GRID_ERR_INVALID, "use grid metrics --listen HOST:PORT");
    if (status != GRID_OK)
        cli_note("%s", grid_last_error());
    return grid_exit_code(status);
}
