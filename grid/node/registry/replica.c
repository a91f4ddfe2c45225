#include "replica.h"

#include <stdio.h>

#include "base/log.h"

enum { RECOVERY_PAUSE_MS = 1000, CAMPAIGN_MS = 200 };

/* With etcd, another node may be the coordinator by the time that it has recovered. */
void grid_replica_recover(struct grid_replica *replica, uint64_t pause_ms)
{
    struct grid_runtime *runtime = replica->runtime;
    struct grid_outcome cause;
    grid_outcome_keep(&cause, GRID_ERR_SYSTEM);
    if (replica->store_failure.status == GRID_OK ||
        strcmp(cause.message, replica->store_failure.message) != 0)
        grid_log(GRID_LOG_ERROR, "%s: %s",
                 runtime->config->has_etcd ? "this node cannot coordinate now"
                                           : "changes are refused until the store recovers",
                 cause.message);
    replica->store_failure = cause;
    replica->store.writable = false;
    if (runtime->config->has_etcd && grid_is_coordinator(replica->cluster)) {
        grid_proxied_dismiss(replica->forwarder);
        grid_coordinator_end(replica->cluster);
    }
    replica->hooks->on_store_lost(replica);
    if (runtime->config->has_etcd)
        grid_follower_seek(replica->cluster, NULL);
    grid_timer_set(&runtime->timers, &replica->recovery_timer, grid_now_ms() + pause_ms);
    grid_outcome_raise(&cause);
}

void grid_replica_reload(struct grid_replica *replica)
{
    grid_timer_set(&replica->runtime->timers, &replica->recovery_timer, 0);
}

enum grid_status grid_replica_follow(struct grid_replica *replica, struct grid_bytes records,
                                     bool is_whole, struct grid_bytes pinned)
{
    struct grid_runtime *runtime = replica->runtime;
    struct grid_registry *registry = runtime->registry;
    if (replica->is_store_behind)
        return grid_fail(GRID_ERR_UNREACHABLE, "its store lacks changes that this node has seen");
    if (is_whole || !registry)
        GRID_TRY(grid_registry_new(runtime->config->pins, runtime->config->pin_count, &registry));
    enum grid_status status = grid_registry_replay_all(registry, records);
    if (registry != runtime->registry) {
        grid_registry_free(status == GRID_OK ? runtime->registry : registry);
        runtime->registry = status == GRID_OK ? registry : runtime->registry;
    }
    GRID_TRY(status);
    bool has_changed =
        records.size > 0 || !grid_bytes_equal(pinned, grid_buffer_bytes(&replica->cluster->pinned));
    if (has_changed) {
        grid_buffer_clear(&replica->cluster->pinned);
        grid_buffer_append(&replica->cluster->pinned, pinned);

        replica->hooks->on_changed(replica);
        grid_sessions_review(replica->server);
    }
    replica->hooks->on_settled(replica, has_changed);
    return GRID_OK;
}

enum grid_status grid_replica_take_mark(struct grid_replica *replica, struct grid_bytes mark)
{
    struct grid_cursor cursor = grid_cursor_over(mark);
    struct grid_position end;
    return replica->runtime->config->has_etcd && !replica->is_store_behind &&
                   grid_codec_next(&cursor, GRID_POSITION_LAYOUT, &end)
               ? grid_mark_hear(&replica->store.etcd_log.mark, end)
               : GRID_OK;
}

static enum grid_status plan_first_signer(struct grid_change *change, struct grid_buffer *records)
{
    const struct grid_replica *replica = change->replica;
    struct grid_runtime *runtime = replica->runtime;
    struct grid_path path = grid_config_path(runtime->config, GRID_FIRST_SIGNER_NAME);
    struct grid_public_key key;
    GRID_TRY(grid_public_key_load(path.text, &key));
    GRID_TRY(grid_signer_plan_add(runtime->registry, &key, GRID_NO_BYTES, (uint64_t)time(NULL),
                                  records));
    struct grid_audit_entry audit_entry = {"the grid", "trust add"};
    snprintf(audit_entry.detail, sizeof audit_entry.detail, "%s, as the first signer",
             grid_key_id_text(key.id).text);
    return grid_audit_plan(runtime->registry, &audit_entry, (uint64_t)time(NULL), records);
}

