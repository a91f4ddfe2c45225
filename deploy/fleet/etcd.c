/* The hosts' own etcd, under a CA of its own, so that no credential of the grid's opens it. */
#include "fleet.h"

#include <assert.h>
#include <stdlib.h>

#include "deploy/access/authority.h"

struct grid_address fleet_etcd_address(const struct fleet_host *host, bool for_peers)
{
    struct grid_address address = {0};
    char text[sizeof address];
    snprintf(text, sizeof text, "%.*s%lu",
             (int)(strlen(host->address.text) - strlen(host->address.port)), host->address.text,
             strtoul(host->address.port, NULL, 10) + 1 + for_peers);
    grid_address_split(grid_bytes_text(text), &address);
    return address;
}

static json_t *url_of(const struct fleet_host *host, bool for_peers)
{
    return json_sprintf("https://%s", fleet_etcd_address(host, for_peers).text);
}

static json_t *listening_url_of(const struct fleet_host *host, bool for_peers)
{
    return json_sprintf("https://%s:%s", fleet_interface(host),
                        fleet_etcd_address(host, for_peers).port);
}

/* JSON, which etcd reads as the YAML that it also is. */
static void add_config(const struct fleet *fleet, const struct fleet_host *host,
                       const char *members, bool is_joining, struct fleet_request *request)
{
    json_t *tls = json_pack("{sssssssb}", "trusted-ca-file", "ca.pem", "cert-file", "cert.pem",
                            "key-file", "key.pem", "client-cert-auth", true);
    json_auto_t *config = json_pack(
        "{ss ss so so so so ss ss ss sO so ss ss}", "name", host->name, "data-dir", "data",
        "listen-client-urls", listening_url_of(host, false), "advertise-client-urls",
        url_of(host, false), "listen-peer-urls", listening_url_of(host, true),
        "initial-advertise-peer-urls", url_of(host, true), "initial-cluster", members,
        "initial-cluster-state", is_joining ? "existing" : "new", "initial-cluster-token",
        fleet_id(fleet).text, "client-transport-security", tls, "peer-transport-security", tls,
        "logger", "zap", "log-level", "warn");
    char *text = json_dumps(config, JSON_INDENT(2));
    request->lines.failed |= !text;
    fleet_add_file(request, "etcd/config.json", grid_bytes_text(text));
    free(text);
}

/* It matches the whole URL, since one host's name may be the end of another's. */
static bool names_member(struct grid_bytes text, const struct fleet_host *host)
{
    char url[sizeof(struct grid_address)];
    snprintf(url, sizeof url, "https://%s,", fleet_etcd_address(host, true).text);
    return text.size > 0 && memmem(text.data, text.size, url, strlen(url));
}

/* The members are the coordinators, less those that have yet to be added. */
static enum grid_status start_new_member(struct fleet *fleet, const struct fleet_host *host,
                                         const char *listed)
{
    struct grid_path authority;
    struct grid_buffer pems[3] = {0};
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer members = {0};
    GRID_CLEANUP(fleet_request_fini) struct fleet_request request = {0};
    GRID_TRY(fleet_path(fleet, "etcd-ca.key", &authority));
    GRID_TRY(cli_authority_make(authority.text));
    fleet_each (other, &fleet->hosts)
        if (other->is_coordinator &&
            (!listed || other == host || names_member(grid_bytes_text(listed), other)))
            grid_buffer_printf(&members, "%s%s=https://%s", members.end ? "," : "", other->name,
                               fleet_etcd_address(other, true).text);
    enum grid_status status = cli_authority_certify_host(authority.text, host->address.host, pems);
    fleet_add_pems(&request, pems);
    GRID_TRY(status);
    add_config(fleet, host, grid_buffer_text(&members), listed, &request);
    cli_note("%s: starting etcd", host->name);
    return fleet_run(fleet, host, listed ? "etcd_join" : "etcd_start", &request);
}

static struct grid_buffer listing; /* a member a line: its id, state, name and URLs */

