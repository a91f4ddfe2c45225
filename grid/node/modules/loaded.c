#include "loaded.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "canaries.h"
#include "eligibility.h"
#include "loading.h"
#include "node/blobs/garbage.h"
#include "store/blob.h"

enum {
    SWEEP_MS = 30000,
    STORED_SWEEPS = 2,
    UNLABELLED_SWEEPS = 20, /* ten minutes */
    UNLABELLED_MAX = 32
};

struct loaded {
    struct grid_list link; /* least recently resolved first */
    struct grid_table_entry entry;
    struct grid_pool *pool;
    bool unlabelled;
    uint64_t key_id; /* of an unlabelled one */
    unsigned unused_sweeps;
    struct grid_list waiters;
};

static uint64_t key_of(const struct grid_modules *modules, const struct grid_hash *hash,
                       struct grid_bytes data)
{
    uint64_t key;
    memcpy(&key, hash, sizeof key);
    return data.size > 0 ? key ^ grid_table_key(&modules->loaded_by_contents, data) : key;
}

static struct loaded *find(struct grid_modules *modules, const struct grid_hash *hash,
                           struct grid_bytes data)
{
    for (struct grid_table_entry *entry =
             grid_table_find(&modules->loaded_by_contents, key_of(modules, hash, data));
         entry; entry = grid_table_find_next(entry)) {
        struct loaded *loaded = GRID_OWNER(entry, struct loaded, entry);
        if (grid_hash_equal(&loaded->pool->hash, hash) &&
            grid_bytes_are(data, loaded->pool->data.text))
            return loaded;
    }
    return NULL;
}

/* One with any data sets. With none comes first, as it may have the only copy of the file. */
static const struct loaded *find_any(struct grid_modules *modules, const struct grid_hash *hash)
{
    const struct loaded *plain = find(modules, hash, GRID_NO_BYTES);
    if (plain)
        return plain;
    grid_list_each (loaded, &modules->loaded, struct loaded, link)
        if (grid_hash_equal(&loaded->pool->hash, hash))
            return loaded;
    return NULL;
}

static struct loaded *loaded_of(struct grid_modules *modules, const struct grid_pool *pool)
{
    struct loaded *loaded = find(modules, &pool->hash, grid_bytes_text(pool->data.text));
    return loaded && loaded->pool == pool ? loaded : NULL;
}

static void tell_waiters(struct loaded *loaded)
{
    const struct grid_pool *pool = loaded->pool;
    for (struct grid_module_waiter *waiter;
         (waiter = grid_list_pop(&loaded->waiters, struct grid_module_waiter, link));)
        waiter->on_ready(
            waiter, grid_outcome_raise(pool->error.status ? &pool->error : &pool->unschedulable));
}

struct past_score {
    struct grid_hash hash;
    struct grid_score score;
};

static struct past_score *find_past(const struct grid_modules *modules,
                                    const struct grid_hash *hash)
{
    struct past_score *all = (void *)modules->past_scores.memory;
    for (size_t i = 0; i < modules->past_scores.end / sizeof *all; i++)
        if (grid_hash_equal(&all[i].hash, hash))
            return &all[i];
    return NULL;
}

static struct grid_score add_endings(struct grid_score score, const struct grid_pool *pool)
{
    uint64_t failed = pool->endings[GRID_ENDED_FAILED] + pool->endings[GRID_ENDED_TIMED_OUT];
    uint64_t crashed = pool->endings[GRID_ENDED_CRASHED];
    return (struct grid_score){score.runs + pool->endings[GRID_ENDED_OK] + failed + crashed,
                               score.failed + failed, score.crashed + crashed};
}

struct grid_score grid_modules_score(const struct grid_modules *modules,
                                     const struct grid_hash *hash)
{
    const struct past_score *past = find_past(modules, hash);
    struct grid_score score = past ? past->score : (struct grid_score){0};
    grid_list_each (loaded, &modules->loaded, struct loaded, link)
        if (grid_hash_equal(&loaded->pool->hash, hash))
            score = add_endings(score, loaded->pool);
    return score;
}

static void keep_score(struct grid_modules *modules, const struct grid_pool *pool)
{
    struct past_score *past = find_past(modules, &pool->hash),
                      first = {pool->hash, add_endings((struct grid_score){0}, pool)};
    if (past)
        past->score = add_endings(past->score, pool);
    else if (grid_build_find(modules->runtime->registry, &pool->hash))
        grid_buffer_append(&modules->past_scores, grid_bytes_of(&first, sizeof first));
}