static void on_first_signer(struct grid_change *change, enum grid_status status)
{
    change->replica->runtime->hooks->on_started(change->replica->runtime,
                                                status == GRID_ERR_NOT_FOUND ? GRID_OK : status);
}

static struct grid_replica *replica_of(struct grid_store *store)
{
    return GRID_OWNER(store, struct grid_replica, store);
}

static enum grid_status on_record(struct grid_store *store, struct grid_record record)
{
    struct grid_replica *replica = replica_of(store);
    if (!grid_record_is_registry(record.id))
        return replica->hooks->replay_record(replica, record);
    if (grid_record_kind(record.id) != GRID_RECORD_AUDIT)
        grid_records_add(&replica->scanned_log, record);
    return grid_registry_replay(replica->scanned, record);
}

static void take_leadership(struct grid_replica *replica)
{
    struct grid_runtime *runtime = replica->runtime;
    assert(replica->scanned && replica->store.writable);
    grid_registry_free(runtime->registry);
    runtime->registry = replica->scanned;
    replica->scanned = NULL;
    grid_buffer_append(&replica->scanned_log, grid_buffer_bytes(&runtime->registry->audit.latest));
    replica->hooks->on_store_gained(replica);
    grid_coordinator_begin(replica->cluster, &replica->scanned_log);
    replica->hooks->on_changed(replica);
    grid_sessions_review(replica->server);
    replica->hooks->on_leading(replica);
    replica->hooks->on_settled(replica, true);
    if (runtime->config->has_etcd && runtime->config->listens)
        grid_replica_enlist_standby(replica, replica->cluster->self);
}

static void on_marked_restored(struct grid_commit *commit, enum grid_status status)
{
    (void)commit, (void)status;
}

/* As after a restore, what this node knew to be revoked stays so. */
static void carry_over_trust(struct grid_replica *replica, struct grid_buffer *records)
{
    struct grid_registry *former;
    if (grid_registry_new(NULL, 0, &former) != GRID_OK)
        return;
    if (grid_registry_replay_all(former, grid_buffer_bytes(&replica->store.former_trust)) !=
        GRID_OK)
        grid_log(GRID_LOG_WARN, "repeat any later revocations: %s", grid_last_error());
    grid_signers_carry_over(former, replica->scanned, records);
    grid_principals_carry_over(former, replica->scanned, records);
    grid_registry_free(former);
}

static void plan_recovery_entry(const struct grid_replica *replica, struct grid_buffer *records)
{
    struct grid_audit_entry entry = {"the grid", "recover etcd"};
    snprintf(entry.detail, sizeof entry.detail, "at %.100s: later changes are lost, %s",
             replica->runtime->address.text,
             replica->store.former_trust.end > 0 ? "but for the revocations in its mirror"
                                                 : "revocations among them");
    grid_audit_plan(replica->scanned, &entry, (uint64_t)time(NULL), records);
}

/* Clients may still hold the ids of jobs that are lost, so new ones must be of a new series. */
static void mark_restored(struct grid_replica *replica)
{
    struct grid_buffer records = {0};
    carry_over_trust(replica, &records);
    plan_recovery_entry(replica, &records);
    grid_buffer_fini(&replica->store.former_trust);
    replica->restored_mark.on_done = on_marked_restored;
    replica->hooks->mark_restored(replica, &records);
    grid_store_commit(&replica->store, grid_buffer_bytes(&records), &replica->restored_mark);
    grid_buffer_fini(&records);
    replica->store.writable = false;
    grid_replica_reload(replica);
}

