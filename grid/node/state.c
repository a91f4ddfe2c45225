#include "state.h"

#include <stdlib.h>

#include "base/log.h"
#include "images.h"
#include "journal.h"
#include "push.h"
#include "store/blob.h"
#include "transfer.h"

enum { RECOVERY_PAUSE_MS = 1000 };

struct sweep {
    struct grid_errand errand;
    const char *folder;
    struct grid_buffer hashes;
};

static enum grid_status sweep_blobs(struct grid_errand *errand)
{
    struct sweep *sweep = GRID_OWNER(errand, struct sweep, errand);
    GRID_TRY(grid_buffer_status(&sweep->hashes));
    return grid_blobs_sweep(sweep->folder, (struct grid_hash *)sweep->hashes.memory,
                            grid_buffer_size(&sweep->hashes) / sizeof(struct grid_hash));
}

static void on_swept(struct grid_errand *errand, enum grid_status status)
{
    struct sweep *sweep = GRID_OWNER(errand, struct sweep, errand);
    if (status != GRID_OK)
        grid_log(GRID_LOG_WARN, "%s", grid_last_error());
    grid_buffer_fini(&sweep->hashes);
    free(sweep);
}

static bool is_pinned(const struct grid_broker *broker, const struct grid_hash *hash)
{
    grid_list_each (recipe, &broker->recipes, struct grid_recipe, link)
        if (grid_hash_equal(&recipe->hash, hash))
            return true;
    return false;
}

void grid_state_list_blobs(const struct grid_node *node, struct grid_buffer *hashes)
{
    const struct grid_broker *broker = node->journal.broker;
    hashes->failed |= !broker;
    grid_list_each (module, &node->registry->modules, struct grid_module, link)
        grid_list_each (build, &module->builds, struct grid_build, link)
            if (!(build->flags & GRID_BUILD_REMOVED) || (broker && is_pinned(broker, &build->hash)))
                grid_buffer_append(hashes, grid_bytes_of(&build->hash, sizeof build->hash));
}

/* A push or a restore saves blobs before their records, so none may be under way. Loads that are
 * under way come first on the same thread. */
void grid_state_collect_garbage(struct grid_node *node)
{
    if (!node->has_garbage || node->push_count > 0 || node->transfer || !node->store.writable)
        return;
    if (node->journal.dropping_count > 0 || !node->journal.broker ||
        node->journal.broker->recipe_dropped)
        return; /* the store may still have a job that memory has not */
    struct sweep *sweep = malloc(sizeof *sweep);
    if (!sweep)
        return;
    *sweep = (struct sweep){{.work = sweep_blobs, .on_done = on_swept},
                            .folder = node->config->blobs.text};
    grid_state_list_blobs(node, &sweep->hashes);
    node->has_garbage = false;
    grid_errands_add(&node->blobs, &sweep->errand);
}

static void finish(struct grid_change *change, enum grid_status status)
{
    grid_list_remove(&change->link);
    grid_buffer_fini(&change->records);
    change->on_done(change, status);
}

static enum grid_status begin(struct grid_change *change)
{
    GRID_TRY(change->plan(change, &change->records));
    return grid_store_commit(&change->node->store, grid_buffer_bytes(&change->records),
                             &change->commit);
}

/* The first of the list is the one being committed. */
static void begin_next(struct grid_node *node)
{
    for (struct grid_change *change;
         (change = grid_list_first(&node->changes, struct grid_change, link));) {
        enum grid_status status = begin(change);
        if (status == GRID_OK)
            return;
        finish(change, status);
    }
}

static enum grid_status load_records(struct grid_node *node, const struct grid_buffer *records)
{
    struct grid_cursor cursor = grid_cursor_over(grid_buffer_bytes(records));
    for (struct grid_record record; grid_records_next(&cursor, &record);)
        GRID_TRY(grid_registry_load(node->registry, record));
    return GRID_OK;
}

void grid_state_recover(struct grid_node *node, uint64_t pause_ms)
{
    struct grid_outcome cause;
    grid_outcome_keep(&cause, GRID_ERR_SYSTEM);
    grid_log(GRID_LOG_ERROR, "changes are refused until the store recovers: %s", cause.message);
    node->store.writable = false;
    grid_journal_drop(node);
    grid_alarm_set(&node->alarms, &node->recovery_alarm, grid_now_ms() + pause_ms);
    grid_outcome_raise(&cause);
}

void grid_state_reload(struct grid_node *node)
{
    grid_alarm_set(&node->alarms, &node->recovery_alarm, 0);
}

