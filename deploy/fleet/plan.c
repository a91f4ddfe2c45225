/* What is on the hosts, and what has to be done about it. Nothing here changes anything. */
#include "fleet.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

#include "base/line_reader.h"
#include "module/manifest.h"

enum { SKEW_MAX_S = 60, ETCD_MEMBERS_MAX = 9 };

static enum grid_status inspect(struct fleet *fleet, struct fleet_host *host)
{
    GRID_CLEANUP(grid_reader_fini) struct grid_reader printed = {.fd = -1, .ended = true};
    json_int_t asked_at = time(NULL);
    GRID_TRY(fleet_run(fleet, host, "inspect", &(struct fleet_request){.output = &printed.buffer}));
    host->facts = json_object();
    for (struct grid_bytes line; (line = grid_reader_field(&printed)).size > 0;) {
        const char *start = line.data, *sign = memchr(start, '=', line.size);
        if (sign)
            json_object_setn_new(
                host->facts, start, (size_t)(sign - start),
                grid_json_string(grid_bytes_from(line, (size_t)(sign - start) + 1)));
    }
    json_int_t clock = strtoll(cli_text(host->facts, "time"), NULL, 10), now = time(NULL);
    json_object_set_new(host->facts, "skew",
                        json_integer(GRID_MAX(GRID_MAX(asked_at - clock, clock - now), 0)));
    return GRID_OK;
}

/* Unless it is given, it is what it was, or else the one by which ssh reached the host. This
 * machine's is the one from which it reached another. */
static void choose_address(const struct fleet *fleet, struct fleet_host *host)
{
    struct grid_address old;
    const char *name = host->is_local ? "127.0.0.1" : cli_text(host->facts, "reached_at");
    char text[sizeof old];
    fleet_each (other, &fleet->hosts)
        if (host->is_local && !other->is_local && *cli_text(other->facts, "reached_from"))
            name = cli_text(other->facts, "reached_from");
    const json_t *applied = fleet_applied_host(fleet, host);
    if (grid_address_split(grid_bytes_text(cli_text(applied, "address")), &old) &&
        (host->is_local ? strcmp(old.host, "127.0.0.1") != 0
                        : cli_text_is(applied, "ssh", host->entry.ssh)))
        name = old.host;
    name = host->entry.address ? host->entry.address : name;
    snprintf(text, sizeof text, strchr(name, ':') ? "[%s]:%" PRIu64 : "%s:%" PRIu64, name,
             host->entry.port);
    if (!grid_address_split(grid_bytes_text(text), &host->address) &&
        host->failure.status == GRID_OK)
        grid_outcome_keep(&host->failure,
                          grid_fail(GRID_ERR_INVALID,
                                    "%s: ssh does not say where it is, so give its address",
                                    host->name));
}

/* Its ssh or its folder may be written another way, but must lead to the node that it has. */
static enum grid_status check_place(const struct fleet *fleet, const struct fleet_host *host)
{
    const json_t *applied = fleet_applied_host(fleet, host);
    const char *ssh = cli_text(applied, "ssh"), *folder = cli_text(applied, "folder");
    if (!applied || *cli_text(host->facts, "cluster") ||
        (strcmp(ssh, host->is_local ? "local" : host->entry.ssh) == 0 &&
         strcmp(folder, host->entry.folder ? host->entry.folder : "") == 0))
        return GRID_OK;
    return grid_fail(GRID_ERR_CONFLICT,
                     "%s: its node is not there, but at ssh = %s, in %s. To move it, give the host "
                     "another name, which removes the old node",
                     host->name, ssh, *folder ? folder : "the default folder");
}

enum grid_status fleet_inspect(struct fleet *fleet)
{
    GRID_TRY(fleet_load_release(fleet));
    fleet_each (host, &fleet->hosts)
        grid_outcome_keep(&host->failure, inspect(fleet, host));
    fleet_each (host, &fleet->removed)
        grid_outcome_keep(&host->failure, inspect(fleet, host));
    fleet_each (host, &fleet->hosts) {
        choose_address(fleet, host);
        if (host->failure.status == GRID_OK)
            grid_outcome_keep(&host->failure, check_place(fleet, host));
    }
    return fleet_load_credentials(fleet);
}

static bool is_etcd(const char *store)
{
    return strncmp(store, "etcd://", strlen("etcd://")) == 0;
}

