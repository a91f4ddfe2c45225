/* The options of all commands. One name means the same thing in each. */
#include "command.h"

#include <assert.h>

#define AT(member) .offset = offsetof(struct cli, member)

/* clang-format off */
const struct grid_option cli_options[] = {
    {"lines", GRID_OPTION_TEXT, AT(lines), "FILE", "One item a line; for a function, its arguments"},
    {"table", GRID_OPTION_TEXT, AT(table), "FILE", "One item a row of a CSV file with a header; gives the table with results"},
    {"columns", GRID_OPTION_TEXT, AT(columns), "A,B,...", "The table's columns that the task takes (default all, in order)"},
    {"decimal", GRID_OPTION_TEXT, AT(decimal), "MARK", "The table's decimal mark, . or , (default , with semicolons)"},
    {"range", GRID_OPTION_TEXT, AT(range), "FIRST:LAST", "One item a whole number, both ends included"},
    {"blocks", GRID_OPTION_SIZE, AT(block_size), "SIZE", "One item a block of stdin; results are joined as they are"},
    {"files", GRID_OPTION_TEXT, AT(files), "DIR_OR_LIST", "One item a file, below a folder or named in a list"},
    {"out", GRID_OPTION_TEXT, AT(out), "DIR", "Write one result file an item"},
    {"label", GRID_OPTION_FLAG, AT(label), NULL, "Put the line or number and a tab before each result"},
    {"unordered", GRID_OPTION_FLAG, AT(unordered), NULL, "Give each result as it finishes, with its label"},
    {"keep-going", GRID_OPTION_FLAG, AT(keep_going), NULL, "Go on after an item fails"},
    {"failures", GRID_OPTION_TEXT, AT(failures), "FILE", "Keep going, and save the failed items for a rerun"},
    {"timeout", GRID_OPTION_DURATION, AT(timeout_ms), "D", "Give up on a call, or a map's item, after this long"},
    {"fresh", GRID_OPTION_FLAG, AT(fresh), NULL, "Run in a new process"},
    {"with", GRID_OPTION_TEXTS, AT(with), "NAME", "Attach this data set; repeatable"},
    {"node", GRID_OPTION_TEXT, AT(on_node), "ADDRESS", "Run on this node, as grid status names it"},
    {"output", GRID_OPTION_TEXT, AT(output), "M.so", "The module to write (default: named after the source)", 'o'},
    {"carry", GRID_OPTION_TEXTS, AT(carried), "LIBRARY", "Link this shared library, and put it in the module; repeatable"},
    {"no-activate", GRID_OPTION_FLAG, AT(no_activate), NULL, "Store it, and leave the active version as it is"},
    {"canary", GRID_OPTION_TEXT, AT(canary), "N%", "Try it on this share of new work first"},
    {"trial", GRID_OPTION_DURATION, AT(trial_ms), "D", "The least time until a canary is promoted (default 30s)"},
    {"local", GRID_OPTION_FLAG, AT(local), NULL, "Run in this process, unconfined, with no node"},
    {"under", GRID_OPTION_TEXT, AT(under), "COMMAND", "Run locally under a tool, such as valgrind or 'gdb --args'"},
    {"key", GRID_OPTION_TEXT, AT(key), "FILE", "The secret key (default: signing.key in GRID_HOME)"},
    {"passphrase-file", GRID_OPTION_TEXT, AT(passphrase_file), "FILE", "Take the key's passphrase from its first line"},
    {"prefix", GRID_OPTION_TEXT, AT(prefix), "P", "Only for modules whose names start with this"},
    {"role", GRID_OPTION_TEXT, AT(role), "ROLE", "viewer, client, admin, node or coordinator"},
    {"address", GRID_OPTION_TEXTS, AT(addresses), "HOST:PORT", "Where to find a node (default: its --listen); repeatable"},
    {"expires", GRID_OPTION_DURATION, AT(expires_ms), "D", "How long it is good for (default 365d)"},
    {"expires", GRID_OPTION_DURATION, AT(expires_ms), "TERM", "How long it is good for from now (default: as long as before)"},
    {"task", GRID_OPTION_TEXT, AT(task), "MODULE.TASK", "A task that returns its input (default demo.echo)"},
    {"task", GRID_OPTION_TEXT, AT(task), "NAME", "Only jobs of this MODULE or MODULE.TASK"},
    {"state", GRID_OPTION_TEXT, AT(state), "STATE", "open, delayed, queued, running, done, failed or cancelled"},
    {"lines", GRID_OPTION_TEXT, AT(lines), "LIST", "One message a line of this file, or of stdin for -"},
    {"priority", GRID_OPTION_TEXT, AT(priority), "N", "Higher goes first (default 0)"},
    {"delay", GRID_OPTION_DURATION, AT(delay_ms), "D", "Hold it back for this long"},
    {"ttl", GRID_OPTION_DURATION, AT(ttl_ms), "D", "Drop it if it then waits this long untaken"},
    {"attempts", GRID_OPTION_COUNT, AT(attempts), "N", "How often each item may be tried (default 3)"},
    {"timeout", GRID_OPTION_DURATION, AT(timeout_ms), "LIMIT", "Fail an item that runs for this long"},
    {"timeout", GRID_OPTION_DURATION, AT(timeout_ms), "WAIT", "Stop waiting after this long; the job goes on"},
    {"key", GRID_OPTION_TEXT, AT(key), "K", "A repeat with the same key adds nothing"},
    {"keep", GRID_OPTION_DURATION, AT(keep_ms), "D", "Drop its results this long after it ends, read or not"},
    {"since", GRID_OPTION_DURATION, AT(since_ms), "D", "Only jobs that were submitted within the last D"},
    {"reply-to", GRID_OPTION_TEXT, AT(reply_to), "CHANNEL", "Where results or replies are put"},
    {"correlation", GRID_OPTION_TEXT, AT(correlation), "ID", "What the replies carry, and are taken by"},
    {"count", GRID_OPTION_COUNT, AT(count), "N", "At most this many"},
    {"wait", GRID_OPTION_DURATION, AT(wait_ms), "D", "Wait this long for a message"},
    {"prefetch", GRID_OPTION_COUNT, AT(prefetch), "N", "Messages to hold at once (default 1)"},
    {"label", GRID_OPTION_FLAG, AT(label), NULL, "Put the correlation id and a tab before each body"},
    {"raw", GRID_OPTION_FLAG, AT(raw), NULL, "Add no newline after a body"},
    {"dead", GRID_OPTION_FLAG, AT(dead), NULL, "The dead letters instead"},
    {"follow", GRID_OPTION_FLAG, AT(follow), NULL, "Go on printing until the job ends", 'f'},
    {"latest", GRID_OPTION_FLAG, AT(latest), NULL, "Run on the version that is active now"},
    {"lines", GRID_OPTION_TEXT, AT(lines), "PAIRS", "A key, a tab and a value on each line of this file"},
    {"lines", GRID_OPTION_TEXT, AT(lines), "KEYS", "One key a line of this file; prints each key, a tab and its value"},
    {"lines", GRID_OPTION_TEXT, AT(lines), "TUPLES", "One tuple a line of this file, or of stdin for -"},
    {"ttl", GRID_OPTION_DURATION, AT(ttl_ms), "LIFE", "Drop it after this long"},
    {"timeout", GRID_OPTION_DURATION, AT(timeout_ms), "LOAD", "Give up on the loader after this long"},
    {"load", GRID_OPTION_TEXT, AT(loader), "MODULE.TASK", "On a miss, call this with the key and keep its result"},
    {"stamp", GRID_OPTION_COUNT, AT(stamp), "N", "Its age by any measure that rises, such as a time or a version"},
    {"if-absent", GRID_OPTION_FLAG, AT(if_absent), NULL, "Only if the key has no value"},
    {"if-newer", GRID_OPTION_FLAG, AT(if_newer), NULL, "Only if --stamp is higher than the key's"},
    {"if-equal", GRID_OPTION_TEXT, AT(if_equal), "OLD", "Only if the key has just this value"},
    {"older-than", GRID_OPTION_COUNT, AT(stamp), "STAMP", "Only copies with a lower stamp"},
    {"with-stamp", GRID_OPTION_FLAG, AT(label), NULL, "Put the stamp and a tab before the value"},
    {"with-channel", GRID_OPTION_FLAG, AT(label), NULL, "Put the channel and a tab before each body"},
    {"ordered", GRID_OPTION_FLAG, AT(ordered), NULL, "In one order for all listeners"},
    {"answer", GRID_OPTION_TEXT, AT(answer), "TEXT", "Answer each question with this"},
    {"wait", GRID_OPTION_DURATION, AT(wait_ms), "TIME", "Stop listening after this long"},
    {"wait", GRID_OPTION_DURATION, AT(wait_ms), "MATCH", "Wait this long for a match"},
    {"hold", GRID_OPTION_FLAG, AT(hold), NULL, "Keep running; the tuple lives as long as this command"},
    {"volatile", GRID_OPTION_FLAG, AT(is_volatile), NULL, "Keep it in memory alone"},
    {"ids", GRID_OPTION_FLAG, AT(ids), NULL, "Print each tuple's id"},
    {"all", GRID_OPTION_FLAG, AT(all), NULL, "Every match"},
    {"all-nodes", GRID_OPTION_FLAG, AT(all), NULL, "Once on every node; prints each address, a tab and its result"},
    {"event", GRID_OPTION_TEXTS, AT(events), "KIND", "Only write, take, expiry, renewal, cancel or return; repeatable"},
    {"count", GRID_OPTION_COUNT, AT(count), "TUPLES", "For space: among so many (default 10000)"},
    {"timeout", GRID_OPTION_DURATION, AT(timeout_ms), "GRACE", "Stop waiting for running tasks after this long"},
    {"follow", GRID_OPTION_FLAG, AT(follow), NULL, "Go on printing what it logs", 'f'},
    {"interval", GRID_OPTION_DURATION, AT(interval_ms), "D", "Time between two views (default 1s)"},
    {"listen", GRID_OPTION_TEXT, AT(listen), "HOST:PORT", "Serve /metrics and /health there, in plain HTTP"},
    {"delete-data", GRID_OPTION_FLAG, AT(deletes_data), NULL, "Also delete the stores, modules and the CA"},
    {"json", GRID_OPTION_FLAG, AT(json), NULL, "Print JSON"},
    {"force", GRID_OPTION_FLAG, AT(force), NULL, "Go on though something would be lost"},
    {"yes", GRID_OPTION_FLAG, AT(yes), NULL, "Do not ask first", 'y'},
    {"credential", GRID_OPTION_TEXT, AT(credential), "FILE", "The cluster (default: GRID_CREDENTIAL, else the local node)"},
    {"help", GRID_OPTION_FLAG, AT(help), NULL, "Print this", 'h'},
    {0},
};
/* clang-format on */

