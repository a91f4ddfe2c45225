/* grid bench. It uses libgrid as any application would, and checks every reply. */
#include "bench.h"

#include <math.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/did_you_mean.h"
#include "commands.h"
#include "deploy/modules/commands.h"
#include "deploy/operate/commands.h"
#include "deploy/services/call.h"
#include "ring/launch.h"

enum { WINDOW = 4096, SAMPLES_MAX = 1 << 21 };

enum grid_status cli_measure_rate(enum grid_status (*step)(size_t count), size_t count,
                                  double *rate)
{
    for (uint64_t end_ns = grid_now_ns() + CLI_WARM_UP_NS; grid_now_ns() < end_ns;)
        GRID_TRY(step(count));
    uint64_t begin_ns = grid_now_ns(), done = 0;
    for (; grid_now_ns() < begin_ns + CLI_MEASURED_NS; done += count)
        GRID_TRY(step(count));
    *rate = (double)done * 1e9 / (double)(grid_now_ns() - begin_ns);
    return GRID_OK;
}

/* Frees the reply. */
static enum grid_status check(struct grid_reply *reply, uint64_t serial)
{
    bool same = cli_payload_is(grid_reply_bytes(reply), serial);
    grid_reply_free(reply);
    return same ? GRID_OK
                : grid_fail(GRID_ERR_TASK,
                            "the task did not return its input: --task must name an echo");
}

/* With no demo module on the grid, the one that was installed serves without a label. */
static enum grid_status choose_task(struct cli_bench *bench)
{
    struct cli *cli = bench->cli;
    struct grid_task_info info;
    struct grid_path demo;
    GRID_TRY(cli_connect(cli));
    const char *task = cli->task ? cli->task : "demo.echo";
    enum grid_status status = cli_describe(cli, task, &info);
    if (status != GRID_ERR_NOT_FOUND || cli->task) {
        grid_buffer_printf(&bench->task, "%s", task);
        return status;
    }
    GRID_TRY(grid_path_installed(&demo, "lib/grid/plugins/demo.so"));
    return cli_upload_unlabelled(cli, demo.text, "echo", &bench->task);
}

