/* What every command is given: its options and arguments, and its connection to the grid. Results
 * go to stdout, and nothing else does. */
#pragma once

#include <grid/admin.h>
#include <grid/bulletin.h>
#include <grid/cache.h>
#include <grid/job.h>
#include <grid/space.h>

#include "base/file.h"
#include "base/options.h"
#include "base/process.h"
#include "base/units.h"
#include "node/settings/settings.h"
#include "wire/json.h"

/* One invocation of the program: every option that any command has, and its arguments. */
struct cli {
    const char *credential;
    bool help, json, yes, force;

    struct grid_settings node;
    const char *role, *prefix;
    struct grid_texts addresses;
    uint64_t expires_ms;

    const char *output, *key, *passphrase_file, *under;
    bool no_activate, local;
    const char *canary, *listen;
    uint64_t trial_ms, interval_ms;
    bool deletes_data;

    uint64_t timeout_ms;
    bool fresh;
    struct grid_texts with, carried;
    const char *data, *on_node; /* the first is `with`, joined */
    const char *lines, *range, *files, *out, *failures;
    const char *table, *columns, *decimal;
    uint64_t block_size;
    bool keep_going, label, unordered;
    const char *task;

    const char *priority, *reply_to, *correlation, *state;
    uint64_t delay_ms, ttl_ms, keep_ms, since_ms, wait_ms, attempts, count, prefetch;
    bool raw, dead, follow, latest;

    const char *loader, *if_equal, *answer;
    struct grid_texts events;
    uint64_t stamp;
    bool if_absent, if_newer, ordered, hold, is_volatile, ids, all;

    char **args; /* those that are no options */
    size_t arg_count;
    char **flags; /* what followed "--", for a command that compiles */
    size_t flag_count;

    struct grid_client *client; /* connected first, for a command that says it needs a node */
    bool misused;               /* the failure is one of usage */
    bool reported;              /* the failure has been printed already */
};

/* Marks a failure as wrong usage. */
static inline enum grid_status cli_misuse(struct cli *cli, enum grid_status status)
{
    cli->misused |= status != GRID_OK;
    return status;
}

#define cli_fail_usage(cli, ...) cli_misuse(cli, grid_fail(GRID_ERR_INVALID, __VA_ARGS__))

static inline enum grid_status cli_misuse_if_invalid(struct cli *cli, enum grid_status status)
{
    return status == GRID_ERR_INVALID ? cli_misuse(cli, status) : status;
}

enum grid_status cli_connect(struct cli *cli);

/* From --credential or GRID_CREDENTIAL. NULL for the local node. */
const char *cli_credential_path(const struct cli *cli);