static enum grid_status choose_store(struct fleet *fleet)
{
    const char *given = fleet->defaults.settings.store;
    size_t count = fleet->coordinator_count;
    fleet->runs_etcd = given ? strcasecmp(given, "etcd") == 0 : count > 1;
    if (!fleet->runs_etcd) {
        bool is_sqlite = !given || strcasecmp(given, "sqlite") == 0;
        grid_buffer_printf(&fleet->store, "%s", is_sqlite ? "sqlite" : given);
        if (!is_sqlite && !is_etcd(given))
            return grid_fail(GRID_ERR_INVALID,
                             "invalid store '%s': expected sqlite, etcd, or etcd://HOST:PORT,...",
                             given);
        return is_sqlite && count > 1
                   ? grid_fail(GRID_ERR_INVALID,
                               "SQLite has one coordinator, and %zu hosts have that role", count)
                   : GRID_OK;
    }
    if (count < 3 || count > ETCD_MEMBERS_MAX)
        return grid_fail(GRID_ERR_INVALID,
                         "failover takes 3 to %d coordinators, and the inventory has %zu",
                         ETCD_MEMBERS_MAX, count);
    fleet_each (host, &fleet->hosts)
        if (host->is_coordinator)
            grid_buffer_printf(&fleet->store, "%s%s", fleet->store.end ? "," : "etcd://",
                               fleet_etcd_address(host, false).text);
    return GRID_OK;
}

/* Visits each endpoint of etcd://HOST:PORT,.../KEYS. Begin with no bytes. */
static bool next_endpoint(const char *url, struct grid_bytes *endpoint)
{
    const char *at = endpoint->data ? (const char *)endpoint->data + endpoint->size : NULL;
    if (at ? *at != ',' : !is_etcd(url))
        return false;
    at = at ? at + 1 : url + strlen("etcd://");
    *endpoint = grid_bytes_of(at, strcspn(at, ",/"));
    return true;
}

/* Of the old URL's endpoints: how many there are, and how many the new one has too. */
static size_t count_kept(const char *old, const char *new, size_t *count)
{
    size_t kept = 0;
    *count = 0;
    for (struct grid_bytes one = {0}; next_endpoint(old, &one); ++*count)
        for (struct grid_bytes other = {0}; next_endpoint(new, &other);)
            kept += grid_bytes_equal(one, other);
    return kept;
}

static const char *keys_of(const char *url)
{
    return strchrnul(url + strlen("etcd://"), '/');
}

/* A deploy that was interrupted may have moved the store without saving that. */
static const char *find_store(const struct fleet *fleet)
{
    const char *store = cli_text(fleet->applied, "store");
    fleet_each (host, &fleet->hosts)
        if (!is_etcd(store) && is_etcd(cli_text(host->facts, "store")))
            store = cli_text(host->facts, "store");
    return store;
}

static enum grid_status check_bootstrap_host(const struct fleet *fleet)
{
    const struct fleet_host *bootstrap = fleet->bootstrap;
    if (!bootstrap)
        return grid_fail(GRID_ERR_CONFLICT,
                         "the store is on the host '%s', which must stay a coordinator until the "
                         "cluster has failover",
                         cli_text(fleet->applied, "founder"));
    if (*cli_text(fleet->applied, "store") && !fleet_is_true(bootstrap, "has_store"))
        return grid_fail(
            GRID_ERR_NOT_FOUND,
            "%s: the cluster's store is missing from %s. Put that folder back, or begin anew: "
            "destroy --delete-data, apply, and grid store restore",
            bootstrap->name, cli_text(bootstrap->facts, "home"));
    return GRID_OK;
}

/* The only move that brings the data along is from SQLite to etcd. */
static enum grid_status check_move(struct fleet *fleet)
{
    const char *old = find_store(fleet), *new = grid_buffer_text(&fleet->store);
    size_t count;
    fleet->is_on_etcd = is_etcd(old);
    fleet->moves_store = !fleet->is_on_etcd && is_etcd(new);
    if (!fleet->is_on_etcd)
        return check_bootstrap_host(fleet);
    size_t kept = count_kept(old, new, &count);
    if (kept == 0 || strcmp(keys_of(old), keys_of(new)) != 0)
        return grid_fail(GRID_ERR_CONFLICT,
                         "the cluster's store is %s, and deploy cannot move it to %s: deploy "
                         "under another name, and use grid store backup and restore",
                         old, new);
    return fleet->runs_etcd && 2 * kept <= count
               ? grid_fail(GRID_ERR_CONFLICT, "most of the coordinators must stay as they are: "
                                              "replace them one at a time")
               : GRID_OK;
}

