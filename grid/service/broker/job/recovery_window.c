/* The recovery window: jobs' items that were running before a takeover, and may be still, on other
 * nodes. */
#include "job.h"

#include <stdlib.h>

/* The recovery window is an array of these, sorted by key. One that has been adopted has no
 * message. */
struct recovering_item {
    uint64_t key;
    struct grid_queued *queued;
};

static int compare_items(const void *a, const void *b)
{
    const struct recovering_item *first = a, *second = b;
    return (first->key > second->key) - (first->key < second->key);
}

static size_t item_count(const struct grid_broker *broker)
{
    return broker->recovering.end / sizeof(struct recovering_item);
}

void grid_work_finish_replay(struct grid_broker *broker)
{
    grid_list_each (job, &broker->jobs, struct grid_job, link)
        for (size_t i = 0, left = job->counts[GRID_LEASED]; left > 0; i++) {
            if (grid_item_phase(&job->items[i]) != GRID_LEASED)
                continue;
            struct recovering_item item = {grid_work_key(job->items[i].queued),
                                           job->items[i].queued};
            grid_buffer_append(&broker->recovering, grid_bytes_of(&item, sizeof item));
            left--;
        }
    broker->records.failed |= broker->recovering.failed;
    if (item_count(broker) > 0)
        qsort(broker->recovering.memory, item_count(broker), sizeof(struct recovering_item),
              compare_items);
    if (!broker->awaits_attempts)
        grid_work_end_recovery_window(broker);
}

static struct recovering_item *find_item(const struct grid_broker *broker, uint64_t key)
{
    return item_count(broker) == 0
               ? NULL
               : bsearch(&(struct recovering_item){key}, broker->recovering.memory,
                         item_count(broker), sizeof(struct recovering_item), compare_items);
}

bool grid_work_find_recovering(const struct grid_broker *broker, uint64_t key,
                               struct grid_work *work)
{
    const struct recovering_item *item = find_item(broker, key);
    /* A retry may have moved its job to another build since. */
    if (!item || !item->queued || grid_work_key(item->queued) != key)
        return false;
    grid_work_describe(broker, item->queued, work);
    return true;
}

void grid_work_adopt(struct grid_broker *broker, struct grid_queued *queued)
{
    struct recovering_item *item = find_item(broker, grid_work_key(queued));
    assert(item && item->queued);
    item->queued = NULL;
    grid_work_deliver(broker, queued);
}

void grid_work_end_recovery_window(struct grid_broker *broker)
{
    const struct recovering_item *items = (void *)broker->recovering.memory;
    for (size_t i = 0; i < item_count(broker); i++)
        if (items[i].queued)
            grid_work_finish(broker, items[i].queued,
                             &(struct grid_work_outcome){GRID_ERR_UNKNOWN,
                                                         grid_bytes_text(GRID_NODE_LOST_REASON)});
    grid_buffer_fini(&broker->recovering);
}
