#include "health.h"

#include <stdarg.h>

#include "deploy/common/report.h"

enum {
    SLOW_MS = 1000,
    STALLED_MS = 3000,
    IDLE_WAIT_MS = 3000,
    NO_ROOM_SIZE = 64 << 10,
    LITTLE_ROOM_SIZE = 16 << 20
};

GRID_PRINTF(3, 4)
static void find(struct cli_health *health, enum cli_severity severity, const char *format, ...)
{
    char text[GRID_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    health->counts[severity]++;
    if (health->on_finding)
        health->on_finding(health, severity, text);
}

const json_t *cli_find_coordinator(const json_t *nodes)
{
    cli_each (node, nodes)
        if (cli_is_true(node, "coordinator"))
            return node;
    return NULL;
}

enum grid_status cli_check_health(const json_t *nodes)
{
    const json_t *coordinator = cli_find_coordinator(nodes);
    if (!coordinator)
        return grid_fail(GRID_ERR_UNREACHABLE, "there is no coordinator");
    if (!cli_is_true(coordinator, "store_writable"))
        return grid_fail(GRID_ERR_UNREACHABLE, "the store cannot be written");
    cli_each (node, nodes)
        if (cli_text_is(node, "state", "serving"))
            return GRID_OK;
    return grid_fail(GRID_ERR_UNREACHABLE, "no node takes work");
}

/* A store in etcd may be small by choice. */
static uint64_t little_room(const json_t *node)
{
    const json_t *etcd = json_object_get(node, "etcd");
    uint64_t limit = GRID_MIN(cli_number(etcd, "store_size"), cli_number(etcd, "quota") / 4);
    return limit ? GRID_MAX(GRID_MIN(limit / 8, LITTLE_ROOM_SIZE), NO_ROOM_SIZE) : LITTLE_ROOM_SIZE;
}

static void review_store(struct cli_health *health, const json_t *node)
{
    uint64_t stalled_ms = cli_number(node, "store_stalled_ms"),
             slowest_ms = cli_number(node, "store_slowest_ms"),
             room = cli_number(node, "store_room");
    if (stalled_ms >= STALLED_MS)
        find(
            health, CLI_STOPPED,
            "the store is stalled: a commit has taken %s so far, and all durable work waits for it",
            grid_duration_text(stalled_ms).text);
    else if (GRID_MAX(stalled_ms, slowest_ms) >= SLOW_MS)
        find(health, CLI_WARNING, "the store is slow: a commit took %s of late",
             grid_duration_text(GRID_MAX(stalled_ms, slowest_ms)).text);
    if (json_object_get(node, "store_room") && room < little_room(node) &&
        cli_is_true(node, "store_writable"))
        find(health, room < NO_ROOM_SIZE ? CLI_STOPPED : CLI_WARNING,
             "the store is %s, with room for %s: empty some queues or remove some jobs, or give it "
             "more %s",
             room < NO_ROOM_SIZE ? "full" : "nearly full", grid_size_text(room).text,
             json_object_get(node, "etcd") ? "--store-size, quota in etcd or disk" : "disk");
}

static void review_results(struct cli_health *health, const json_t *results)
{
    uint64_t unread = cli_number(results, "unread_size"), most = cli_number(results, "max_size");
    if (most > 0 && unread >= most / 10 * 9)
        find(health, unread >= most ? CLI_DEGRADED : CLI_WARNING,
             "unread results take %s of the --results-size of %s, %s: read or remove some jobs",
             grid_size_text(unread).text, grid_size_text(most).text,
             unread >= most ? "so submits are refused" : "past which submits are refused");
}

static void review_etcd(struct cli_health *health, const json_t *etcd)
{
    uint64_t quota = cli_number(etcd, "quota"), used = cli_number(etcd, "used");
    cli_each (member, json_object_get(etcd, "members"))
        if (*cli_text(member, "fault"))
            find(health, CLI_DEGRADED, "a member of etcd is not well: %s",
                 cli_text(member, "fault"));
    if (quota > 0 && used > quota / 10 * 8) /* free pages are used again, so they do not count */
        find(health, CLI_WARNING,
             "etcd is nearly full, with %s of its quota of %s in use: raise --quota-backend-bytes, "
             "or remove what others keep there",
             grid_size_text(used).text, grid_size_text(quota).text);
}

static const char *explain_waiting(const json_t *node)
{
    uint64_t most = cli_number(node, "max_waiting");
    return most > 0 && cli_number(node, "waiting") >= most
               ? ": as many tasks wait on the grid as its --max-waiting allows"
               : "";
}

/* Returns whether it can run tasks. */
static bool review_node(struct cli_health *health, const json_t *node)
{
    const char *address = cli_text(node, "address"), *fault = cli_text(node, "worker_fault");
    if (*cli_text(node, "store_fault"))
        find(health, CLI_DEGRADED, "the node at %s cannot use the store: %s", address,
             cli_text(node, "store_fault"));
    if (*fault)
        find(health, CLI_DEGRADED, "the node at %s cannot start workers: %s", address, fault);
    if (cli_number(node, "missing_files"))
        find(health, CLI_DEGRADED,
             "the node at %s lacks the files of modules or data sets: grid store check and grid "
             "node logs name those that are missing",
             address);
    if (cli_number(node, "idle_wait_ms") >= IDLE_WAIT_MS)
        find(health, CLI_DEGRADED,
             "work has waited for %s at the node at %s, though slots are free%s",
             grid_duration_text(cli_number(node, "idle_wait_ms")).text, address,
             explain_waiting(node));
    if (cli_number(node, "job_wait_ms") >= IDLE_WAIT_MS)
        find(health, CLI_DEGRADED, "jobs have waited for %s, though slots are free: %s",
             grid_duration_text(cli_number(node, "job_wait_ms")).text,
             *cli_text(node, "job_wait_reason") ? cli_text(node, "job_wait_reason")
                                                : "grid job show says why");
    return !*fault && cli_text_is(node, "state", "serving");
}

/* Without a coordinator, any node that uses etcd can speak for it. */
void cli_health_review(struct cli_health *health, const json_t *nodes)
{
    const json_t *coordinator = cli_find_coordinator(nodes),
                 *etcd = json_object_get(coordinator, "etcd");
    bool can_run = false;
    if (cli_check_health(nodes) != GRID_OK)
        find(health, CLI_STOPPED, "%s", grid_last_error());
    review_store(health, coordinator);
    review_results(health, json_object_get(coordinator, "results"));
    cli_each (node, nodes) {
        can_run |= review_node(health, node);
        etcd = etcd ? etcd : json_object_get(node, "etcd");
    }
    review_etcd(health, etcd);
    if (!can_run && health->counts[CLI_STOPPED] == 0)
        find(health, CLI_STOPPED, "no node can start workers");
}
