#include "loading.h"

#include <stdlib.h>

#include "base/log.h"
#include "loaded.h"
#include "node/blobs/fetch.h"
#include "ring/blame.h"
#include "store/blob.h"

enum { RETRY_MS = 250 };

struct loading {
    struct grid_modules *modules;
    struct grid_pool *pool;
    struct grid_fetch_waiter waiter;
    const char *data_left;
    struct grid_attachment attachment; /* that is being fetched */
    struct grid_background_work background;
    struct grid_sealed sealed;
    bool has_run_short; /* as it read the module */
    struct grid_timer retry_timer;
    struct grid_outcome own_copy; /* why that would not do, once it has looked for another */
    struct grid_call trial;
};

static void finish(struct loading *loading, enum grid_status status)
{
    loading->pool->is_held_back = false;
    grid_pool_update(loading->pool);
    grid_modules_note_ready(loading->modules, loading->pool, status);
    grid_sealed_fini(&loading->sealed);
    grid_pool_release(loading->pool);
    free(loading);
}

static void on_tried(struct grid_call *trial, enum grid_status status, struct grid_bytes message)
{
    struct loading *loading = GRID_OWNER(trial, struct loading, trial);
    if (status != GRID_ERR_SYSTEM) { /* which says nothing of the module */
        loading->pool->was_tried = true;
        loading->pool->image->has_passed_trial |= status == GRID_OK;
        grid_outcome_keep(
            &loading->pool->unschedulable,
            status == GRID_OK ? GRID_OK : grid_fail(GRID_ERR_MODULE, "%.*s", GRID_SHOW(message)));
    }
    finish(loading, GRID_OK);
}

static enum grid_status start_trial(struct loading *loading)
{
    static const struct grid_call_hooks hooks = {on_tried};
    loading->trial.hooks = &hooks;
    GRID_TRY(grid_call_submit_trial(&loading->trial, loading->pool));
    loading->pool->is_held_back = true;
    grid_pool_update(loading->pool);
    return GRID_OK;
}

static void provide(struct loading *loading)
{
    const struct grid_modules *modules = loading->modules;
    grid_pool_provide(loading->pool, loading->sealed.fd);
    loading->sealed.fd = -1;
    loading->pool->was_tried |= loading->pool->image->has_passed_trial;
    if (loading->pool->image->has_passed_trial || modules->cluster->other_count == 0 ||
        modules->runtime->state != GRID_NODE_SERVING || loading->pool->error.status != GRID_OK ||
        start_trial(loading) != GRID_OK)
        finish(loading, GRID_OK);
}

/* The store says who signed it, but the node believes only what it has checked on these bytes. */
static enum grid_status verify(const struct grid_modules *modules, const struct grid_sealed *sealed)
{
    struct grid_hash hash = grid_hash_of(&sealed->digest);
    const struct grid_build *build = grid_build_find(modules->runtime->registry, &hash);
    for (size_t i = 0; build && i < build->signature_count; i++) {
        const struct grid_signature *signature = &build->signatures[i];
        const struct grid_public_key *key;
        if (grid_signer_check(modules->runtime->registry, signature->key_id, build->manifest.name,
                              &key) == GRID_OK &&
            grid_signature_holds(signature, key, &sealed->digest))
            return GRID_OK;
    }
    return grid_fail(GRID_ERR_UNTRUSTED, "no trusted signature matches it");
}

static void fail_module(struct loading *loading, enum grid_status status)
{
    const struct grid_manifest *manifest = &loading->pool->manifest;
    finish(loading, grid_within(status, "module %s %s %s", manifest->name, manifest->version,
                                status == GRID_ERR_UNREACHABLE ? "is out of reach"
                                                               : "must be pushed again"));
}

static enum grid_status read_module(struct grid_background_work *background)
{
    struct loading *loading = GRID_OWNER(background, struct loading, background);
    grid_sealed_fini(&loading->sealed);
    errno = 0;
    enum grid_status status = grid_blob_load(loading->modules->runtime->config->blobs.text,
                                             &loading->pool->hash, &loading->sealed);
    loading->has_run_short = status != GRID_OK && grid_error_is_shortage(errno);
    grid_sealed_unmap(&loading->sealed);
    return status;
}

static void read_again(struct grid_timer *timer)
{
    struct loading *loading = GRID_OWNER(timer, struct loading, retry_timer);
    loading->own_copy.status = GRID_OK;
    grid_background_add(&loading->modules->blobs->thread, &loading->background);
}

