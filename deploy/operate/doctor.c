/* grid doctor. Each finding names its cause, and what to do about it. */
#include "commands.h"

#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <openssl/x509.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "deploy/access/commands.h"
#include "health.h"
#include "ring/launch.h"

enum { FILES_WANTED = 4096, DISK_WANTED = 1 << 30, SKEW_MAX_S = 30, DIAL_S = 2 };

static json_t *findings;
static const char *subject;
static size_t fault_count;

GRID_PRINTF(2, 0) static void add(const char *verdict, const char *format, va_list arguments)
{
    char text[GRID_MESSAGE_SIZE];
    vsnprintf(text, sizeof text, format, arguments);
    json_array_append_new(findings, json_pack("{ssssso}", "verdict", verdict, "subject", subject,
                                              "finding", grid_json_string(grid_bytes_text(text))));
    fault_count += strcmp(verdict, "fault") == 0;
}

#define FINDING(name, verdict)                                  \
    GRID_PRINTF(1, 2) static void name(const char *format, ...) \
    {                                                           \
        va_list arguments;                                      \
        va_start(arguments, format);                            \
        add(verdict, format, arguments);                        \
        va_end(arguments);                                      \
    }
FINDING(fine, "ok")
FINDING(warn, "warning")
FINDING(fault, "fault")

/* Its exit code, or -1. */
static int try_program(const char *command, const char *argument)
{
    GRID_CLEANUP(grid_argv_fini) struct grid_argv words = {0};
    pid_t pid;
    int end = -1;
    if (command[0] == '/')
        grid_argv_add(&words, "%s", command);
    else
        grid_argv_add_words(&words, command);
    grid_argv_add(&words, "%s", argument);
    if (grid_spawn(&(struct grid_spawn){&words, NULL, (int[]){-1, -1, -1}, 3}, &pid) == GRID_OK)
        waitpid(pid, &end, 0);
    return WIFEXITED(end) ? WEXITSTATUS(end) : -1;
}

static void check_programs(void)
{
    struct grid_path node = {""}, worker = {""};
    const char *chosen = getenv("CC"), *compiler = chosen && *chosen ? chosen : "cc";
    grid_path_installed(&node, "bin/gridd");
    grid_path_installed(&worker, GRID_WORKER_PATH);
    const char *broken = try_program(node.text, "--version") != 0                ? node.text
                         : try_program(worker.text, "--help") != GRID_EXIT_USAGE ? worker.text
                                                                                 : NULL;
    if (broken)
        fault("%s does not start: if it is there, ldd names the libraries that it lacks", broken);
    else
        fine("grid " GRID_VERSION " is whole");
    if (try_program(compiler, "--version") != 0)
        warn("there is no compiler '%s', so grid build will fail: install gcc, or set CC",
             compiler);
}

static void check_private(const char *path)
{
    struct stat info;
    if (stat(path, &info) == 0 && S_ISREG(info.st_mode) && (info.st_mode & 077))
        fault("other users can read the secret key in %s: chmod 600 it, and replace it if they may "
              "have",
              path);
}

static void check_home(void)
{
    static const char *const secrets[] = {"ca.key", CLI_SIGNING_KEY_NAME};
    struct grid_path path;
    struct statvfs disk;
    if (grid_path_in_home(&path, "") != GRID_OK)
        fault("%s", grid_last_error());
    else if (statvfs(path.text, &disk) == 0 &&
             (uint64_t)disk.f_bavail * disk.f_frsize < DISK_WANTED)
        warn("only %s is free under %s: a node refuses puts when its disk is full",
             grid_size_text((uint64_t)disk.f_bavail * disk.f_frsize).text, path.text);
    for (size_t i = 0; i < GRID_COUNT(secrets); i++)
        if (grid_path_in_home(&path, secrets[i]) == GRID_OK)
            check_private(path.text);
}

static void check_machine(void)
{
    struct rlimit files;
    subject = "machine";
    check_programs();
    if (grid_landlock_version() > 0)
        fine("the kernel has Landlock %d, so tasks can be confined", (int)grid_landlock_version());
    else
        warn("the kernel has no Landlock, so a node here needs --no-sandbox: use Linux 5.13 or "
             "later, with landlock in lsm=");
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_max < FILES_WANTED)
        warn("a process may open only %llu files, which limits a node's clients: raise ulimit -Hn",
             (unsigned long long)files.rlim_max);
    check_home();
}

static void check_address(const struct grid_address *address)
{
    struct addrinfo *found;
    if (grid_address_resolve(address, &found) != GRID_OK) {
        warn("%s", grid_last_error());
        return;
    }
    int error = 0;
    for (const struct addrinfo *at = found; at; at = error ? at->ai_next : NULL) {
        GRID_CLEANUP(grid_fd_close) int fd = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){DIAL_S}, sizeof(struct timeval));
        error = connect(fd, at->ai_addr, at->ai_addrlen) == 0 ? 0 : errno;
    }
    freeaddrinfo(found);
    if (error)
        warn("%s: %s", address->text,
             error == ECONNREFUSED  ? "nothing listens there: is the node up, with --listen?"
             : error == EINPROGRESS ? "no answer: the machine is down, or a firewall is in the way"
                                    : strerror(error));
}

