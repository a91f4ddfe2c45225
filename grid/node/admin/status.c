/* What a node says of itself. */
#include "admin.h"

#include <time.h>
#include <unistd.h>

#include "node/blobs/fetch.h"
#include "node/blobs/garbage.h"
#include "node/calls/crashes.h"
#include "node/modules/loaded.h"
#include "node/runtime/credential.h"
#include "store/blob.h"
#include "wire/cbor.h"

enum { RECOUNT_MS = 2000 };

static const char *describe_state(const struct grid_admin *admin)
{
    if (admin->runtime->state != GRID_NODE_SERVING)
        return "draining";
    if (admin->runtime->exec.offloads_all)
        return "drained";
    if (!admin->cluster->coordinator)
        return "cut off";
    return grid_exec_fault(&admin->runtime->exec) ? "faulty" : "serving";
}

static void field_builds(const struct grid_admin *admin, struct grid_buffer *out)
{
    grid_cbor_field(out, "builds");
    grid_cbor_begin_object(out);
    grid_list_each (module, &admin->runtime->registry->modules, struct grid_module, link) {
        grid_list_each (build, &module->builds, struct grid_build, link) {
            struct grid_score score = grid_modules_score(admin->modules, &build->hash);
            if (score.runs == 0)
                continue;
            grid_cbor_field(out, grid_hash_text(&build->hash).text);
            grid_cbor_begin_object(out);
            grid_cbor_field_u64(out, "runs", score.runs);
            grid_cbor_field_u64(out, "failed", score.failed);
            grid_cbor_field_u64(out, "crashed", score.crashed);
            grid_cbor_end(out);
        }
    }
    grid_cbor_end(out);
}

static void field_etcd(const struct grid_admin *admin, struct grid_buffer *out)
{
    const struct grid_monitor *monitor = &admin->replica->store.monitor;
    grid_cbor_field(out, "etcd");
    grid_cbor_begin_object(out);
    grid_cbor_field_limit(out, "quota", monitor->worst.quota);
    grid_cbor_field_u64(out, "store_size", admin->runtime->config->etcd_log.size_limit);
    grid_cbor_field_u64(out, "size", monitor->worst.size);
    grid_cbor_field_u64(out, "used", monitor->worst.used_size);
    grid_cbor_field(out, "members");
    grid_cbor_begin_array(out);
    for (size_t i = 0; i < monitor->member_count; i++) {
        const struct grid_etcd_member *member = &monitor->members[i];
        grid_cbor_begin_object(out);
        grid_cbor_field_text(out, "address",
                             admin->runtime->config->etcd_log.etcd.target.endpoints[i].text);
        grid_cbor_field_text(out, "fault", *member->fault ? member->fault : NULL);
        grid_cbor_end(out);
    }
    grid_cbor_end(out);
    grid_cbor_end(out);
}

static void field_store(const struct grid_admin *admin, struct grid_buffer *out)
{
    const struct grid_store *store = &admin->replica->store;
    if (admin->replica->store_failure.status != GRID_OK)
        grid_cbor_field_text(out, "store_fault", admin->replica->store_failure.message);
    if (admin->runtime->config->has_etcd)
        field_etcd(admin, out);
    if (!grid_is_coordinator(admin->cluster))
        return;
    grid_cbor_field_bool(out, "store_writable", store->writable);
    grid_cbor_field_u64(out, "store_room", store->writable ? store->room : 0);
    grid_cbor_field_u64(out, "store_stalled_ms", grid_store_stalled_ms(store));
    grid_cbor_field_u64(out, "store_slowest_ms", grid_store_slowest_ms(store));
}

/* Every session asks for a status as it opens, so the count is kept for a while. */
static uint64_t count_missing_files(struct grid_admin *admin, bool is_urgent)
{
    struct grid_buffer hashes = {0};
    if (is_urgent || grid_now_ms() >= admin->missing_counted_ms + RECOUNT_MS) {
        if (grid_is_coordinator(admin->cluster) && !grid_blobs_are_pending(admin->blobs))
            grid_blobs_list_needed(admin->blobs, &hashes);
        admin->missing_count = 0;
        admin->missing_counted_ms = grid_now_ms();
    }
    for (size_t at = 0; at < hashes.end; at += sizeof(struct grid_hash))
        admin->missing_count += !grid_blob_exists(admin->runtime->config->blobs.text,
                                                  (const void *)(hashes.memory + at));
    grid_buffer_fini(&hashes);
    return GRID_MAX(admin->missing_count, admin->blobs->missing_count);
}

/* Jobs that flow always have a lease on its way, or a call that waits for its turn. */
void grid_status_step(struct grid_admin *admin)
{
    const struct grid_exec *exec = &admin->runtime->exec;
    struct grid_work work;
    if (!admin->driver->broker || admin->driver->dispatcher.awaited_count > 0 ||
        exec->offloads_all || exec->offloaded_count > 0 || exec->call_count > exec->busy_count ||
        grid_exec_free_slots(exec) == 0 || !grid_work_peek(admin->driver->broker, &work))
        admin->jobs_idle_since_ms = 0;
    else if (admin->jobs_idle_since_ms == 0)
        admin->jobs_idle_since_ms = grid_now_ms();
}

