/* Idle workers: which one gets a call, and how many are kept.
 *
 * A worker may move to another pool of its build, and so to other data sets, unless its module
 * could tell. That is so once the module has looked at one that differs there: it may still have
 * the pointer, or something that it built from the contents. */
#include "internal.h"

_Static_assert(sizeof(struct grid_attachments) <= GRID_RING_DATA_SIZE, "a ring can name them");

/* One that has finished no task may still be in its init hook. */
static bool move(struct grid_worker *worker, struct grid_pool *pool)
{
    struct grid_ring_control *control = worker->ring.control;
    struct grid_pool *old = worker->pool;
    uint32_t seen = control->data_seen;
    if (worker->served_count == 0 ||
        !grid_attachments_carry_over(old->data.text, pool->data.text, &seen))
        return false;
    memcpy(control->data, pool->data.text, strlen(pool->data.text) + 1);
    control->data_seen = seen;
    control->move_count++;
    worker->moved_at = worker->ring.tail;
    grid_list_move_to_end(&pool->idle, &worker->pool_link);
    grid_pool_add_worker(pool, worker);
    grid_pool_remove_worker(old);
    return true;
}

struct grid_worker *grid_idle_find(struct grid_pool *pool, unsigned slots)
{
    grid_list_each_back (worker, &pool->idle, struct grid_worker, pool_link)
        if (worker->slots == slots)
            return worker;
    if (pool->image->pool_count > 1)
        grid_list_each_back (worker, &pool->exec->idle, struct grid_worker, state_link)
            if (worker->pool->image == pool->image && worker->slots == slots && move(worker, pool))
                return worker;
    return NULL;
}

unsigned grid_idle_count_spinning(const struct grid_exec *exec)
{
    unsigned count = 0;
    grid_list_each_back (worker, &exec->idle, struct grid_worker, state_link) {
        if (count == exec->cores || exec->now_ns > worker->head_since_ns + GRID_RING_SPIN_NS)
            break;
        count += grid_ring_is_worker_spinning(&worker->ring);
    }
    return count;
}

static bool has_too_many(const struct grid_exec *exec)
{
    const struct grid_exec_settings *settings = exec->settings;
    if (exec->idle_count <= settings->slots) /* those could as well be running */
        return false;
    return exec->idle_size > settings->idle_memory || exec->idle_count > settings->max_idle ||
           (exec->idle_count - settings->slots) * GRID_FDS_A_WORKER > exec->spare_fd_count / 2;
}

void grid_idle_limit(struct grid_exec *exec)
{
    while (has_too_many(exec))
        grid_worker_retire(grid_list_first(&exec->idle, struct grid_worker, state_link));
}

void grid_worker_note_size(struct grid_worker *worker, uint64_t size)
{
    if (grid_list_linked(&worker->pool_link))
        worker->pool->exec->idle_size += size - worker->size;
    worker->size = size;
}

bool grid_worker_has_moved_since(const struct grid_worker *worker, uint64_t entry)
{
    return entry < worker->moved_at;
}
