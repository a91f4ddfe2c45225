#include "dashboard.h"

#include <inttypes.h>

#include "commands.h"
#include "health.h"

enum { SECTION_COUNT = 4 };

static const struct cli_column columns[SECTION_COUNT][10] = {
    {{"address", "NODE"},
     {"state", "STATE"},
     {"load", "BUSY", 0, true},
     {"rate", "RUNS/S", 1, true},
     {"calls", "CALLS", 2, true},
     {"workers", "WORKERS", 5, true},
     {"crashed", "CRASHED", 3, true},
     {"uptime", "UP", 6, true},
     {"notes", "NOTES", 4}},
    {{"name", "TASK"},
     {"rate", "RUNS/S", 0, true},
     {"median", "MEDIAN", 1, true},
     {"tail", "P99", 3, true},
     {"runs", "RUNS", 5, true},
     {"failed", "FAILED", 4, true},
     {"crashed", "CRASHED", 2, true}},
    {{"channel", "QUEUE"},
     {"ready", "READY", 0, true},
     {"leased", "LEASED", 2, true},
     {"delayed", "DELAYED", 3, true},
     {"dead", "DEAD", 1, true}},
    {{"id", "CRASH"},
     {"clock", "UTC", 2},
     {"name", "TASK"},
     {"version", "VERSION", 3},
     {"node", "NODE", 4},
     {"cause", "CAUSE", 1}},
};

static void add_to(json_t *object, const char *name, double amount)
{
    json_object_set_new(object, name,
                        json_real(json_number_value(json_object_get(object, name)) + amount));
}

static double runs_of(const json_t *task)
{
    return (double)(cli_number(task, "ok") + cli_number(task, "failed") +
                    cli_number(task, "crashed") + cli_number(task, "timed_out"));
}

static void format_rate(json_t *row)
{
    double rate = json_number_value(json_object_get(row, "speed"));
    cli_set_text(row, "rate", rate > 0 && rate < 10 ? "%.1f" : "%.0f", rate);
}

/* A node that has restarted since then has no previous sample. */
static const json_t *find_previous(const json_t *before, const json_t *node)
{
    cli_each (old, before)
        if (cli_text_is(old, "address", cli_text(node, "address")) &&
            cli_number(old, "pid") == cli_number(node, "pid") &&
            cli_number(old, "uptime_ms") < cli_number(node, "uptime_ms"))
            return old;
    return NULL;
}

static json_t *find_row(json_t *rows_by_name, const json_t *task)
{
    json_auto_t *name = json_sprintf("%s.%s", cli_text(task, "module"), cli_text(task, "task"));
    const char *key = json_string_value(name);
    if (!json_object_get(rows_by_name, key))
        json_object_set_new(rows_by_name, key, json_pack("{sOs[]}", "name", name, "buckets"));
    return json_object_get(rows_by_name, key);
}

static void add_buckets(json_t *sums, const json_t *now, const json_t *then)
{
    for (size_t i = 0; i < json_array_size(now); i++) {
        json_int_t sum = json_integer_value(json_array_get(sums, i)) +
                         json_integer_value(json_array_get(now, i)) -
                         json_integer_value(json_array_get(then, i));
        if (i < json_array_size(sums))
            json_array_set_new(sums, i, json_integer(sum));
        else
            json_array_append_new(sums, json_integer(sum));
    }
}

/* Returns the node's own rate. A node only ever adds to the end of its tasks. */
static double add_tasks(json_t *rows_by_name, const json_t *node, const json_t *previous)
{
    const json_t *tasks = json_object_get(node, "tasks");
    uint64_t elapsed_ms = cli_number(node, "uptime_ms") - cli_number(previous, "uptime_ms");
    double seconds = (double)GRID_MAX(elapsed_ms, 1) / 1000, total = 0;
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        const json_t *task = json_array_get(tasks, i),
                     *then = json_array_get(json_object_get(previous, "tasks"), i);
        json_t *row = find_row(rows_by_name, task);
        double speed = (runs_of(task) - runs_of(then)) / seconds;
        add_to(row, "speed", speed);
        add_to(row, "runs", runs_of(task));
        add_to(row, "failed", (double)(cli_number(task, "failed") + cli_number(task, "timed_out")));
        add_to(row, "crashed", (double)cli_number(task, "crashed"));
        add_buckets(json_object_get(row, "buckets"), json_object_get(task, "buckets"),
                    json_object_get(then, "buckets"));
        total += speed;
    }
    return total;
}

/* The middle of the bucket that holds it, so it is right within a half. */
static json_t *quantile(const json_t *buckets, double share)
{
    double all = 0, below = 0, us = 0.75;
    cli_each (bucket, buckets)
        all += json_number_value(bucket);
    cli_each (bucket, buckets) {
        if (all > 0 && (below += json_number_value(bucket)) >= all * share)
            return us < 1e3   ? json_sprintf("%.0fus", us)
                   : us < 1e6 ? json_sprintf("%.0fms", us / 1e3)
                              : json_sprintf("%.0fs", us / 1e6);
        us *= 2;
    }
    return json_null();
}

