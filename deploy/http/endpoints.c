#include "endpoints.h"

#include <microhttpd.h>
#include <pthread.h>

#include "base/list.h"
#include "deploy/common/report.h"
#include "deploy/operate/health.h"
#include "deploy/operate/prometheus.h"

/* A request to the cluster. It runs on a thread of its own, so that an HTTP request can stop
 * waiting while the client goes on to find a node that answers. */
struct query {
    enum grid_status (*send)(struct grid_client *client, struct grid_reply **report);
    time_t timeout_s;
    pthread_mutex_t lock; /* held by the request that waits for it */
    bool is_running;
    pthread_t thread;
    struct timespec due;
    struct grid_client *client; /* these three are the thread's while it is open */
    json_t *report;
    struct grid_outcome outcome;
};

/* A node gives its peers 3 s for their status, and one that is silent must not fail the check. */
static struct query health = {grid_cluster_status, 4, PTHREAD_MUTEX_INITIALIZER};
static struct query metrics = {grid_cluster_figures, 30, PTHREAD_MUTEX_INITIALIZER};

static void *run_query(void *argument)
{
    struct query *query = argument;
    struct grid_reply *reply;
    enum grid_status status = query->client ? GRID_OK : grid_connect(NULL, &query->client);
    json_decref(query->report);
    if (status == GRID_OK)
        status = query->send(query->client, &reply);
    grid_outcome_keep(&query->outcome, cli_decode(status, &reply, &query->report));
    return NULL;
}

/* While one is overdue, it fails at once. An answer that came too late is stale, and is not used.
 */
static enum grid_status await(struct query *query, json_t **report)
{
    if (!query->is_running || pthread_tryjoin_np(query->thread, NULL) == 0) {
        clock_gettime(CLOCK_MONOTONIC, &query->due);
        query->due.tv_sec += query->timeout_s;
        if (!(query->is_running = pthread_create(&query->thread, NULL, run_query, query) == 0))
            return grid_fail(GRID_ERR_SYSTEM, "cannot start a thread");
    }
    if (pthread_clockjoin_np(query->thread, NULL, CLOCK_MONOTONIC, &query->due) != 0)
        return grid_fail(GRID_ERR_TIMEOUT, "no node has answered within %ds",
                         (int)query->timeout_s);
    query->is_running = false;
    *report = query->report;
    query->report = NULL;
    return grid_outcome_raise(&query->outcome);
}

static enum grid_status fetch(struct query *query, json_t **report)
{
    pthread_mutex_lock(&query->lock);
    enum grid_status status = await(query, report);
    pthread_mutex_unlock(&query->lock);
    return status;
}

static void query_fini(struct query *query)
{
    if (query->is_running)
        pthread_join(query->thread, NULL);
    grid_disconnect(query->client);
}

struct findings {
    struct cli_health health;
    struct grid_buffer lines;
};

static void on_finding(struct cli_health *review, enum cli_severity severity, const char *text)
{
    grid_buffer_printf(&GRID_OWNER(review, struct findings, health)->lines, "%s%s\n",
                       severity == CLI_WARNING ? "warning: " : "", text);
}

/* Returns whether the cluster takes work. */
static bool write_health(const json_t *nodes, struct grid_buffer *body)
{
    struct findings findings = {{on_finding}};
    const size_t *counts = findings.health.counts;
    cli_health_review(&findings.health, nodes);
    if (counts[CLI_STOPPED] == 0)
        grid_buffer_printf(body, counts[CLI_DEGRADED] > 0 ? "degraded\n" : "ok\n");
    grid_buffer_append(body, grid_buffer_bytes(&findings.lines));
    grid_buffer_fini(&findings.lines);
    return counts[CLI_STOPPED] == 0;
}

unsigned cli_http_answer(const char *method, const char *url, struct grid_buffer *body)
{
    json_auto_t *report = NULL;
    bool wants_metrics = strcmp(url, "/metrics") == 0;
    if ((!wants_metrics && strcmp(url, "/health") != 0) ||
        (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)) {
        grid_buffer_printf(body, "GET /metrics or /health\n");
        return MHD_HTTP_NOT_FOUND;
    }
    enum grid_status status = fetch(wants_metrics ? &metrics : &health, &report);
    bool is_healthy = status == GRID_OK;
    if (status != GRID_OK)
        grid_buffer_printf(body, "%s\n", grid_last_error());
    else if (wants_metrics)
        cli_prometheus_write(json_object_get(report, "nodes"), body);
    else
        is_healthy = write_health(json_object_get(report, "nodes"), body);
    return is_healthy && !body->failed ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
}

void cli_http_disconnect(void)
{
    query_fini(&health);
    query_fini(&metrics);
}