/* Returns whether it is worth trying. */
static bool check_credential(const char *path)
{
    GRID_CLEANUP(grid_credential_fini) struct grid_credential credential = {0};
    subject = "credential";
    if (grid_credential_load(path, &credential) != GRID_OK) {
        fault("%s", grid_last_error());
        return false;
    }
    const struct grid_identity *identity = &credential.identity;
    bool is_current = grid_identity_check_expiry(identity, (uint64_t)time(NULL)) == GRID_OK;
    if (is_current)
        fine("'%s' has the role %s, until %s", identity->name, grid_role_name(identity->role),
             grid_time_text(identity->expires_at).text);
    else
        fault("%s", grid_last_error());
    if (X509_cmp_current_time(X509_get0_notBefore(credential.certificate)) > 0)
        fault("it is not valid yet, so this machine's clock is over a day behind");
    check_private(path);
    for (size_t i = 0; i < credential.address_count; i++)
        check_address(&credential.addresses[i]);
    return is_current;
}

static void check_node(const json_t *node, uint64_t asked_at)
{
    const char *address = cli_text(node, "address"), *state = cli_text(node, "state");
    uint64_t clock = cli_number(node, "time");
    if (!cli_is_true(node, "up")) {
        fault("the node at %s is %s: start it, or if it is gone for good use grid node forget",
              address, state);
        return;
    }
    if (strcmp(state, "serving") != 0 && strcmp(state, "faulty") != 0) /* which has its own line */
        warn("the node at %s is %s%s", address, state,
             strcmp(state, "drained") == 0 ? ": grid node resume gives it work" : "");
    if (json_is_false(json_object_get(node, "sandbox")))
        warn("the node at %s runs tasks unconfined, because of --no-sandbox", address);
    if (!cli_text_is(node, "version", GRID_VERSION))
        warn("the node at %s has version %s, and this program " GRID_VERSION, address,
             cli_text(node, "version"));
    if (clock + SKEW_MAX_S < asked_at || clock > (uint64_t)time(NULL) + SKEW_MAX_S)
        warn("the clock of the node at %s says %s: delays and expiry need clocks that agree",
             address, grid_time_text(clock).text);
}

static void on_finding(struct cli_health *health, enum cli_severity severity, const char *text)
{
    (void)health;
    (severity == CLI_WARNING ? warn : fault)("%s", text);
}

static void check_health(const json_t *nodes)
{
    struct cli_health health = {on_finding};
    const json_t *coordinator = cli_find_coordinator(nodes),
                 *etcd = json_object_get(coordinator, "etcd");
    cli_health_review(&health, nodes);
    if (health.counts[CLI_STOPPED] > 0)
        return;
    fine("%zu node%s, with the coordinator at %s", json_array_size(nodes),
         json_array_size(nodes) == 1 ? "" : "s", cli_text(coordinator, "address"));
    if (json_object_get(coordinator, "store_room"))
        fine("the store has room for %s",
             grid_size_text(cli_number(coordinator, "store_room")).text);
    if (cli_number(etcd, "quota"))
        fine("etcd uses %s of its quota of %s", grid_size_text(cli_number(etcd, "used")).text,
             grid_size_text(cli_number(etcd, "quota")).text);
}

static void check_failover(const json_t *nodes)
{
    size_t standby_count = 0;
    cli_each (node, nodes)
        standby_count += strncmp(cli_text(node, "store"), "etcd:", strlen("etcd:")) == 0;
    if (standby_count == 0 && json_array_size(nodes) > 1 && cli_find_coordinator(nodes))
        warn("the store is SQLite, so queues, jobs and the cache stop with the coordinator: "
             "failover takes etcd");
    else if (standby_count > 0 && standby_count < 3)
        warn("only %zu of the nodes that are up can coordinate, and outliving one takes three",
             standby_count);
}

static void check_module(struct cli *cli, const json_t *module)
{
    json_auto_t *report = NULL;
    const char *name = cli_text(module, "name"), *reason = "";
    size_t ready_count = 0;
    if (!*cli_text(module, "active") ||
        cli_fetch(&report, grid_module_show, cli->client, name) != GRID_OK)
        return;
    cli_each (node, json_object_get(report, "nodes")) {
        ready_count += cli_text_is(node, "state", "ready");
        reason = cli_text_is(node, "state", "failed") ? cli_text(node, "reason") : reason;
    }
    if (ready_count == 0 && *reason)
        fault("no node can run %s: %s", name, reason);
}

static enum grid_status check_cluster(struct cli *cli)
{
    json_auto_t *report = NULL, *modules = NULL;
    subject = "cluster";
    GRID_TRY(cli_connect(cli));
    uint64_t asked_at = (uint64_t)time(NULL);
    GRID_TRY(cli_fetch(&report, grid_cluster_figures, cli->client));
    const json_t *nodes = json_object_get(report, "nodes");
    check_health(nodes);
    cli_each (node, nodes)
        check_node(node, asked_at);
    check_failover(nodes);
    cli_warn_of_expiry(cli, nodes, warn);
    const json_t *backlog = json_object_get(cli_find_coordinator(nodes), "backlog");
    uint64_t dead = cli_number(json_object_get(backlog, "messages"), "dead");
    if (dead > 0)
        warn("queues hold %" PRIu64 " dead letters: see grid queue list", dead);

    GRID_TRY(cli_fetch(&modules, grid_module_list, cli->client));
    cli_each (module, modules)
        check_module(cli, module);
    return GRID_OK;
}

enum grid_status cli_doctor(struct cli *cli)
{
    findings = json_array();
    check_machine();
    if ((!cli_credential_path(cli) || check_credential(cli_credential_path(cli))) &&
        check_cluster(cli) != GRID_OK)
        fault("%s", grid_last_error());
    cli_print_report(cli, findings, findings, "verdict subject finding", NULL);
    cli->reported = true;
    return fault_count > 0 ? GRID_ERR_CONFLICT : GRID_OK;
}