static void field_stalls(const struct grid_admin *admin, struct grid_buffer *out)
{
    const struct grid_broker *broker = admin->driver->broker;
    if (grid_exec_fault(&admin->runtime->exec))
        grid_cbor_field_text(out, "worker_fault", grid_exec_fault(&admin->runtime->exec));
    grid_cbor_field_u64(out, "idle_wait_ms", grid_exec_idle_wait_ms(&admin->runtime->exec));
    if (!broker)
        return;
    grid_cbor_field_u64(out, "job_wait_ms",
                        admin->jobs_idle_since_ms ? grid_now_ms() - admin->jobs_idle_since_ms : 0);
    if (broker->blocked_reason)
        grid_cbor_field_text(out, "job_wait_reason", broker->blocked_reason);
}

static void field_results(const struct grid_broker *broker, struct grid_buffer *out)
{
    grid_cbor_field(out, "results");
    grid_cbor_begin_object(out);
    grid_cbor_field_u64(out, "unread_jobs", broker->unread.job_count);
    grid_cbor_field_u64(out, "unread_size", broker->unread.size);
    grid_cbor_field_u64(out, "read_size", broker->read.size);
    grid_cbor_field_u64(out, "max_size", broker->settings.results_size);
    grid_cbor_field_u64(out, "waiting_for_room", broker->unstored_size);
    grid_cbor_end(out);
}

static void field_details(struct grid_admin *admin, struct grid_buffer *out)
{
    grid_cbor_field(out, "tasks");
    grid_metrics_report(&admin->runtime->exec.metrics, out);
    grid_cbor_field(out, "crashes");
    grid_crashes_report(admin->calls, out);
    field_builds(admin, out);
    grid_cbor_field(out, "cache");
    grid_cache_report_totals(grid_caching_cache(admin->caching), out);
    if (admin->driver->broker) {
        grid_cbor_field(out, "backlog");
        grid_broker_report_backlog(admin->driver->broker, out);
    }
}

void grid_report_node(struct grid_admin *admin, bool in_detail, struct grid_buffer *out)
{
    const struct grid_config *config = admin->runtime->config;
    const struct grid_exec *exec = &admin->runtime->exec;
    grid_runtime_refresh_credential(admin->runtime);
    grid_cbor_begin_object(out);
    grid_cbor_field_text(out, "address", admin->runtime->address.text);
    grid_cbor_field_text(out, "listen", config->listens ? admin->server->bound.text : NULL);
    grid_cbor_field_bool(out, "up", true);
    grid_cbor_field_bool(out, "coordinator", grid_is_coordinator(admin->cluster));
    grid_cbor_field_text(out, "store",
                         config->has_etcd || config->owns_store ? config->store_url : NULL);
    grid_cbor_field_text(out, "state", describe_state(admin));
    grid_cbor_field_text(out, "version", GRID_VERSION);
    grid_cbor_field_u64(out, "level", GRID_LEVEL);
    grid_cbor_field_u64(out, "level_in_use", admin->runtime->registry->level);
    grid_cbor_field_text(out, "architecture", grid_architecture());
    grid_cbor_field_u64(out, "pid", (uint64_t)getpid());
    grid_cbor_field_u64(out, "uptime_ms", grid_now_ms() - admin->runtime->started_ms);
    grid_cbor_field_bool(out, "sandbox", !config->exec.no_sandbox);
    field_store(admin, out);
    grid_cbor_field_bool(out, "fetching_files", grid_blobs_are_pending(admin->blobs));
    grid_cbor_field_u64(out, "missing_files", count_missing_files(admin, in_detail));
    field_stalls(admin, out);
    if (admin->driver->broker)
        field_results(admin->driver->broker, out);
    grid_cbor_field_u64(out, "max_memory", config->exec.max_memory);
    grid_cbor_field_u64(out, "slots", config->exec.slots);
    grid_cbor_field_u64(out, "busy", exec->slots_used);
    grid_cbor_field_u64(out, "workers", exec->worker_count);
    grid_cbor_field_u64(out, "waiting", exec->waiting_count);
    grid_cbor_field_u64(out, "max_waiting", config->exec.max_waiting);
    grid_cbor_field_u64(out, "calls", exec->call_count);
    grid_cbor_field_u64(out, "lent", exec->offloaded_count);
    grid_cbor_field_u64(out, "finished", exec->finished_count);
    grid_cbor_field_u64(out, "crashed", exec->crashed_count);
    grid_cbor_field_u64(out, "workers_started", exec->started_count);
    grid_cbor_field_u64(out, "connections", admin->server->connection_count);
    grid_cbor_field_u64(out, "buffered", admin->server->budget.used);
    grid_cbor_field(out, "objects");
    grid_objects_report(admin->calls->objects, out);
    grid_cbor_field_texts(out, "tags", config->exec.tags.items, config->exec.tags.count);
    grid_cbor_field_u64(out, "time", (uint64_t)time(NULL));
    grid_cbor_field_limit(out, "credential_expires",
                          admin->runtime->credential->identity.expires_at);
    grid_cbor_field_limit(out, "ca", admin->runtime->credential->identity.generation);
    if (in_detail)
        field_details(admin, out);
    grid_cbor_end(out);
}
