/* The commands and their options. Help, the manual page and completion all come from here. */
#include "cli.h"

#include <assert.h>

#define AT(member) .offset = offsetof(struct cli, member)

/* clang-format off */
const struct grid_option cli_options[] = {
    {"lines", GRID_OPTION_TEXT, AT(lines), "FILE", "One item a line; for a function, its arguments"},
    {"range", GRID_OPTION_TEXT, AT(range), "FIRST:LAST", "One item a whole number, both ends included"},
    {"blocks", GRID_OPTION_SIZE, AT(block_size), "SIZE", "One item a block of stdin; results are joined as they are"},
    {"files", GRID_OPTION_TEXT, AT(files), "DIR_OR_LIST", "One item a file, below a folder or named in a list"},
    {"out", GRID_OPTION_TEXT, AT(out), "DIR", "Write one result file an item"},
    {"label", GRID_OPTION_FLAG, AT(label), NULL, "Put the line or number and a tab before each result"},
    {"keep-going", GRID_OPTION_FLAG, AT(keep_going), NULL, "Go on after an item fails"},
    {"failures", GRID_OPTION_TEXT, AT(failures), "FILE", "Keep going, and save the failed items for a rerun"},
    {"timeout", GRID_OPTION_DURATION, AT(timeout_ms), "D", "Give up on a call, or a map's item, after this long"},
    {"fresh", GRID_OPTION_FLAG, AT(fresh), NULL, "Run in a new process"},
    {"with", GRID_OPTION_TEXTS, AT(with), "NAME", "Attach this data set; repeatable"},
    {"node", GRID_OPTION_TEXT, AT(on), "ADDRESS", "Run on this node, as grid status names it"},
    {"output", GRID_OPTION_TEXT, AT(output), "M.so", "The module to write (default: named after the source)", 'o'},
    {"no-activate", GRID_OPTION_FLAG, AT(no_activate), NULL, "Store it, and leave the active version as it is"},
    {"local", GRID_OPTION_FLAG, AT(local), NULL, "Run in this process, unconfined, with no node"},
    {"under", GRID_OPTION_TEXT, AT(under), "COMMAND", "Run locally under a tool, such as valgrind or 'gdb --args'"},
    {"key", GRID_OPTION_TEXT, AT(key), "FILE", "The secret key (default: signing.key in GRID_HOME)"},
    {"passphrase-file", GRID_OPTION_TEXT, AT(passphrase_file), "FILE", "Take the key's passphrase from its first line"},
    {"prefix", GRID_OPTION_TEXT, AT(prefix), "P", "Only for modules whose names start with this"},
    {"role", GRID_OPTION_TEXT, AT(role), "ROLE", "viewer, client, admin, node or coordinator"},
    {"address", GRID_OPTION_TEXTS, AT(addresses), "HOST:PORT", "Where to find a node (default: its --listen); repeatable"},
    {"expires", GRID_OPTION_DURATION, AT(expires_ms), "D", "How long it is good for (default 365d)"},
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
    {"json", GRID_OPTION_FLAG, AT(json), NULL, "Print JSON"},
    {"yes", GRID_OPTION_FLAG, AT(yes), NULL, "Do not ask first", 'y'},
    {"credential", GRID_OPTION_TEXT, AT(credential), "FILE", "The cluster (default: GRID_CREDENTIAL, else the local node)"},
    {"help", GRID_OPTION_FLAG, AT(help), NULL, "Print this", 'h'},
    {0},
};