static int busiest_first(const json_t *a, const json_t *b)
{
    double first = json_number_value(json_object_get(a, "speed")),
           second = json_number_value(json_object_get(b, "speed"));
    return first != second ? (first < second) - (first > second)
                           : strcmp(cli_text(a, "name"), cli_text(b, "name"));
}

static json_t *list_tasks(json_t *rows_by_name)
{
    json_t *rows = json_array();
    for (void *at = json_object_iter(rows_by_name); at;
         at = json_object_iter_next(rows_by_name, at)) {
        json_t *row = json_object_iter_value(at);
        format_rate(row);
        json_object_set_new(row, "median", quantile(json_object_get(row, "buckets"), 0.5));
        json_object_set_new(row, "tail", quantile(json_object_get(row, "buckets"), 0.99));
        json_array_append(rows, row);
    }
    return cli_sort(rows, busiest_first);
}

/* Those that need looking at come first, since not all may fit. */
static int unhealthy_first(const json_t *a, const json_t *b)
{
    int order = cli_text_is(a, "state", "serving") - cli_text_is(b, "state", "serving");
    return order ? order : strverscmp(cli_text(a, "address"), cli_text(b, "address"));
}

static json_t *describe_node(json_t *node, double speed)
{
    json_t *row = json_copy(node), *notes = json_array();
    if (cli_is_true(node, "coordinator"))
        json_array_append_new(notes, json_string("coordinator"));
    json_array_extend(notes, json_object_get(node, "tags"));
    json_object_set_new(row, "notes", notes);
    if (!cli_is_true(node, "up"))
        return row;
    add_to(row, "speed", speed);
    format_rate(row);
    cli_set_text(row, "load", "%" PRIu64 "/%" PRIu64, cli_number(node, "busy"),
                 cli_number(node, "slots"));
    uint64_t uptime_s = GRID_MAX(cli_number(node, "uptime_ms") / 1000, 1);
    cli_set_text(row, "uptime", "%s", grid_duration_text(uptime_s * 1000).text);
    return row;
}

static json_t *list_queues(const json_t *backlog)
{
    json_t *rows = json_array(), *jobs = json_object_get(backlog, "jobs");
    if (cli_number(jobs, "ready") || cli_number(jobs, "leased") || cli_number(jobs, "delayed") ||
        cli_number(jobs, "dead")) {
        json_object_set_new(jobs, "channel", json_string("(jobs)"));
        json_array_append(rows, jobs);
    }
    json_array_extend(rows, json_object_get(backlog, "queues"));
    return rows;
}

static json_t *list_crashes(const json_t *nodes)
{
    json_t *rows = cli_gather_crashes(nodes);
    cli_each (row, rows) {
        const char *clock = strchr(cli_text(row, "time"), 'T');
        cli_set_text(row, "clock", "%.8s", clock ? clock + 1 : "");
        cli_set_text(row, "name", "%s.%s", cli_text(row, "module"), cli_text(row, "task"));
    }
    return rows;
}

static void draw_summary(struct cli_screen *screen, const json_t *nodes, double speed)
{
    uint64_t up = 0, busy = 0, slots = 0;
    char line[200];
    cli_each (node, nodes) {
        up += cli_is_true(node, "up");
        busy += cli_number(node, "busy");
        slots += cli_number(node, "slots");
    }
    snprintf(line, sizeof line, "%" PRIu64 "/%zu nodes  %" PRIu64 "/%" PRIu64 " slots  %.0f runs/s",
             up, json_array_size(nodes), busy, slots, speed);
    cli_screen_line(screen, line, false);
    if (cli_check_health(nodes) != GRID_OK)
        cli_screen_line(screen, grid_last_error(), true);
}

/* The sections take lines in turn, until each has all that it wants. */
static void draw_sections(struct cli_screen *screen, json_t *sections[SECTION_COUNT])
{
    size_t lines[SECTION_COUNT] = {0}, left = screen->lines_left;
    for (size_t last = 0; left > 0 && left != last;) {
        last = left;
        for (size_t i = 0; i < SECTION_COUNT; i++) {
            size_t step = lines[i] ? 1 : 3; /* at first a gap, the heading and a row */
            if (json_array_size(sections[i]) > 0 && lines[i] < json_array_size(sections[i]) + 2 &&
                step <= left) {
                lines[i] += step;
                left -= step;
            }
        }
    }
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        if (lines[i]) {
            cli_screen_line(screen, "", false);
            cli_screen_table(screen, columns[i], sections[i], lines[i] - 1);
        }
        json_decref(sections[i]);
    }
}

void cli_dashboard_draw(struct cli_screen *screen, const json_t *before, const json_t *nodes)
{
    json_t *tasks = json_object(), *rows = json_array();
    double total = 0;
    cli_each (node, nodes) {
        double speed = add_tasks(tasks, node, find_previous(before, node));
        json_array_append_new(rows, describe_node(node, speed));
        total += speed;
    }
    draw_summary(screen, nodes, total);
    draw_sections(screen,
                  (json_t *[]){cli_sort(rows, unhealthy_first), list_tasks(tasks),
                               list_queues(json_object_get(cli_find_coordinator(nodes), "backlog")),
                               list_crashes(nodes)});
    json_decref(tasks);
}
