/* Pools. Each holds the workers that run one build with one set of data sets. */
#include "internal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/units.h"

static bool has_tag(const struct grid_resources *resources, const char *tag)
{
    for (size_t i = 0; i < resources->tags->count; i++)
        if (strcmp(resources->tags->items[i], tag) == 0)
            return true;
    return false;
}

enum grid_status grid_resources_check(const struct grid_resources *resources,
                                      const struct grid_manifest *manifest)
{
    if (manifest->network && !resources->network)
        return grid_fail(GRID_ERR_MODULE, "it needs the network, which this node does not grant: "
                                          "start the node with --allow-network");
    if (manifest->memory > resources->max_memory)
        return grid_fail(
            GRID_ERR_MODULE, "it needs %s of memory, and this node's --max-memory is %s",
            grid_size_text(manifest->memory).text, grid_size_text(resources->max_memory).text);
    for (size_t i = 0; i < manifest->tags.count; i++)
        if (!has_tag(resources, manifest->tags.items[i]))
            return grid_fail(GRID_ERR_MODULE,
                             "it needs a node with the tag '%s': start one with --tag",
                             manifest->tags.items[i]);
    for (size_t i = 0; i < manifest->task_count; i++) {
        const struct grid_manifest_task *task = &manifest->tasks[i];
        if (task->slots > resources->slots && task->slots != GRID_ALL_SLOTS)
            return grid_fail(GRID_ERR_MODULE,
                             "its task %s needs %u slots, and this node has %" PRIu64
                             ": raise --slots, or declare GRID_ALL_SLOTS",
                             task->name, task->slots, resources->slots);
    }
    return GRID_OK;
}

enum grid_status grid_pool_new(struct grid_exec *exec, const struct grid_hash *hash,
                               const struct grid_manifest *manifest, struct grid_pool **pool)
{
    const struct grid_exec_settings *settings = exec->settings;
    struct grid_resources resources = {settings->slots, settings->max_memory,
                                       settings->allow_network || settings->no_sandbox,
                                       &settings->tags};
    struct grid_pool *made = malloc(sizeof *made);
    if (!made)
        return grid_fail_memory();
    *made = (struct grid_pool){.exec = exec, .hash = *hash, .fd = -1, .hold_count = 1};
    grid_outcome_keep(&made->unschedulable, grid_within(grid_resources_check(&resources, manifest),
                                                        "module %s %s cannot run here",
                                                        manifest->name, manifest->version));
    grid_list_init(&made->flows);
    grid_list_init(&made->idle);
    made->task_ns = calloc(manifest->task_count, sizeof *made->task_ns);
    made->metrics = calloc(manifest->task_count, sizeof(struct grid_task_metrics *));
    if ((made->image = malloc(sizeof *made->image)))
        *made->image = (struct grid_image){.fd = -1, .pool_count = 1};
    enum grid_status status =
        made->task_ns && made->metrics && made->image
            ? grid_manifest_parse(grid_buffer_bytes(&manifest->notes), &made->manifest)
            : grid_fail_memory();
    if (status == GRID_OK)
        *pool = made;
    else
        grid_pool_release(made);
    return status;
}

static void release_image(struct grid_image *image)
{
    if (!image || --image->pool_count > 0)
        return;
    grid_fd_close(&image->fd);
    free(image);
}

void grid_pool_share_image(struct grid_pool *pool, const struct grid_pool *other)
{
    assert(pool->fd < 0 && grid_hash_equal(&pool->hash, &other->hash));
    release_image(pool->image);
    pool->image = other->image;
    pool->image->pool_count++;
}

void grid_pool_release(struct grid_pool *pool)
{
    assert(pool->hold_count > 0);
    if (--pool->hold_count > 0)
        return;
    assert(grid_list_empty(&pool->flows) && grid_list_empty(&pool->idle));
    release_image(pool->image);
    grid_manifest_fini(&pool->manifest);
    free(pool->task_ns);
    free(pool->metrics);
    free(pool);
}

void grid_pool_update(struct grid_pool *pool)
{
    grid_list_each (flow, &pool->flows, struct grid_flow, pool_link)
        grid_flow_update(flow);
}

void grid_pool_provide(struct grid_pool *pool, int fd)
{
    if (pool->image->fd < 0)
        pool->image->fd = fd;
    else
        grid_fd_close(&fd);
    pool->fd = pool->image->fd;
    grid_pool_update(pool);
}

size_t grid_pool_queued_count(const struct grid_pool *pool, const struct grid_caller *caller)
{
    size_t count = 0;
    grid_list_each (flow, &caller->flows, struct grid_flow, caller_link)
        count += flow->key.pool == pool ? flow->queued_count : 0;
    return count;
}

static struct grid_call *first_queued(struct grid_pool *pool)
{
    grid_list_each (flow, &pool->flows, struct grid_flow, pool_link)
        if (flow->queued_count > 0)
            return grid_list_first(&flow->calls, struct grid_call, link);
    return NULL;
}

void grid_pool_kill_workers(struct grid_pool *pool, enum grid_status status)
{
    grid_list_each (worker, &pool->exec->workers, struct grid_worker, link)
        if (worker->pool == pool)
            grid_worker_kill(worker, status, "was stopped: %s", grid_last_error());
}

void grid_pool_fail(struct grid_pool *pool, enum grid_status status)
{
    grid_outcome_keep(&pool->error, status);
    grid_pool_kill_workers(pool, status);
    for (struct grid_call *call; (call = first_queued(pool));)
        grid_call_finish(call, status, grid_bytes_text(pool->error.message));
}

uint64_t grid_pool_memory(const struct grid_pool *pool)
{
    return pool->manifest.memory ? pool->manifest.memory : pool->exec->settings->memory;
}

unsigned grid_pool_slots(const struct grid_pool *pool, const struct grid_manifest_task *task)
{
    return task->slots == GRID_ALL_SLOTS ? (unsigned)pool->exec->settings->slots : task->slots;
}

void grid_pool_pass_on(struct grid_pool *pool, struct grid_pool *fallback,
                       const struct grid_caller *caller)
{
    grid_list_each (worker, &pool->exec->busy, struct grid_worker, state_link)
        if (worker->pool == pool && !worker->dead)
            grid_worker_take_back(worker, 1);
    grid_list_each (flow, &pool->flows, struct grid_flow, pool_link)
        grid_list_each (call, &flow->calls, struct grid_call, link)
            if ((call->flags & GRID_CALL_BY_CHANCE) && (!caller || flow->key.caller == caller))
                grid_call_move(call, fallback);
}

void grid_pool_add_worker(struct grid_pool *pool, struct grid_worker *worker)
{
    worker->pool = pool;
    pool->worker_count++;
    pool->hold_count++;
}

void grid_pool_remove_worker(struct grid_pool *pool)
{
    pool->worker_count--;
    grid_pool_release(pool);
}

bool grid_pool_is_running(const struct grid_pool *pool)
{
    grid_list_each (worker, &pool->exec->busy, struct grid_worker, state_link)
        if (worker->pool == pool && worker->serving && !worker->waiting)
            return true;
    return false;
}

int grid_pool_open_data(const struct grid_pool *pool, const struct grid_hash *hash)
{
    struct grid_attachment attachment;
    struct grid_path path;
    for (const char *rest = pool->data.text; grid_attachment_next(&rest, &attachment);)
        if (grid_hash_equal(&attachment.hash, hash) &&
            grid_path_format(&path, "%s/%s", pool->exec->settings->blob_folder,
                             grid_hash_text(hash).text) == GRID_OK)
            return open(path.text, O_RDONLY | O_CLOEXEC);
    return -1;
}
