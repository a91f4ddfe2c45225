/* Every label is bounded: a node reports 256 tasks at most, and the coordinator 100 queues.
 * Counters are by node, so that one node's restart reads as a reset. */
#include "prometheus.h"

#include "base/text.h"
#include "deploy/common/report.h"
#include "health.h"

struct writer {
    struct grid_buffer *out, labels;
    const char *name;
};

static void begin(struct writer *writer, const char *name, const char *type, const char *help)
{
    writer->name = name;
    grid_buffer_printf(writer->out, "# HELP grid_%s %s.\n# TYPE grid_%s %s\n", name, help, name,
                       type);
}

static void label(struct writer *writer, const char *name, const char *value)
{
    struct grid_buffer escaped = {0};
    grid_text_escape(&escaped, grid_bytes_text(value), "");
    grid_buffer_printf(&writer->labels, "%c%s=\"", writer->labels.end ? ',' : '{', name);
    for (const char *at = grid_buffer_text(&escaped); *at; at++)
        grid_buffer_printf(&writer->labels, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    grid_buffer_printf(&writer->labels, "\"");
    writer->labels.failed |= escaped.failed;
    grid_buffer_fini(&escaped);
}

/* With the labels that have been given since the last. */
static void sample(struct writer *writer, const char *suffix, double value)
{
    grid_buffer_printf(writer->out, "grid_%s%s%s%s %.15g\n", writer->name, suffix,
                       grid_buffer_text(&writer->labels), writer->labels.end ? "}" : "", value);
    writer->out->failed |= writer->labels.failed;
    grid_buffer_clear(&writer->labels);
}

static double number_of(const json_t *value)
{
    return json_is_true(value) ? 1 : json_number_value(value);
}

static const struct metric {
    const char *name, *type, *part, *field, *help;
} node_metrics[] = {
    {"node_up", "gauge", NULL, "up", "Whether the node answers"},
    {"node_coordinator", "gauge", NULL, "coordinator", "Whether it is the coordinator"},
    {"node_slots", "gauge", NULL, "slots", "Tasks that it can run at a time"},
    {"node_busy_slots", "gauge", NULL, "busy", "Slots in use"},
    {"node_workers", "gauge", NULL, "workers", "Worker processes"},
    {"node_calls", "gauge", NULL, "calls", "Calls that it has accepted and not finished"},
    {"node_connections", "gauge", NULL, "connections", "Open connections"},
    {"node_buffered_bytes", "gauge", NULL, "buffered", "Requests and replies that it holds"},
    {"node_credential_expiry_timestamp_seconds", "gauge", NULL, "credential_expires",
     "When its credential ends"},
    {"node_missing_files", "gauge", NULL, "missing_files", "Modules and data sets that it lacks"},
    {"node_idle_wait_seconds", "gauge", NULL, "idle_wait_ms",
     "How long calls have waited there though slots are free"},
    {"job_idle_wait_seconds", "gauge", NULL, "job_wait_ms", "The same for jobs"},
    {"store_room_bytes", "gauge", NULL, "store_room", "New data that the store can take on"},
    {"store_stalled_seconds", "gauge", NULL, "store_stalled_ms",
     "How long the commit under way has taken"},
    {"store_slowest_commit_seconds", "gauge", NULL, "store_slowest_ms",
     "The longest commit of the last minute or two"},
    {"etcd_quota_bytes", "gauge", "etcd", "quota", "The lowest quota of a member of etcd"},
    {"etcd_size_bytes", "gauge", "etcd", "size", "What counts against that, free pages included"},
    {"etcd_used_bytes", "gauge", "etcd", "used", "The part of it that is in use"},
    {"objects", "gauge", "objects", "count", "Objects that it has, or has heard of"},
    {"object_memory_bytes", "gauge", "objects", "memory", "Shared memory that they take"},
    {"object_max_memory_bytes", "gauge", "objects", "max_memory", "The setting object-memory"},
    {"object_disk_bytes", "gauge", "objects", "disk", "Files of those that did not fit there"},
    {"object_max_disk_bytes", "gauge", "objects", "max_disk", "The setting object-disk"},
    {"object_fetched_bytes_total", "counter", "objects", "fetched", "Copied from other nodes"},
    {"results_unread_jobs", "gauge", "results", "unread_jobs",
     "Jobs whose results nobody has read"},
    {"results_unread_bytes", "gauge", "results", "unread_size", "What those results take"},
    {"results_read_bytes", "gauge", "results", "read_size", "Results that make way when needed"},
    {"results_max_bytes", "gauge", "results", "max_size", "The setting results-size"},
    {"results_waiting_bytes", "gauge", "results", "waiting_for_room",
     "Results that wait for room in the store"},
    {"cache_entries", "gauge", "cache", "entries", "Keys in its share of the cache"},
    {"cache_bytes", "gauge", "cache", "size", "Memory that those take"},
    {"cache_hits_total", "counter", "cache", "hits", "Gets that found a value"},
    {"cache_misses_total", "counter", "cache", "misses", "Gets that found none"},
    {"cache_evictions_total", "counter", "cache", "evictions", "Keys dropped for lack of room"},
};

static void write_node_metric(struct writer *writer, const json_t *nodes,
                              const struct metric *metric)
{
    begin(writer, metric->name, metric->type, metric->help);
    cli_each (node, nodes) {
        const json_t *value = json_object_get(
            metric->part ? json_object_get(node, metric->part) : node, metric->field);
        if (!value || json_is_null(value))
            continue;
        label(writer, "node", cli_text(node, "address"));
        sample(writer, "", number_of(value) / (strstr(metric->field, "_ms") ? 1000 : 1));
    }
}

static void write_health(struct writer *writer, const json_t *nodes)
{
    struct cli_health health = {0};
    cli_health_review(&health, nodes);
    begin(writer, "healthy", "gauge", "Whether the store takes changes and a node runs tasks");
    sample(writer, "", health.counts[CLI_STOPPED] == 0);
    begin(writer, "faults", "gauge", "How many faults /health names");
    sample(writer, "", (double)(health.counts[CLI_STOPPED] + health.counts[CLI_DEGRADED]));
    begin(writer, "node_worker_fault", "gauge", "Whether it cannot start workers");
    cli_each (node, nodes) {
        label(writer, "node", cli_text(node, "address"));
        sample(writer, "", *cli_text(node, "worker_fault") != '\0');
    }
    begin(writer, "etcd_member_up", "gauge", "Whether it answers the node, with no alarm");
    cli_each (node, nodes) {
        cli_each (member, json_object_get(json_object_get(node, "etcd"), "members")) {
            label(writer, "node", cli_text(node, "address"));
            label(writer, "member", cli_text(member, "address"));
            sample(writer, "", *cli_text(member, "fault") == '\0');
        }
    }
}

static void label_task(struct writer *writer, const json_t *node, const json_t *task)
{
    label(writer, "node", cli_text(node, "address"));
    label(writer, "module", cli_text(task, "module"));
    label(writer, "task", cli_text(task, "task"));
}

static void write_runs(struct writer *writer, const json_t *node, const json_t *task)
{
    static const char *const outcomes[] = {"ok", "failed", "crashed", "timed_out", "cancelled"};
    for (size_t i = 0; i < GRID_COUNT(outcomes); i++) {
        label_task(writer, node, task);
        label(writer, "outcome", outcomes[i]);
        sample(writer, "", (double)cli_number(task, outcomes[i]));
    }
}

/* The node's buckets double, and every other one is enough here. */
static void write_times(struct writer *writer, const json_t *node, const json_t *task)
{
    const json_t *buckets = json_object_get(task, "buckets");
    double count = 0;
    for (size_t i = 0, last = json_array_size(buckets) - 1; i < json_array_size(buckets); i++) {
        char bound[32] = "+Inf";
        count += json_number_value(json_array_get(buckets, i));
        if (i < last && (i % 2 || i < 4))
            continue;
        if (i < last)
            snprintf(bound, sizeof bound, "%.10g", (double)(1ULL << i) / 1e6);
        label_task(writer, node, task);
        label(writer, "le", bound);
        sample(writer, "_bucket", count);
    }
    label_task(writer, node, task);
    sample(writer, "_sum", (double)cli_number(task, "total_ns") / 1e9);
    label_task(writer, node, task);
    sample(writer, "_count", count);
}

static void write_tasks(struct writer *writer, const json_t *nodes,
                        void (*write)(struct writer *, const json_t *, const json_t *))
{
    cli_each (node, nodes)
        cli_each (task, json_object_get(node, "tasks"))
            write(writer, node, task);
}

static void write_states(struct writer *writer, const json_t *counts)
{
    static const char *const states[] = {"ready", "delayed", "leased", "dead"};
    for (size_t i = 0; counts && i < GRID_COUNT(states); i++) {
        if (*cli_text(counts, "channel"))
            label(writer, "channel", cli_text(counts, "channel"));
        label(writer, "state", states[i]);
        sample(writer, "", (double)cli_number(counts, states[i]));
    }
}

static void write_backlog(struct writer *writer, const json_t *backlog)
{
    begin(writer, "job_items", "gauge", "Items of jobs that have not succeeded");
    write_states(writer, json_object_get(backlog, "jobs"));
    begin(writer, "messages", "gauge", "Messages in all queues");
    write_states(writer, json_object_get(backlog, "messages"));
    begin(writer, "queue_messages", "gauge", "Messages in each of the fullest queues");
    cli_each (queue, json_object_get(backlog, "queues"))
        write_states(writer, queue);
}

void cli_prometheus_write(const json_t *nodes, struct grid_buffer *out)
{
    struct writer writer = {out};
    write_health(&writer, nodes);
    for (size_t i = 0; i < GRID_COUNT(node_metrics); i++)
        write_node_metric(&writer, nodes, &node_metrics[i]);
    begin(&writer, "task_runs_total", "counter", "Runs that have ended in the node's workers");
    write_tasks(&writer, nodes, write_runs);
    begin(&writer, "task_run_seconds", "histogram", "How long the runs that returned took");
    write_tasks(&writer, nodes, write_times);
    write_backlog(&writer, json_object_get(cli_find_coordinator(nodes), "backlog"));
    grid_buffer_fini(&writer.labels);
}