static enum grid_status check_facts(const struct fleet *fleet, const struct fleet_host *host)
{
    const char *owner = cli_text(host->facts, "cluster"),
               *architecture = cli_text(host->facts, "architecture");
    fleet_each (other, &fleet->hosts)
        if (other->line < host->line && strcmp(other->address.text, host->address.text) == 0)
            return grid_fail(GRID_ERR_INVALID,
                             "line %" PRIu64 " gives it the address %s, which '%s' has", host->line,
                             host->address.text, other->name);
    if (strcmp(architecture, grid_architecture()) != 0)
        return grid_fail(GRID_ERR_CONFLICT, "its architecture is %s, and this release is for %s",
                         architecture, grid_architecture());
    if (cli_number(host->facts, "skew") > SKEW_MAX_S)
        return grid_fail(GRID_ERR_CONFLICT, "its clock and this machine's differ by %s: set them",
                         grid_duration_text(1000 * cli_number(host->facts, "skew")).text);
    if (*owner ? strcmp(owner, fleet_id(fleet).text) != 0 : fleet_is_true(host, "has_joined"))
        return grid_fail(
            GRID_ERR_CONFLICT,
            "%s holds a node of another cluster, or of one whose keys are not in this GRID_HOME",
            cli_text(host->facts, "home"));
    if (fleet->runs_etcd && host->is_coordinator && !fleet_is_true(host, "has_etcd"))
        return grid_fail(
            GRID_ERR_NOT_FOUND,
            "a coordinator needs etcd and etcdctl: install etcd-server and etcd-client there");
    return GRID_OK;
}

static enum grid_status choose_action(const struct fleet *fleet, struct fleet_host *host)
{
    struct fleet_stamp stamp;
    GRID_TRY(fleet_make_stamp(fleet, host, &stamp));
    bool is_stamped = *cli_text(host->facts, "release");
    host->action = fleet_is_true(host, "running") ? FLEET_RESTART : FLEET_START;
    if (!*cli_text(host->facts, "cluster")) {
        host->reason = fleet_is_true(host, "has_store") ? "adopted from grid up" : "new";
    } else if (host->action == FLEET_START) {
        host->reason = "stopped";
    } else if (!cli_text_is(host->facts, "release", stamp.release.text)) {
        host->reason = is_stamped ? "new release" : "unfinished";
    } else if (!cli_text_is(host->facts, "settings", stamp.settings.text)) {
        host->reason = "new settings";
    } else {
        bool is_due = !cli_text_is(host->facts, "credential", stamp.credential.text) ||
                      fleet_needs_renewal(fleet, &host->credential);
        host->action = is_due ? FLEET_RENEW : FLEET_KEEP;
        host->reason = is_due ? "its credential, with no restart" : "up to date";
    }
    return GRID_OK;
}

enum grid_status fleet_plan(struct fleet *fleet)
{
    grid_buffer_clear(&fleet->store);
    GRID_TRY(grid_within(choose_store(fleet), "%s", fleet->path));
    GRID_TRY(grid_buffer_status(&fleet->store));
    fleet_each (host, &fleet->hosts)
        if (host->failure.status == GRID_OK)
            GRID_TRY(choose_action(fleet, host));
    return GRID_OK;
}

static enum grid_status preflight(struct fleet *fleet, const struct fleet_host *host)
{
    GRID_CLEANUP(fleet_request_fini) struct fleet_request request = {.sends_release = true};
    const char *port = cli_text(host->facts, "port");
    GRID_TRY(fleet_add_settings(fleet, host, true, &request));
    fleet_add_word(&request, "%s", "");
    if (host->action == FLEET_START || (*port && strcmp(port, host->address.port) != 0))
        fleet_add_word(&request, "%s", host->address.port);
    if (fleet->runs_etcd && host->is_coordinator && !fleet_is_true(host, "etcd_running"))
        for (int for_peers = 0; for_peers < 2; for_peers++)
            fleet_add_word(&request, "%s", fleet_etcd_address(host, for_peers).port);
    return fleet_run(fleet, host, "check", &request);
}

/* Every host is checked, so that one deploy names all that is wrong. */
enum grid_status fleet_check(struct fleet *fleet)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer faults = {0};
    enum grid_status first = GRID_OK;
    fleet_each (host, &fleet->hosts) {
        enum grid_status status = grid_outcome_raise(&host->failure);
        if (status == GRID_OK)
            status = grid_within(check_facts(fleet, host), "%s", host->name);
        if (status == GRID_OK && host->action >= FLEET_START)
            status = preflight(fleet, host);
        if (status != GRID_OK)
            grid_buffer_printf(&faults, "\n%s", grid_last_error());
        first = first ? first : status;
    }
    if (first == GRID_OK)
        return check_move(fleet);
    return grid_fail(first, "not every host is ready, so nothing was changed%s",
                     grid_buffer_text(&faults));
}