/* Its calls meanwhile go to other nodes, or wait. */
static void wait_out_shortage(struct loading *loading)
{
    struct grid_modules *modules = loading->modules;
    if (loading->pool->hold_count <= 2) { /* only its loaded module and this hold it */
        fail_module(loading, GRID_ERR_UNREACHABLE);
        return;
    }
    grid_exec_note_fault(&modules->runtime->exec);
    grid_pool_update(loading->pool);
    loading->retry_timer.on_due = read_again;
    grid_timer_set(&modules->runtime->timers, &loading->retry_timer, grid_now_ms() + RETRY_MS);
}

static void on_module_fetched(struct grid_fetch_waiter *waiter, enum grid_status status)
{
    struct loading *loading = GRID_OWNER(waiter, struct loading, waiter);
    if (status == GRID_OK)
        grid_background_add(&loading->modules->blobs->thread, &loading->background);
    else if (status == GRID_ERR_SYSTEM) /* it could not be saved */
        wait_out_shortage(loading);
    else if (loading->own_copy.status == GRID_ERR_DAMAGED && status == GRID_ERR_NOT_FOUND)
        fail_module(loading, grid_outcome_raise(&loading->own_copy));
    else
        fail_module(loading, status);
}

static void on_module_read(struct grid_background_work *background, enum grid_status status)
{
    struct loading *loading = GRID_OWNER(background, struct loading, background);
    struct grid_modules *modules = loading->modules;
    if (loading->has_run_short) {
        wait_out_shortage(loading);
        return;
    }
    if (status != GRID_OK && loading->own_copy.status == GRID_OK &&
        (modules->cluster->other_count > 0 || modules->runtime->config->has_etcd)) {
        grid_outcome_keep(&loading->own_copy, status);
        loading->waiter.on_done = on_module_fetched;
        status = grid_blobs_fetch(
            modules->blobs, &loading->pool->hash,
            status == GRID_ERR_DAMAGED ? GRID_COPY_DAMAGED : GRID_COPY_TRUSTED, &loading->waiter);
        if (status == GRID_OK)
            return;
    }
    if (status == GRID_OK && (status = verify(modules, &loading->sealed)) == GRID_OK)
        provide(loading);
    else
        fail_module(loading, status);
}

/* Other work may still fit, so only this pool's calls go to other nodes. */
static void mark_data_missing(struct loading *loading)
{
    grid_outcome_keep(&loading->pool->unschedulable,
                      grid_within(GRID_ERR_SYSTEM, "the data set '%s' cannot be saved here",
                                  loading->attachment.name));
    grid_log(GRID_LOG_WARN, "%s", grid_last_error());
    finish(loading, GRID_OK);
}

static void fetch_data(struct grid_fetch_waiter *waiter, enum grid_status status)
{
    struct loading *loading = GRID_OWNER(waiter, struct loading, waiter);
    if (status == GRID_OK && grid_attachment_next(&loading->data_left, &loading->attachment) &&
        (status = grid_blobs_fetch(loading->modules->blobs, &loading->attachment.hash,
                                   GRID_COPY_UNCHECKED, waiter)) == GRID_OK)
        return;
    if (status == GRID_ERR_SYSTEM)
        mark_data_missing(loading);
    else if (status != GRID_OK)
        finish(loading, grid_within(status, "the data set '%s' %s", loading->attachment.name,
                                    status == GRID_ERR_UNREACHABLE ? "is out of reach"
                                                                   : "must be put again"));
    else if (loading->pool->image->fd >= 0)
        provide(loading);
    else
        grid_background_add(&loading->modules->blobs->thread, &loading->background);
}

static struct loading *make(struct grid_modules *modules, struct grid_pool *pool)
{
    struct loading *loading = malloc(sizeof *loading);
    if (!loading)
        return NULL;
    *loading = (struct loading){modules,
                                pool,
                                {.on_done = fetch_data},
                                pool->data.text,
                                .background = {.work = read_module, .on_done = on_module_read},
                                .sealed.fd = -1};
    pool->hold_count++;
    return loading;
}

enum grid_status grid_loading_start(struct grid_modules *modules, struct grid_pool *pool)
{
    struct loading *loading = make(modules, pool);
    if (!loading)
        return grid_fail_memory();
    fetch_data(&loading->waiter, GRID_OK);
    return GRID_OK;
}

enum grid_status grid_loading_try(struct grid_modules *modules, struct grid_pool *pool)
{
    struct loading *loading = make(modules, pool);
    enum grid_status status = loading ? start_trial(loading) : grid_fail_memory();
    if (loading && status != GRID_OK) {
        grid_pool_release(pool);
        free(loading);
    }
    return status;
}