/* A copy of a data set counts as unused from here on. */
static void drop(struct grid_modules *modules, struct loaded *loaded)
{
    struct grid_attachment attachment;
    for (const char *rest = loaded->pool->data.text; grid_attachment_next(&rest, &attachment);)
        grid_blob_touch(modules->runtime->config->blobs.text, &attachment.hash);
    modules->blobs->has_garbage = true;
    tell_waiters(loaded);
    keep_score(modules, loaded->pool);
    modules->generation++;
    grid_list_remove(&loaded->link);
    grid_table_remove(&modules->loaded_by_contents, &loaded->entry);
    grid_pool_release(loaded->pool);
    free(loaded);
}

static void fail_and_drop(struct grid_modules *modules, struct loaded *loaded,
                          enum grid_status status)
{
    grid_log(GRID_LOG_WARN, "%s", grid_last_error());
    grid_pool_fail(loaded->pool, status);
    drop(modules, loaded);
}

static void sweep_soon(struct grid_modules *modules)
{
    if (grid_timer_time(&modules->sweep_timer) == GRID_NEVER)
        grid_timer_set(&modules->runtime->timers, &modules->sweep_timer,
                       grid_now_ms() + GRID_MIN(SWEEP_MS, modules->runtime->config->data_idle_ms));
}

static enum grid_status add(struct grid_modules *modules, struct grid_pool *pool,
                            struct loaded **added)
{
    struct loaded *loaded = *added = calloc(1, sizeof *loaded);
    if (!loaded)
        return grid_fail_memory();
    loaded->pool = pool;
    pool->hold_count++;
    pool->serial = ++modules->pool_count;
    grid_list_init(&loaded->waiters);
    grid_list_append(&modules->loaded, &loaded->link);
    grid_table_add(&modules->loaded_by_contents, &loaded->entry,
                   key_of(modules, &pool->hash, grid_bytes_text(pool->data.text)));
    sweep_soon(modules);
    return GRID_OK;
}

static enum grid_status check_trust(const struct grid_modules *modules, const struct loaded *loaded)
{
    const struct grid_manifest *manifest = &loaded->pool->manifest;
    const struct grid_build *build =
        grid_build_find(modules->runtime->registry, &loaded->pool->hash);
    if (loaded->unlabelled && grid_signer_check(modules->runtime->registry, loaded->key_id,
                                                manifest->name, NULL) == GRID_OK)
        return GRID_OK;
    if (build)
        return grid_build_check_trust(modules->runtime->registry, build);
    return grid_fail(GRID_ERR_UNTRUSTED,
                     "module %s may not run: its key is revoked or no longer trusted for it",
                     manifest->name);
}

static bool is_busy(const struct grid_pool *pool)
{
    return pool->is_held_back || (pool->fd < 0 && pool->unschedulable.status == GRID_OK);
}

static void try_or_tell(struct grid_modules *modules, struct loaded *loaded)
{
    struct grid_pool *pool = loaded->pool;
    if (is_busy(pool) || grid_list_empty(&loaded->waiters))
        return;
    if (pool->fd < 0 || pool->was_tried || modules->runtime->state != GRID_NODE_SERVING ||
        grid_loading_try(modules, pool) != GRID_OK)
        tell_waiters(loaded);
}

void grid_modules_note_ready(struct grid_modules *modules, struct grid_pool *pool,
                             enum grid_status status)
{
    struct loaded *loaded = loaded_of(modules, pool);
    if (loaded && status != GRID_OK)
        fail_and_drop(modules, loaded, status);
    else if (loaded)
        try_or_tell(modules, loaded);
}

void grid_modules_prepare(struct grid_modules *modules, struct grid_pool *pool,
                          struct grid_module_waiter *waiter)
{
    struct loaded *loaded = loaded_of(modules, pool);
    assert(loaded);
    grid_list_append(&loaded->waiters, &waiter->link);
    try_or_tell(modules, loaded);
}

/* What a module is loaded from: a build, or an unlabelled module that is loaded with other data. */
struct source {
    const struct grid_hash *hash;
    const struct grid_manifest *manifest;
    const char *architecture;
    const struct loaded *unlabelled;
};

static enum grid_status start_loading(struct grid_modules *modules, const struct source *source,
                                      const char *data, struct loaded **loaded)
{
    struct grid_pool *pool;
    GRID_TRY(grid_pool_new(&modules->runtime->exec, source->hash, source->manifest, &pool));
    snprintf(pool->data.text, sizeof pool->data.text, "%s", data);
    const struct loaded *other = find_any(modules, source->hash);
    if (other)
        grid_pool_share_image(pool, other->pool);
    if (strcmp(source->architecture, grid_architecture()) != 0)
        grid_outcome_keep(
            &pool->unschedulable,
            grid_fail(GRID_ERR_MODULE, "module %s %s cannot run here: it is built for %s",
                      pool->manifest.name, pool->manifest.version, source->architecture));
    enum grid_status status = add(modules, pool, loaded);
    grid_pool_release(pool);
    GRID_TRY(status);
    (*loaded)->unlabelled = source->unlabelled;
    (*loaded)->key_id = source->unlabelled ? source->unlabelled->key_id : 0;
    if (pool->unschedulable.status == GRID_OK)
        status = grid_loading_start(modules, pool);
    if (status != GRID_OK)
        drop(modules, *loaded);
    return status;
}