static void on_committed(struct grid_commit *commit, enum grid_status status)
{
    struct grid_change *change = GRID_OWNER(commit, struct grid_change, commit);
    struct grid_node *node = change->node;
    if (status == GRID_OK && (status = load_records(node, &change->records)) != GRID_OK)
        grid_state_recover(node, 0);
    if (status != GRID_OK)
        status = grid_fail(GRID_ERR_UNKNOWN, "outcome unknown, so check before repeating it: %s",
                           grid_last_error());
    finish(change, status);
    grid_runner_review(node);
    grid_images_review(node);
    grid_pushes_review(node);
    grid_sessions_flush(node); /* first, as an admin may have revoked their own credential */
    grid_sessions_review(node);
    grid_state_collect_garbage(node);
    begin_next(node);
}

void grid_state_change(struct grid_node *node, struct grid_change *change)
{
    bool first = grid_list_empty(&node->changes);
    change->node = node;
    change->commit.on_done = on_committed;
    change->records = (struct grid_buffer){0};
    grid_list_append(&node->changes, &change->link);
    if (first)
        begin_next(node);
}

static enum grid_status plan_first_signer(struct grid_change *change, struct grid_buffer *records)
{
    const struct grid_node *node = change->node;
    struct grid_path path;
    struct grid_public_key key;
    GRID_TRY(grid_path_format(&path, "%s/" GRID_FIRST_SIGNER_NAME, node->config->data.text));
    GRID_TRY(grid_public_key_load(path.text, &key));
    return grid_signer_plan_add(node->registry, &key, GRID_NO_BYTES, (uint64_t)time(NULL), records);
}

static void on_first_signer(struct grid_change *change, enum grid_status status)
{
    grid_node_start_serving(change->node, status == GRID_ERR_NOT_FOUND ? GRID_OK : status);
}

static struct grid_node *node_of(struct grid_store *store)
{
    return GRID_OWNER(store, struct grid_node, store);
}

static enum grid_status on_record(struct grid_store *store, struct grid_record record)
{
    struct grid_node *node = node_of(store);
    return grid_record_is_registry(record.id) ? grid_registry_load(node->scanned, record)
                                              : grid_broker_load(node->journal.scanned, record);
}

static void on_acquired(struct grid_store *store, enum grid_status status)
{
    static struct grid_change first_signer = {.plan = plan_first_signer,
                                              .on_done = on_first_signer};
    struct grid_node *node = node_of(store);
    bool starting = !node->registry;
    grid_transfer_note_acquired(node, status);
    if (status != GRID_OK) {
        starting ? grid_node_start_serving(node, status)
                 : grid_state_recover(node, RECOVERY_PAUSE_MS);
        return;
    }
    grid_registry_free(node->registry);
    node->registry = node->scanned;
    node->scanned = NULL;
    node->has_garbage = true;
    grid_journal_begin(node);
    grid_runner_review(node);
    grid_images_review(node);
    grid_pushes_review(node);
    grid_sessions_review(node);
    grid_state_collect_garbage(node);
    if (!starting)
        grid_log(GRID_LOG_INFO, "the store has recovered");
    else if (grid_list_empty(&node->registry->signers))
        grid_state_change(node, &first_signer);
    else
        grid_node_start_serving(node, GRID_OK);
}

static enum grid_status acquire(struct grid_node *node)
{
    grid_registry_free(node->scanned);
    GRID_TRY(grid_registry_new(node->config->pins, node->config->pin_count, &node->scanned));
    GRID_TRY(grid_journal_prepare(node));
    grid_store_acquire(&node->store);
    return GRID_OK;
}

static void on_recovery_due(struct grid_alarm *alarm)
{
    struct grid_node *node = GRID_OWNER(alarm, struct grid_node, recovery_alarm);
    if (node->state == GRID_NODE_CLOSING || node->is_restoring)
        return;
    if (node->store.batch_count > 0)
        grid_alarm_set(&node->alarms, alarm, grid_now_ms() + 10);
    else if (acquire(node) != GRID_OK)
        grid_state_recover(node, RECOVERY_PAUSE_MS);
}

static void on_lost(struct grid_store *store)
{
    /* Reloading a large store takes a while, and a disk that has failed once may go on failing. */
    struct grid_node *node = node_of(store);
    bool again = grid_now_ms() < node->lost_ms + RECOVERY_PAUSE_MS;
    node->lost_ms = grid_now_ms();
    grid_state_recover(node, again ? RECOVERY_PAUSE_MS : 0);
}

enum grid_status grid_state_init(struct grid_node *node)
{
    grid_list_init(&node->changes);
    node->recovery_alarm.on_due = on_recovery_due;
    node->store.on_record = on_record;
    node->store.on_acquired = on_acquired;
    node->store.on_lost = on_lost;
    GRID_TRY(grid_store_init(&node->store, &node->loop, node->config->data.text));
    return acquire(node);
}