static void on_acquired(struct grid_store *store, enum grid_status status)
{
    struct grid_replica *replica = replica_of(store);
    struct grid_runtime *runtime = replica->runtime;
    bool starting = runtime->state == GRID_NODE_STARTING;
    if (runtime->state == GRID_NODE_CLOSING ||
        (status == GRID_ERR_PENDING && grid_is_coordinator(replica->cluster)))
        status = grid_fail(GRID_ERR_CONFLICT, "this node is no longer the coordinator");
    replica->is_store_behind = store->etcd_log.is_behind;
    if (status == GRID_OK && store->etcd_log.has_lost_changes) {
        mark_restored(replica);
        return;
    }
    if (status == GRID_OK || status == GRID_ERR_PENDING)
        replica->store_failure.status = GRID_OK;
    replica->hooks->on_scanned(replica, status);
    if (status == GRID_ERR_PENDING) {
        grid_follower_seek(replica->cluster, store->etcd_log.leader);
        grid_timer_set(&runtime->timers, &replica->recovery_timer, grid_now_ms() + CAMPAIGN_MS);
        return;
    }
    if (status != GRID_OK) {
        if (starting)
            runtime->hooks->on_started(runtime, status);
        else if (runtime->state != GRID_NODE_CLOSING)
            grid_replica_recover(replica, RECOVERY_PAUSE_MS);
        return;
    }
    take_leadership(replica);
    if (!starting)
        grid_log(GRID_LOG_INFO, runtime->config->has_etcd ? "this node is now the coordinator"
                                                          : "the store has recovered");
    else if (grid_list_empty(&runtime->registry->signers))
        grid_replica_change(replica, &replica->first_signer);
    else
        runtime->hooks->on_started(runtime, GRID_OK);
}

static enum grid_status acquire(struct grid_replica *replica)
{
    assert(grid_list_empty(&replica->changes));
    grid_registry_free(replica->scanned);
    grid_buffer_clear(&replica->scanned_log);
    GRID_TRY(grid_registry_new(replica->runtime->config->pins, replica->runtime->config->pin_count,
                               &replica->scanned));
    GRID_TRY(replica->hooks->begin_scan(replica));
    grid_store_acquire(&replica->store);
    return GRID_OK;
}

static void on_recovery_due(struct grid_timer *timer)
{
    struct grid_replica *replica = GRID_OWNER(timer, struct grid_replica, recovery_timer);
    if (replica->runtime->state == GRID_NODE_CLOSING || replica->is_restoring ||
        (replica->runtime->state == GRID_NODE_DRAINING && !grid_is_coordinator(replica->cluster)))
        return;
    if (replica->store.batch_count > 0 || !grid_list_empty(&replica->changes))
        grid_timer_set(&replica->runtime->timers, timer, grid_now_ms() + 10);
    else if (acquire(replica) != GRID_OK)
        grid_replica_recover(replica, RECOVERY_PAUSE_MS);
}

static void on_lost(struct grid_store *store)
{
    /* Reloading a large store takes a while, and a disk that has failed once may go on failing. */
    struct grid_replica *replica = replica_of(store);
    bool again = grid_now_ms() < replica->lost_ms + RECOVERY_PAUSE_MS;
    replica->lost_ms = grid_now_ms();
    grid_replica_recover(replica, again ? RECOVERY_PAUSE_MS : 0);
}

void grid_replica_init(struct grid_replica *replica, struct grid_forwarder *forwarder,
                       const struct grid_replica_hooks *hooks)
{
    replica->hooks = hooks;
    replica->runtime = forwarder->runtime;
    replica->server = forwarder->server;
    replica->cluster = forwarder->cluster;
    replica->forwarder = forwarder;
    replica->first_signer = (struct grid_change){plan_first_signer, on_first_signer};
    grid_list_init(&replica->changes);
    grid_level_gate_init(replica);
    replica->recovery_timer.on_due = on_recovery_due;
    replica->store.on_record = on_record;
    replica->store.on_acquired = on_acquired;
    replica->store.on_lost = on_lost;
    replica->store.address = replica->runtime->address.text;
}

enum grid_status grid_replica_start(struct grid_replica *replica)
{
    const struct grid_config *config = replica->runtime->config;
    GRID_TRY(grid_store_init(&replica->store, &replica->runtime->loop, config->data.text,
                             config->has_etcd ? &config->etcd_log : NULL));
    if (config->owns_store || config->has_etcd)
        return acquire(replica);
    grid_follower_seek(replica->cluster, NULL);
    return GRID_OK;
}

void grid_replica_fini(struct grid_replica *replica)
{
    assert(grid_list_empty(&replica->changes) && grid_list_empty(&replica->gate.waiters));
    grid_store_close(&replica->store);
    grid_registry_free(replica->scanned);
    grid_buffer_fini(&replica->scanned_log);
}