/* One that is on the list is trusted, or a review would have dropped it. */
static enum grid_status find_or_load(struct grid_modules *modules, const struct grid_hash *hash,
                                     const char *data, struct loaded **loaded)
{
    if ((*loaded = find(modules, hash, grid_bytes_text(data))))
        return GRID_OK;
    const struct grid_build *build = grid_build_find(modules->runtime->registry, hash);
    const struct loaded *plain = find(modules, hash, GRID_NO_BYTES);
    if (plain && plain->unlabelled)
        return start_loading(
            modules, &(struct source){hash, &plain->pool->manifest, grid_architecture(), plain},
            data, loaded);
    if (!build)
        return grid_fail(GRID_ERR_NOT_FOUND, "the module %s is not stored",
                         grid_hash_text(hash).text);
    GRID_TRY(grid_build_check_trust(modules->runtime->registry, build));
    return start_loading(modules, &(struct source){hash, &build->manifest, build->architecture},
                         data, loaded);
}

static enum grid_status find_loaded(struct grid_modules *modules, const struct grid_task_name *name,
                                    unsigned bucket, struct loaded **loaded)
{
    struct grid_hash hash;
    if (grid_hash_parse(name->version, &hash) && (*loaded = find(modules, &hash, GRID_NO_BYTES)) &&
        (*loaded)->unlabelled && grid_bytes_are(name->module, (*loaded)->pool->manifest.name))
        return GRID_OK;

    const struct grid_build *build;
    GRID_TRY(grid_build_need(modules->runtime->registry, name->module, name->version, &build));
    const struct grid_build *canary = name->version.size == 0 && grid_canaries_exist(modules)
                                          ? grid_canaries_choose(modules, build, name->task, bucket)
                                          : NULL;
    if (canary && find_or_load(modules, &canary->hash, "", loaded) == GRID_OK &&
        grid_cluster_check_pool(modules->cluster, (*loaded)->pool) == GRID_OK)
        return GRID_OK;
    GRID_TRY(grid_build_check_trust(modules->runtime->registry, build));
    return find_or_load(modules, &build->hash, "", loaded);
}

static void pass_on(struct grid_modules *modules, struct grid_pool *pool)
{
    const struct grid_build *fallback =
        grid_list_empty(&pool->flows) ? NULL : grid_canaries_fallback(modules, &pool->hash);
    struct loaded *loaded;
    if (fallback && find_or_load(modules, &fallback->hash, pool->data.text, &loaded) == GRID_OK)
        grid_pool_pass_on(pool, loaded->pool, NULL);
}

void grid_modules_review(struct grid_modules *modules)
{
    modules->generation++;
    grid_list_each (loaded, &modules->loaded, struct loaded, link) {
        enum grid_status status = check_trust(modules, loaded);
        if (status != GRID_OK)
            fail_and_drop(modules, loaded, status);
    }
    grid_list_each (loaded, &modules->loaded, struct loaded, link)
        pass_on(modules, loaded->pool);
}

static struct grid_pool *use(struct grid_modules *modules, struct loaded *loaded)
{
    grid_list_move_to_end(&modules->loaded, &loaded->link);
    loaded->unused_sweeps = 0;
    return loaded->pool;
}

enum grid_status grid_modules_resolve_hash(struct grid_modules *modules,
                                           const struct grid_hash *hash, struct grid_bytes data,
                                           struct grid_pool **pool)
{
    struct grid_attachments pinned;
    struct loaded *loaded = find(modules, hash, data);
    if (!loaded) {
        GRID_TRY(grid_data_pin(modules->runtime->registry, data, &pinned));
        GRID_TRY(find_or_load(modules, hash, pinned.text, &loaded));
    }
    *pool = use(modules, loaded);
    return GRID_OK;
}

enum grid_status grid_modules_attach(struct grid_modules *modules, struct grid_bytes data,
                                     struct grid_pool **pool)
{
    return grid_bytes_are(data, (*pool)->data.text)
               ? GRID_OK
               : grid_modules_resolve_hash(modules, &(*pool)->hash, data, pool);
}

void grid_modules_list_data(const struct grid_modules *modules, struct grid_buffer *hashes)
{
    grid_list_each (loaded, &modules->loaded, struct loaded, link)
        grid_attachments_list(loaded->pool->data.text, hashes);
}