static int ascending(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static enum grid_status measure_latency(struct cli_bench *bench)
{
    static uint64_t samples[SAMPLES_MAX];
    GRID_TRY(choose_task(bench));
    const char *task = grid_buffer_text(&bench->task);
    size_t count = 0;
    uint64_t now = grid_now_ns(), begin = now + CLI_WARM_UP_NS;
    for (uint64_t serial = 0; count == 0 || (now < begin + CLI_MEASURED_NS && count < SAMPLES_MAX);
         serial++) {
        struct cli_payload payload;
        struct grid_reply *reply;
        GRID_TRY(
            grid_call(bench->cli->client, task, cli_payload_fill(&payload, serial), NULL, &reply));
        GRID_TRY(check(reply, serial));
        uint64_t before = now;
        now = grid_now_ns();
        if (before >= begin)
            samples[count++] = now - before;
    }
    qsort(samples, count, sizeof *samples, ascending);
    uint64_t median = samples[count / 2], tail = samples[count * 99 / 100];
    bench->value = (double)median / 1000;
    bench->extras[0] = (double)tail / 1000;
    return GRID_OK;
}

struct pipeline {
    struct grid_future *futures[WINDOW];
    uint64_t started;
};

/* Collects the oldest call, once the window is full, and starts one in its place. */
static enum grid_status slide(struct cli_bench *bench, struct pipeline *pipeline, uint64_t for_ns,
                              double *rate)
{
    const char *task = grid_buffer_text(&bench->task);
    uint64_t begin = grid_now_ns(), count = 0;
    while (pipeline->started % 64 != 0 || grid_now_ns() < begin + for_ns) {
        struct grid_future **place = &pipeline->futures[pipeline->started % WINDOW],
                           *oldest = *place;
        struct cli_payload payload;
        struct grid_reply *reply;
        *place = NULL;
        if (oldest) {
            GRID_TRY(grid_future_collect(oldest, &reply));
            GRID_TRY(check(reply, pipeline->started - WINDOW));
            count++;
        }
        GRID_TRY(grid_call_start(bench->cli->client, task,
                                 cli_payload_fill(&payload, pipeline->started++), NULL, place));
    }
    *rate = round((double)count * 1e9 / (double)(grid_now_ns() - begin));
    return GRID_OK;
}

static enum grid_status measure_throughput(struct cli_bench *bench)
{
    static struct pipeline pipeline;
    GRID_TRY(choose_task(bench));
    enum grid_status status = slide(bench, &pipeline, CLI_WARM_UP_NS, &bench->value);
    if (status == GRID_OK)
        status = slide(bench, &pipeline, CLI_MEASURED_NS, &bench->value);
    for (size_t i = 0; i < WINDOW; i++)
        grid_future_free(pipeline.futures[i]);
    return status;
}

static enum grid_status read_resident(pid_t pid, double *mib)
{
    struct grid_path path;
    struct grid_buffer text = {0};
    GRID_TRY(grid_path_format(&path, "/proc/%d/status", pid));
    enum grid_status status = grid_file_read(path.text, GRID_SMALL_FILE_MAX, &text);
    const char *line = strstr(grid_buffer_text(&text), "VmRSS:");
    if (line)
        *mib = strtod(line + strlen("VmRSS:"), NULL) / 1024;
    else if (status == GRID_OK)
        status = grid_fail(GRID_ERR_SYSTEM, "the node has gone");
    grid_buffer_fini(&text);
    return status;
}

static enum grid_status measure_idle(struct cli_bench *bench)
{
    struct grid_path data;
    struct grid_settings settings = {.no_sandbox = grid_landlock_version() == 0};
    pid_t pid;
    GRID_TRY(grid_path_format(&data, "%s/grid-bench-XXXXXX",
                              getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp"));
    if (!mkdtemp(data.text))
        return grid_fail_errno("cannot make %s", data.text);
    uint64_t begin = grid_now_ns();
    enum grid_status status = cli_start_node(data.text, &settings, &pid);
    bench->extras[0] = (double)(grid_now_ns() - begin) / 1e6;
    if (status == GRID_OK) {
        sleep(1);
        status = read_resident(pid, &bench->value);
        kill(pid, SIGTERM);
        waitpid(pid, NULL, 0);
    }
    grid_folder_remove(data.text);
    return status;
}

static const struct workload {
    const char *name, *unit, *extra_names[8];
    int decimals;
    cli_measure *measure;
} workloads[] = {
    {"call-latency", "us", {"p99"}, 1, measure_latency},
    {"call-throughput", "tasks/s", {0}, 0, measure_throughput},
    {"queue-durable", "messages/s", {"ack_with_take", "pipelined"}, 0, cli_measure_queue},
    {"jobs", "jobs/s", {"singly"}, 0, cli_measure_jobs},
    {"cache",
     "ops/s",
     {"put", "get_64", "put_64", "put_batch", "get_batch", "put_4096", "get_4096", "near"},
     0,
     cli_measure_cache},
    {"bulletin", "deliveries/s", {"batched"}, 0, cli_measure_bulletins},
    {"space", "pairs/s", {"random", "leased"}, 0, cli_measure_space},
    {"idle", "MiB", {"startup_ms"}, 1, measure_idle},
};

static void print_results(const struct workload *workload, const struct cli_bench *bench)
{
    bool json = bench->cli->json;
    printf(json ? "{\"workload\": \"%s\", \"peer\": \"grid\", \"value\": %.*f, \"unit\": \"%s\""
                : "%s: %.*f %s",
           workload->name, workload->decimals, bench->value, workload->unit);
    for (size_t i = 0; i < GRID_COUNT(bench->extras) && workload->extra_names[i]; i++)
        printf(json ? ", \"%s\": %.*f" : ", %s %.*f", workload->extra_names[i], workload->decimals,
               bench->extras[i]);
    puts(json ? "}" : "");
}

static enum grid_status run_workload(struct cli *cli)
{
    struct grid_guess guess = {.wrong = grid_bytes_text(cli->args[0])};
    for (const struct workload *workload = workloads; workload < workloads + GRID_COUNT(workloads);
         workload++) {
        grid_guess_offer(&guess, workload->name);
        if (strcmp(workload->name, cli->args[0]) != 0)
            continue;
        struct cli_bench bench = {.cli = cli};
        enum grid_status status = workload->measure(&bench);
        if (status == GRID_OK)
            print_results(workload, &bench);
        grid_buffer_fini(&bench.task);
        return status;
    }
    return cli_misuse(cli, grid_fail(GRID_ERR_INVALID, "unknown workload '%s': %s", cli->args[0],
                                     grid_guess_text(&guess, "grid help bench lists them")));
}

/* clang-format off */
const struct cli_command cli_bench_commands[] = {
    {"bench", "WORKLOAD", 1, 1, run_workload, 0, "task count:TUPLES json",
     "Measure the grid for a few seconds",
     "call-latency times one 64-byte echo at a time. call-throughput pipelines them. idle starts a\n"
     "node of its own, and gives its resident memory and start-up time. queue-durable puts, takes and\n"
     "acks on 16 connections, on the channel grid.bench: singly, then with each ack joined to the\n"
     "next take, and then so with 64 at a time. jobs submits and collects a batch of echoes, and\n"
     "then single jobs; their results are kept as any others.\n"
     "cache gets and puts singly, 64 deep and in batches, and gets near. bulletin sends to four\n"
     "listeners. space writes a tuple and takes one by key: the newest, any, and any under a lease.\n"
     "These three use the name grid.bench, and leave nothing under it.",
     "grid bench call-latency --json"},
    {0},
};
/* clang-format on */
