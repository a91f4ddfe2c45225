/* Correlation groups: the replies on one channel that carry one correlation id. */
#include "queue.h"

#include <stdlib.h>

struct grid_correlation_group *grid_correlation_group_hold(struct grid_broker *broker,
                                                           struct grid_queue *queue,
                                                           struct grid_bytes correlation)
{
    uint64_t key = grid_table_key(&broker->correlation_groups, correlation) ^ queue->entry.key;
    struct grid_correlation_group *group =
        grid_table_get(&broker->correlation_groups, key, struct grid_correlation_group, entry);
    while (group &&
           (group->queue != queue ||
            !grid_bytes_equal(correlation, grid_bytes_of(group->correlation, group->size))))
        group = grid_table_get_next(group, struct grid_correlation_group, entry);
    if (!group) {
        if (!(group = grid_broker_allocate(broker, sizeof *group + correlation.size)))
            return NULL;
        broker->backlog_size += sizeof *group + correlation.size;
        group->queue = queue;
        group->size = correlation.size;
        memcpy(group->correlation, correlation.data, correlation.size);
        grid_list_init(&group->takers);
        grid_list_init(&group->link);
        grid_table_add(&broker->correlation_groups, &group->entry, key);
    }
    group->use_count++;
    return group;
}

void grid_correlation_group_release(struct grid_broker *broker,
                                    struct grid_correlation_group *group)
{
    assert(group->use_count > 0);
    if (--group->use_count > 0)
        return;
    assert(!group->ready.least && grid_list_empty(&group->takers));
    grid_list_remove(&group->link);
    grid_table_remove(&broker->correlation_groups, &group->entry);
    broker->backlog_size -= sizeof *group + group->size;
    free(group);
}