const struct cli_command cli_commands[] = {
    {"up", "", 0, 0, cli_up, CLI_SETTINGS, "",
     "Start the local node in the background",
     "Returns once it serves. A first run also does grid init, unless it has --join. Settings that\n"
     "should last go into node/gridd.ini in GRID_HOME, as NAME = VALUE; the node's log is beside it.",
     "grid up --slots 8 --listen 0.0.0.0:7400"},
    {"down", "", 0, 0, cli_down, 0, "",
     "Drain and stop the local node",
     "Calls that it has accepted may finish, for up to its --drain-timeout.",
     "grid down"},
    {"status", "", 0, 0, cli_status, CLI_CONNECTS, "json",
     "Show the nodes and their load", NULL,
     "grid status --json"},
    {"node forget", "ADDRESS", 1, 1, cli_node_forget, CLI_CONNECTS, "",
     "Take a node that is gone for good off the lists",
     "Modules and data sets must reach most of the nodes that may coordinate, those that are down\n"
     "included, until they are forgotten.",
     "grid node forget 10.0.0.3:7400"},
    {"init", "", 0, 0, cli_init, 0, "",
     "Make the CA, a signing key and the node's credential",
     "Makes only what is missing from GRID_HOME. It is needed just to run gridd by hand.",
     "grid init && gridd"},

    {"new", "NAME", 1, 1, cli_new, 0, "",
     "Make a working module project", NULL,
     "grid new pricing"},
    {"build", "SOURCE... [-- COMPILER_FLAG...]", 1, CLI_ANY, cli_build, CLI_COMPILES, "output",
     "Compile C or C++ into a module",
     "Uses CC or CXX, optimised and with debug information. It needs no node.",
     "grid build squeeze.c -o squeeze.so -- -lz"},
    {"key new", "FILE", 1, 1, cli_key_new, 0, "passphrase-file",
     "Make a signing key, as FILE and FILE.pub",
     "Prints its id. On a terminal it asks for a passphrase. The files are in minisign's format.",
     "grid key new release.key"},
    {"sign", "M.so", 1, 1, cli_sign, 0, "key passphrase-file",
     "Sign a module, as M.so.minisig",
     "It needs no node.",
     "grid sign pricing.so --key release.key"},
    {"push", "M.so | SOURCE... [-- COMPILER_FLAG...]", 1, CLI_ANY, cli_push, CLI_CONNECTS | CLI_COMPILES,
     "no-activate key passphrase-file json",
     "Store a module on the grid and activate it",
     "A source is built and signed first; M.so needs its M.so.minisig. A version becomes active only\n"
     "if it is the highest and has not been rolled back. Pushing the same bytes again succeeds, and\n"
     "adds their signature.",
     "grid push pricing/pricing.c"},
    {"run", "SOURCE TASK [ARG...] [-- COMPILER_FLAG...]", 2, CLI_ANY, cli_run_source, CLI_COMPILES,
     "local under timeout with key passphrase-file",
     "Build, sign and call, without activating",
     "For the edit loop: the version need not change, and no other caller sees the module. SOURCE\n"
     "may also be a built module. More sources go after --. For an ARG that starts with a dash, use\n"
     "stdin, or push the module and call it.",
     "grid run pricing/pricing.c square 12"},

    {"call", "MODULE.TASK [ARG...]", 1, CLI_ANY, cli_call, CLI_CONNECTS, "timeout fresh with node all-nodes",
     "Call a task and print its result",
     "A function takes ARGs. A bytes task takes one ARG, or else stdin, and its result is printed\n"
     "unchanged. MODULE@VERSION.TASK calls a version that is not active. What the task prints goes\n"
     "to stderr, and Ctrl-C cancels it. Put -- before an ARG that starts with a dash.",
     "grid call demo.add 3 4"},
    {"map", "MODULE.TASK --lines FILE | --range A:B | --files DIR | --blocks SIZE < FILE", 1, 1, cli_map, CLI_CONNECTS,
     "lines range blocks files out label keep-going failures timeout fresh with node",
     "Call a task for each of many items, results in order",
     "Give one of --lines, --range, --blocks and --files. A FILE or list of - is stdin. A function's\n"
     "arguments are separated by spaces or tabs; put a str that holds one in double quotes. A file's\n"
     "result is printed after its path and a tab. A failed item prints no result. Rerun what\n"
     "--failures saved with --lines, or for files with --files.",
     "grid map gzip.compress --blocks 1MiB < big.csv > big.csv.gz"},

    {"submit", "MODULE.TASK [ARG... | --lines FILE | --range A:B | --files DIR]", 1, CLI_ANY, cli_submit, CLI_CONNECTS,
     "lines range files priority delay attempts timeout:LIMIT fresh with key:K reply-to correlation",
     "Queue a job, or a batch, and print its id",
     "It is on disk when this returns, and stays on the version that is active now. Arguments are as\n"
     "for call, and items as for map. A batch is submitted whole or not at all.",
     "grid job wait $(grid submit demo.add 3 4)"},
    {"job wait", "ID", 1, 1, cli_job_wait, CLI_CONNECTS, "out label timeout:WAIT",
     "Wait for a job and print its results",
     "It ends as call would, or for a batch as map --keep-going would. Ctrl-C leaves the job running,\n"
     "and the results can be collected again.",
     "grid job wait 12 --label > prices.tsv"},
    {"job show", "ID", 1, 1, cli_job_show, CLI_CONNECTS, "json",
     "Show a job's state, and what it is waiting for", NULL,
     "grid job show 12"},
    {"job list", "", 0, 0, cli_job_list, CLI_CONNECTS, "state task:NAME count json",
     "List jobs, newest first", NULL,
     "grid job list --state failed --task pricing"},
    {"job logs", "ID", 1, 1, cli_job_logs, CLI_CONNECTS, "follow",
     "Print what a job has printed", NULL,
     "grid job logs 12 --follow"},
    {"job cancel", "ID", 1, 1, cli_job_cancel, CLI_CONNECTS, "",
     "Stop a job",
     "The results that it has are kept, and grid job retry goes on with the rest.",
     "grid job cancel 12"},
    {"job retry", "ID", 1, 1, cli_job_retry, CLI_CONNECTS, "latest",
     "Run again the items that failed or were cancelled", NULL,
     "grid job retry 12 --latest"},

    {"queue put", "CHANNEL [BODY]", 1, 2, cli_queue_put, CLI_CONNECTS,
     "lines:LIST priority delay ttl key:K reply-to correlation",
     "Put a message on a queue",
     "With no BODY it is all of stdin. It is on disk when this returns.",
     "grid queue put orders 'buy 100 XYZ' --priority 5"},
    {"queue take", "CHANNEL", 1, 1, cli_queue_take, CLI_CONNECTS, "count wait raw correlation label:",
     "Take messages and print them, one a line",
     "Each is acknowledged once it is written. It waits only for the first, and exits 3 with none.",
     "grid queue take orders --count 10 --wait 5s"},
    {"queue consume", "CHANNEL -- COMMAND [ARG...]", 2, CLI_ANY, cli_queue_consume, CLI_CONNECTS, "count prefetch",
     "Run a command for each message",
     "The body is its stdin. Exit 0 acknowledges the message; anything else retries it after a\n"
     "backoff. If the message names a reply channel, the command's stdout is the reply.",
     "grid queue consume orders -- ./book-order"},
    {"queue request", "CHANNEL [BODY]", 1, 2, cli_queue_request, CLI_CONNECTS, "wait priority ttl",
     "Put a request and print its reply",
     "It waits for 30s unless told otherwise.",
     "grid queue request sums '3 4'"},
    {"queue bind", "CHANNEL MODULE.TASK", 2, 2, cli_queue_bind, CLI_CONNECTS, "",
     "Have the grid run a task for each message",
     "The result goes to the message's reply channel. For a function, body and reply are text.",
     "grid queue bind sums demo.add"},
    {"queue unbind", "CHANNEL", 1, 1, cli_queue_bind, CLI_CONNECTS, "",
     "Stop running a task for a queue", NULL,
     "grid queue unbind sums"},
    {"queue list", "", 0, 0, cli_queue_list, CLI_CONNECTS, "json",
     "List the queues", NULL,
     "grid queue list"},
    {"queue stats", "CHANNEL", 1, 1, cli_queue_stats, CLI_CONNECTS, "json",
     "Show a queue's counts and settings", NULL,
     "grid queue stats orders"},
    {"queue peek", "CHANNEL", 1, 1, cli_queue_peek, CLI_CONNECTS, "count dead json",
     "Show the next messages without taking them",
     "It shows ten unless told otherwise. A dead letter comes with its reason.",
     "grid queue peek orders --dead"},
    {"queue requeue", "CHANNEL [ID]", 1, 2, cli_queue_requeue, CLI_CONNECTS, "",
     "Make one dead letter, or all, ready again",
     "Prints how many.",
     "grid queue requeue orders"},
    {"queue purge", "CHANNEL", 1, 1, cli_queue_purge, CLI_CONNECTS, "dead yes",
     "Delete the waiting messages",
     "Prints how many. Those that are leased stay.",
     "grid queue purge orders --dead"},
    {"queue pause", "CHANNEL", 1, 1, cli_queue_pause, CLI_CONNECTS, "",
     "Let nothing be taken; puts go on", NULL,
     "grid queue pause orders"},
    {"queue resume", "CHANNEL", 1, 1, cli_queue_resume, CLI_CONNECTS, "",
     "End a pause", NULL,
     "grid queue resume orders"},
    {"queue set", "CHANNEL SETTING VALUE", 3, 3, cli_queue_set, CLI_CONNECTS, "",
     "Change a queue's setting",
     "The settings are max-count, max-size, attempts (5), backoff (500ms), ttl, key-window (1h) and\n"
     "volatile (no). A VALUE of 'default' resets one.",
     "grid queue set orders max-size 1GiB"},

    {"cache put", "CHANNEL KEY [VALUE]", 1, 3, cli_cache_put, CLI_CONNECTS,
     "ttl:LIFE stamp if-absent if-newer if-equal lines:PAIRS",
     "Put a value in the cache",
     "With no VALUE it is all of stdin. If a condition does not hold, it says so and exits 1.",
     "grid cache put prices XYZ 101.5 --ttl 30s"},
    {"cache get", "CHANNEL KEY", 1, 2, cli_cache_get, CLI_CONNECTS,
     "load ttl:LIFE timeout:LOAD with-stamp lines:KEYS",
     "Print a cached value",
     "It is printed unchanged. A miss exits 3. A loader runs once, however many ask.",
     "grid cache get sums '3 4' --load demo.add --ttl 5m"},
    {"cache extract", "CHANNEL KEY", 2, 2, cli_cache_extract, CLI_CONNECTS, "with-stamp",
     "Remove a cached value and print it", NULL,
     "grid cache extract prices XYZ"},
    {"cache invalidate", "CHANNEL KEY", 2, 2, cli_cache_invalidate, CLI_CONNECTS, "older-than",
     "Drop a key, and every client's copy of it", NULL,
     "grid cache invalidate prices XYZ --older-than 1700000000"},
    {"cache clear", "CHANNEL", 1, 1, cli_cache_clear, CLI_CONNECTS, "yes",
     "Drop all of a channel's keys", NULL,
     "grid cache clear prices"},
    {"cache listen", "CHANNEL", 1, 1, cli_cache_listen, CLI_CONNECTS, "count wait:TIME json",
     "Print each key as it changes",
     "An empty line stands for all of them.",
     "grid cache listen prices"},
    {"cache stats", "[CHANNEL]", 0, 1, cli_cache_stats, CLI_CONNECTS, "json",
     "Show the cache's size, hits, misses and evictions", NULL,
     "grid cache stats"},

    {"bulletin send", "CHANNEL [BODY]", 1, 2, cli_bulletin_send, CLI_CONNECTS, "lines:LIST ordered reply-to",
     "Send a bulletin to whoever listens now",
     "With no BODY it is all of stdin. It is not stored.",
     "grid bulletin send prices.eu.XYZ 101.5"},
    {"bulletin listen", "CHANNEL", 1, 1, cli_bulletin_listen, CLI_CONNECTS,
     "count wait:TIME with-channel answer json",
     "Print bulletins, one a line",
     "A part of CHANNEL may be * for any one part, and the last ** for one or more. It says \"listening\"\n"
     "on stderr once it is, and \"gap\" wherever it may have missed some.",
     "grid bulletin listen 'prices.**' --with-channel"},
    {"bulletin ask", "CHANNEL [BODY]", 1, 2, cli_bulletin_ask, CLI_CONNECTS, "count wait:TIME json",
     "Send a question and print the answers",
     "It gathers them for a second unless told otherwise, and exits 3 with none.",
     "grid bulletin ask roll.call who --wait 2s"},

    {"space write", "SPACE [JSON]", 1, 2, cli_space_write, CLI_CONNECTS,
     "lines:TUPLES ttl:LIFE hold volatile ids",
     "Write a tuple: a JSON array or object",
     "With no JSON it is stdin. It is on disk when this returns.",
     "grid space write work '[\"resize\", 7, \"cat.png\"]'"},
    {"space read", "SPACE TEMPLATE", 2, 2, cli_space_read, CLI_CONNECTS, "wait:MATCH count all ids",
     "Print the oldest tuple that matches",
     "An array matches arrays of its length, an object those with at least its fields, and null anything.\n"
     "The tests are {\"$type\": \"string\"}, {\"$range\": [1, 9]}, {\"$prefix\": \"a\"}, {\"$regex\": \"^a.c$\"}\n"
     "and {\"$eq\": VALUE}. With no match it exits 3.",
     "grid space read work '[\"resize\", {\"$range\": [1, 9]}, null]'"},
    {"space take", "SPACE TEMPLATE", 2, 2, cli_space_take, CLI_CONNECTS, "wait:MATCH count all ids",
     "Remove the oldest tuple that matches, and print it",
     "The take is confirmed once the tuple is written out. It waits only for the first.",
     "grid space take work '[\"resize\", null, null]' --wait 5s"},
    {"space count", "SPACE [TEMPLATE]", 1, 2, cli_space_count, CLI_CONNECTS, "",
     "Print how many tuples match", NULL,
     "grid space count work '{\"state\": \"failed\"}'"},
    {"space renew", "SPACE ID", 2, 2, cli_space_renew, CLI_CONNECTS, "ttl:LIFE",
     "Give a tuple a new time to live",
     "The option --ids of write, read and take prints ids.",
     "grid space renew services 12 --ttl 30s"},
    {"space cancel", "SPACE ID", 2, 2, cli_space_cancel, CLI_CONNECTS, "",
     "Remove a tuple by its id", NULL,
     "grid space cancel services 12"},
    {"space notify", "SPACE [TEMPLATE]", 1, 2, cli_space_notify, CLI_CONNECTS, "event count wait:TIME json",
     "Print what becomes of matching tuples",
     "Each line has a sequence number, the event and the tuple, with tabs between.",
     "grid space notify work --event write --event take"},
    {"space purge", "SPACE [TEMPLATE]", 1, 2, cli_space_purge, CLI_CONNECTS, "yes",
     "Delete the tuples that match",
     "Prints how many. Those that are taken stay.",
     "grid space purge work"},
    {"space list", "", 0, 0, cli_space_list, CLI_CONNECTS, "json",
     "List the spaces", NULL,
     "grid space list"},

    {"data put", "NAME FILE", 2, 2, cli_data_put, CLI_CONNECTS, "",
     "Store a file as a data set",
     "It replaces one of that name, for work that is accepted from now on. A FILE of - is stdin. Attach\n"
     "it to a call, map or submit with --with; a task reads it with grid_task_data.",
     "grid data put curves curves.bin"},
    {"data get", "NAME [FILE]", 1, 2, cli_data_get, CLI_CONNECTS, "",
     "Write a data set to a file, or to stdout", NULL,
     "grid data get curves curves.bin"},
    {"data list", "", 0, 0, cli_data_list, CLI_CONNECTS, "json",
     "List the data sets", NULL,
     "grid data list"},
    {"data remove", "NAME", 1, 1, cli_data_remove, CLI_CONNECTS, "yes",
     "Remove a data set", NULL,
     "grid data remove curves"},

    {"store backup", "FILE", 1, 1, cli_store_backup, CLI_CONNECTS, "",
     "Save the store and its modules, while the grid runs",
     "A FILE of - is stdout. It holds no secret key: keep a copy of GRID_HOME's own files too.",
     "grid store backup nightly.backup"},
    {"store restore", "FILE", 1, 1, cli_store_restore, CLI_CONNECTS, "yes",
     "Replace the store with a backup",
     "Nothing changes unless the whole backup is sound. What is revoked now stays revoked.",
     "grid store restore nightly.backup"},
    {"store check", "[FILE]", 0, 1, cli_store_check, 0, "",
     "Verify every record and module of the store, or a backup", NULL,
     "grid store check"},

    {"module list", "", 0, 0, cli_module_list, CLI_CONNECTS, "json",
     "List the modules", NULL,
     "grid module list"},
    {"module show", "NAME", 1, 1, cli_module_show, CLI_CONNECTS, "json",
     "Show a module's versions, signers and tasks", NULL,
     "grid module show demo"},
    {"module activate", "NAME VERSION", 2, 2, cli_module_activate, CLI_CONNECTS, "",
     "Make a stored version the active one", NULL,
     "grid module activate pricing 1.2.0"},
    {"module rollback", "NAME", 1, 1, cli_module_rollback, CLI_CONNECTS, "",
     "Go back to the version that was active before",
     "Pushing the newer version again does not undo this; grid module activate does.",
     "grid module rollback pricing"},
    {"module remove", "NAME [VERSION]", 1, 2, cli_module_remove, CLI_CONNECTS, "yes",
     "Remove a version, or a whole module",
     "Calls and maps that have been accepted still finish. The version number stays taken.",
     "grid module remove pricing 1.0.0"},

    {"trust add", "PUBLIC_KEY_FILE", 1, 1, cli_trust_add, CLI_CONNECTS, "prefix",
     "Trust a signing key",
     "Prints its id. Adding a key again sets its prefix anew.",
     "grid trust add risk-team.key.pub --prefix risk-"},
    {"trust list", "", 0, 0, cli_trust_list, CLI_CONNECTS, "json",
     "List the signing keys", NULL,
     "grid trust list"},
    {"trust revoke", "KEY_ID", 1, 1, cli_trust_revoke, CLI_CONNECTS, "yes",
     "Revoke a signing key, for good",
     "Modules that no other trusted key has signed stop at once. To rotate a key with no failed\n"
     "call, first add the new one, and sign and push each module with it.",
     "grid trust revoke 6F2A90C1D4B7E358"},

    {"access issue", "NAME", 1, 1, cli_access_issue, CLI_CONNECTS, "role address expires",
     "Print a new credential",
     "It is signed with the CA's key in GRID_HOME and recorded on the node. It holds a private key.",
     "grid access issue laptop --role client > laptop.credential"},
    {"access list", "", 0, 0, cli_access_list, CLI_CONNECTS, "json",
     "List the credentials that were issued", NULL,
     "grid access list"},
    {"access revoke", "NAME", 1, 1, cli_access_revoke, CLI_CONNECTS, "yes",
     "Revoke the credentials issued under a name",
     "Their connections are closed and their calls cancelled.",
     "grid access revoke laptop"},

    {"bench", "WORKLOAD", 1, 1, cli_bench, 0, "task count:TUPLES json",
     "Measure the grid for a few seconds",
     "call-latency times one 64-byte echo at a time. call-throughput pipelines them. idle starts a\n"
     "node of its own, and gives its resident memory and start-up time. queue-durable puts, takes and\n"
     "acks on 16 connections, singly and then 64 at a time, on the channel grid.bench. jobs submits\n"
     "and collects a batch of echoes, and then single jobs; their results are kept as any others.\n"
     "cache gets and puts, singly and 64 deep, and gets from a near cache. bulletin sends to four\n"
     "listeners. space writes a tuple and takes one by key: the newest, any, and any under a lease.\n"
     "These three use the name grid.bench, and leave nothing under it.",
     "grid bench call-latency --json"},
    {"manual", "", 0, 0, cli_manual, 0, "",
     "Print the manual page, in roff", NULL,
     "grid manual | man -l -"},
    {"completion", "bash | zsh", 1, 1, cli_completion, 0, "",
     "Print a shell's completion script", NULL,
     "source <(grid completion bash)"},
    {"version", "", 0, 0, cli_version, 0, "",
     "Print the version", NULL,
     "grid version"},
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
