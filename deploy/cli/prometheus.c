/* Every label is bounded: a node reports 256 tasks at most, and the coordinator 100 queues.
 * Counters are by node, so that one node's restart reads as a reset. */
#include "prometheus.h"

#include "base/text.h"
#include "cli.h"

struct sheet {
    struct grid_buffer *out, labels;
    const char *name;
};

static void begin(struct sheet *sheet, const char *name, const char *type, const char *help)
{
    sheet->name = name;
    grid_buffer_printf(sheet->out, "# HELP grid_%s %s.\n# TYPE grid_%s %s\n", name, help, name,
                       type);
}

static void label(struct sheet *sheet, const char *name, const char *value)
{
    struct grid_buffer escaped = {0};
    grid_text_escape(&escaped, grid_bytes_text(value), "");
    grid_buffer_printf(&sheet->labels, "%c%s=\"", sheet->labels.end ? ',' : '{', name);
    for (const char *at = grid_buffer_text(&escaped); *at; at++)
        grid_buffer_printf(&sheet->labels, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    grid_buffer_printf(&sheet->labels, "\"");
    grid_buffer_fini(&escaped);
}

/* With the labels that have been given since the last. */
static void sample(struct sheet *sheet, const char *suffix, double value)
{
    grid_buffer_printf(sheet->out, "grid_%s%s%s%s %.15g\n", sheet->name, suffix,
                       grid_buffer_text(&sheet->labels), sheet->labels.end ? "}" : "", value);
    grid_buffer_clear(&sheet->labels);
}

static double number_of(const json_t *value)
{
    return json_is_true(value) ? 1 : json_number_value(value);
}

static const struct measure {
    const char *name, *type, *part, *field, *help;
} measures[] = {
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
    {"cache_entries", "gauge", "cache", "entries", "Keys in its share of the cache"},
    {"cache_bytes", "gauge", "cache", "size", "Memory that those take"},
    {"cache_hits_total", "counter", "cache", "hits", "Gets that found a value"},
    {"cache_misses_total", "counter", "cache", "misses", "Gets that found none"},
    {"cache_evictions_total", "counter", "cache", "evictions", "Keys dropped for lack of room"},
};

static void write_measure(struct sheet *sheet, const json_t *nodes, const struct measure *measure)
{
    begin(sheet, measure->name, measure->type, measure->help);
    cli_each (node, nodes) {
        const json_t *value = json_object_get(
            measure->part ? json_object_get(node, measure->part) : node, measure->field);
        if (!value || json_is_null(value))
            continue;
        label(sheet, "node", cli_text(node, "address"));
        sample(sheet, "", number_of(value));
    }
}

static void label_task(struct sheet *sheet, const json_t *node, const json_t *task)
{
    label(sheet, "node", cli_text(node, "address"));
    label(sheet, "module", cli_text(task, "module"));
    label(sheet, "task", cli_text(task, "task"));
}

static void write_runs(struct sheet *sheet, const json_t *node, const json_t *task)
{
    static const char *const outcomes[] = {"ok", "failed", "crashed", "timed_out", "cancelled"};
    for (size_t i = 0; i < GRID_COUNT(outcomes); i++) {
        label_task(sheet, node, task);
        label(sheet, "outcome", outcomes[i]);
        sample(sheet, "", (double)cli_number(task, outcomes[i]));
    }
}

/* The node's buckets double, and every other one is enough here. */
static void write_times(struct sheet *sheet, const json_t *node, const json_t *task)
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
        label_task(sheet, node, task);
        label(sheet, "le", bound);
        sample(sheet, "_bucket", count);
    }
    label_task(sheet, node, task);
    sample(sheet, "_sum", (double)cli_number(task, "total_ns") / 1e9);
    label_task(sheet, node, task);
    sample(sheet, "_count", count);
}

static void write_tasks(struct sheet *sheet, const json_t *nodes,
                        void (*write)(struct sheet *, const json_t *, const json_t *))
{
    cli_each (node, nodes)
        cli_each (task, json_object_get(node, "tasks"))
            write(sheet, node, task);
}

static void write_states(struct sheet *sheet, const json_t *counts)
{
    static const char *const states[] = {"ready", "delayed", "leased", "dead"};
    for (size_t i = 0; counts && i < GRID_COUNT(states); i++) {
        if (*cli_text(counts, "channel"))
            label(sheet, "channel", cli_text(counts, "channel"));
        label(sheet, "state", states[i]);
        sample(sheet, "", (double)cli_number(counts, states[i]));
    }
}

static void write_backlog(struct sheet *sheet, const json_t *backlog)
{
    begin(sheet, "job_items", "gauge", "Items of jobs that have not succeeded");
    write_states(sheet, json_object_get(backlog, "jobs"));
    begin(sheet, "messages", "gauge", "Messages in all queues");
    write_states(sheet, json_object_get(backlog, "messages"));
    begin(sheet, "queue_messages", "gauge", "Messages in each of the fullest queues");
    cli_each (queue, json_object_get(backlog, "queues"))
        write_states(sheet, queue);
}

void cli_prometheus_write(const json_t *nodes, struct grid_buffer *out)
{
    struct sheet sheet = {out};
    begin(&sheet, "healthy", "gauge", "Whether a coordinator can write and a node serves");
    sample(&sheet, "", cli_check_health(nodes) == GRID_OK);
    for (size_t i = 0; i < GRID_COUNT(measures); i++)
        write_measure(&sheet, nodes, &measures[i]);
    begin(&sheet, "task_runs_total", "counter", "Runs that have ended in the node's workers");
    write_tasks(&sheet, nodes, write_runs);
    begin(&sheet, "task_run_seconds", "histogram", "How long the runs that returned took");
    write_tasks(&sheet, nodes, write_times);
    write_backlog(&sheet, json_object_get(cli_find_coordinator(nodes), "backlog"));
    grid_buffer_fini(&sheet.labels);
}