/* Any member that answers will do. `words` ends with NULL. */
static enum grid_status control(struct fleet *fleet, const void *subject)
{
    enum grid_status status = grid_fail(GRID_ERR_UNREACHABLE, "no coordinator has etcd's data");
    fleet_each (host, &fleet->hosts) {
        GRID_CLEANUP(fleet_request_fini) struct fleet_request request = {.output = &listing};
        if (!host->is_coordinator || !fleet_is_true(host, "etcd_running"))
            continue;
        fleet_add_word(&request, "--endpoints=%s", fleet_etcd_address(host, false).text);
        for (const char *const *word = subject; *word; word++)
            fleet_add_word(&request, "%s", *word);
        grid_buffer_clear(&listing);
        if ((status = fleet_run(fleet, host, "etcd_control", &request)) == GRID_OK)
            break;
    }
    return status;
}

/* It refuses a change of members for some seconds after the last. */
#define CONTROL(fleet, ...) \
    grid_within(fleet_retry(fleet, control, (const char *[]){__VA_ARGS__, NULL}), "etcd")

/* A member that has lost its data cannot come back as itself. */
static bool is_wanted(const struct fleet *fleet, struct grid_bytes line)
{
    fleet_each (host, &fleet->hosts)
        if (host->is_coordinator && names_member(line, host))
            return fleet_is_true(host, "has_etcd_data") &&
                   !memmem(line.data, line.size, "unstarted", strlen("unstarted"));
    return false;
}

/* It ends with the listing of those that stay. */
static enum grid_status remove_unwanted(struct fleet *fleet)
{
    for (;;) {
        char id[24] = "";
        GRID_TRY(CONTROL(fleet, "member", "list"));
        for (const char *line = grid_buffer_text(&listing); *line; line += strcspn(line, "\n") + 1)
            if (!is_wanted(fleet, grid_bytes_of(line, strcspn(line, "\n"))))
                grid_bytes_to_text(grid_bytes_of(line, strcspn(line, ",")), id, sizeof id);
        if (!id[0])
            return GRID_OK;
        cli_note("removing the member %s from etcd", id);
        GRID_TRY(CONTROL(fleet, "member", "remove", id));
    }
}

static void note_running(struct fleet_host *host)
{
    json_object_set_new(host->facts, "etcd_running", json_string("yes"));
}

static enum grid_status add_member(struct fleet *fleet, struct fleet_host *host)
{
    char option[sizeof(struct grid_address)];
    snprintf(option, sizeof option, "--peer-urls=https://%s", fleet_etcd_address(host, true).text);
    GRID_TRY(CONTROL(fleet, "member", "add", host->name, option));
    GRID_TRY(CONTROL(fleet, "member", "list"));
    GRID_TRY(start_new_member(fleet, host, grid_buffer_text(&listing)));
    note_running(host);
    GRID_TRY(CONTROL(fleet, "endpoint", "health", "--cluster"));
    return CONTROL(fleet, "member", "list");
}

enum grid_status fleet_arrange_etcd(struct fleet *fleet)
{
    fleet_each (host, &fleet->hosts) {
        if (!host->is_coordinator || fleet_is_true(host, "etcd_running") ||
            !(fleet->moves_store || fleet_is_true(host, "has_etcd_data")))
            continue;
        GRID_TRY(fleet_is_true(host, "has_etcd_data") ? fleet_run(fleet, host, "etcd_start", NULL)
                                                      : start_new_member(fleet, host, NULL));
        note_running(host);
    }
    if (fleet->moves_store)
        return CONTROL(fleet, "endpoint", "health", "--cluster");
    GRID_TRY(remove_unwanted(fleet));
    fleet_each (host, &fleet->hosts)
        if (host->is_coordinator && !names_member(grid_buffer_bytes(&listing), host))
            GRID_TRY(add_member(fleet, host));
    return GRID_OK;
}

static enum grid_status clear(struct fleet *fleet, struct fleet_host *host)
{
    if (!fleet_is_true(host, "etcd_running") && !fleet_is_true(host, "has_etcd_data"))
        return GRID_OK;
    json_object_del(host->facts, "etcd_running");
    json_object_del(host->facts, "has_etcd_data");
    return fleet_run(fleet, host, "etcd_clear", NULL);
}

/* The bootstrap host goes first, since it refuses if its node has moved after all. */
enum grid_status fleet_clear_etcd(struct fleet *fleet)
{
    assert(fleet->bootstrap && !fleet->is_on_etcd);
    GRID_TRY(clear(fleet, fleet->bootstrap));
    fleet_each (host, &fleet->hosts)
        GRID_TRY(clear(fleet, host));
    return GRID_OK;
}