static bool lists(const char *names, const char *name)
{
    size_t size = strlen(name);
    for (const char *at = names; (at = strstr(at, name)); at += size)
        if ((at == names || at[-1] == ' ') && (at[size] == '\0' || at[size] == ' '))
            return true;
    return false;
}

/* Rows of one name differ only in their help. */
static bool is_chosen(const char *names, const struct grid_option *row)
{
    char name[64];
    for (const struct grid_option *earlier = cli_options; earlier < row; earlier++) {
        if (strcmp(earlier->name, row->name) == 0) {
            snprintf(name, sizeof name, "%s:%s", row->name, row->value_name ? row->value_name : "");
            return lists(names, name);
        }
    }
    return lists(names, row->name);
}

void cli_command_options(const struct cli_command *command,
                         struct grid_option table[CLI_OPTIONS_MAX])
{
    size_t count = 0;
    for (const struct grid_option *row = grid_settings_options;
         row->name && (command->traits & CLI_SETTINGS); row++) {
        table[count] = *row;
        table[count++].offset += offsetof(struct cli, node);
    }
    for (const struct grid_option *row = cli_options; row->name; row++)
        if (is_chosen(command->options, row) || lists("credential help", row->name))
            table[count++] = *row;
    assert(count < CLI_OPTIONS_MAX);
    table[count] = (struct grid_option){0};
}