void grid_modules_list_unlisted(const struct grid_modules *modules, struct grid_buffer *hashes)
{
    struct grid_attachment attachment;
    grid_list_each (loaded, &modules->loaded, struct loaded, link) {
        if (loaded->pool->hold_count == 1 + loaded->pool->worker_count)
            continue; /* no call or map has it, and its workers need no file */
        const struct grid_build *build =
            grid_build_find(modules->runtime->registry, &loaded->pool->hash);
        if (build && (build->flags & GRID_BUILD_REMOVED))
            grid_buffer_append(hashes, grid_bytes_of(&build->hash, sizeof build->hash));
        for (const char *rest = loaded->pool->data.text; grid_attachment_next(&rest, &attachment);)
            if (!grid_data_is_listed(modules->runtime->registry, &attachment))
                grid_buffer_append(hashes, grid_bytes_of(&attachment.hash, sizeof attachment.hash));
    }
}

enum grid_status grid_modules_resolve(struct grid_modules *modules,
                                      const struct grid_task_name *name, unsigned bucket,
                                      struct grid_pool **pool)
{
    struct loaded *loaded;
    GRID_TRY(find_loaded(modules, name, bucket, &loaded));
    *pool = use(modules, loaded);
    return GRID_OK;
}

/* A loaded module with workers or calls must stay listed, or a revocation would not find them. */
static bool is_in_use(const struct loaded *loaded)
{
    return loaded->pool->hold_count > 1;
}

static void limit_unlabelled(struct grid_modules *modules)
{
    size_t count = 0;
    grid_list_each (loaded, &modules->loaded, struct loaded, link)
        count += loaded->unlabelled;
    grid_list_each (loaded, &modules->loaded, struct loaded, link) {
        if (count > UNLABELLED_MAX && loaded->unlabelled && !is_in_use(loaded)) {
            drop(modules, loaded);
            count--;
        }
    }
}

enum grid_status grid_modules_keep(struct grid_modules *modules, struct grid_pool *pool,
                                   const uint64_t *key_id)
{
    struct loaded *loaded = find(modules, &pool->hash, GRID_NO_BYTES);
    pool->was_tried = true;
    pool->image->has_passed_trial = pool->unschedulable.status == GRID_OK;
    if (loaded && loaded->pool->unschedulable.status != GRID_OK && !is_in_use(loaded)) {
        drop(modules, loaded);
        loaded = NULL;
    }
    if (!loaded)
        GRID_TRY(add(modules, pool, &loaded));
    use(modules, loaded);
    if (key_id) {
        loaded->unlabelled = true;
        loaded->key_id = *key_id;
        limit_unlabelled(modules);
    }
    return GRID_OK;
}

/* What it lacked may have been installed since. */
static bool has_failed_trial(const struct grid_pool *pool)
{
    return pool->was_tried && pool->unschedulable.status != GRID_OK && !pool->is_held_back;
}

/* Room may have been made for a data set that did not fit. */
static void load_again(struct grid_modules *modules, struct grid_pool *pool)
{
    pool->unschedulable.status = GRID_OK;
    grid_pool_update(pool);
    enum grid_status status = grid_loading_start(modules, pool);
    if (status != GRID_OK)
        grid_modules_note_ready(modules, pool, status);
}

static void on_sweep(struct grid_timer *timer)
{
    struct grid_modules *modules = GRID_OWNER(timer, struct grid_modules, sweep_timer);
    grid_list_each (loaded, &modules->loaded, struct loaded, link) {
        loaded->unused_sweeps = is_in_use(loaded) ? 0 : loaded->unused_sweeps + 1;
        if (loaded->unused_sweeps >=
            (loaded->unlabelled && !loaded->pool->data.text[0] ? UNLABELLED_SWEEPS : STORED_SWEEPS))
            drop(modules, loaded);
        else if (has_failed_trial(loaded->pool) && modules->runtime->state == GRID_NODE_SERVING)
            grid_loading_try(modules, loaded->pool);
        else if (loaded->pool->unschedulable.status == GRID_ERR_SYSTEM &&
                 modules->runtime->state == GRID_NODE_SERVING)
            load_again(modules, loaded->pool);
    }
    grid_blobs_collect_garbage(modules->blobs);
    if (!grid_list_empty(&modules->loaded))
        sweep_soon(modules);
}

enum grid_status grid_loaded_init(struct grid_modules *modules)
{
    grid_list_init(&modules->loaded);
    modules->generation = 1;
    modules->sweep_timer.on_due = on_sweep;
    return grid_table_init(&modules->loaded_by_contents);
}

void grid_loaded_fini(struct grid_modules *modules)
{
    grid_list_each (loaded, &modules->loaded, struct loaded, link)
        drop(modules, loaded);
    grid_table_fini(&modules->loaded_by_contents);
    grid_buffer_fini(&modules->past_scores);
}
