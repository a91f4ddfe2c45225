#include "waits.h"

#include <assert.h>

#include "base/clock.h"

enum { LISTENERS_MAX = 4096, EXPIRED_MAX = 8192 };

void grid_waiter_init(struct grid_waiter *waiter, struct grid_waits *all)
{
    *waiter = (struct grid_waiter){all};
    grid_list_init(&waiter->waits);
    grid_list_init(&waiter->listeners);
}

void grid_wait_begin(struct grid_wait *wait, struct grid_waiter *waiter, struct grid_list *list,
                     uint64_t until_ms)
{
    assert(!wait->waiter && wait->on_end);
    wait->waiter = waiter;
    waiter->wait_count++;
    grid_list_append(list, &wait->link);
    grid_list_append(&waiter->waits, &wait->waiter_link);
    grid_wait_set_deadline(wait, until_ms);
}

void grid_wait_set_deadline(struct grid_wait *wait, uint64_t until_ms)
{
    grid_heap_schedule(&wait->waiter->all->deadlines, &wait->deadline, until_ms);
}

void grid_wait_unlink(struct grid_wait *wait)
{
    if (!wait->waiter)
        return;
    assert(wait->waiter->wait_count > 0);
    grid_wait_set_deadline(wait, GRID_NEVER);
    grid_list_remove(&wait->link);
    grid_list_remove(&wait->waiter_link);
    wait->waiter->wait_count--;
    wait->waiter = NULL;
}

void grid_wait_end(struct grid_wait *wait, enum grid_status status)
{
    const struct grid_waiter *waiter = wait->waiter;
    grid_wait_unlink(wait);
    if (waiter)
        wait->on_end(waiter->all->service, wait, status);
}

void grid_wait_cancel(struct grid_wait *wait)
{
    if (wait->waiter)
        grid_wait_end(wait, grid_fail(GRID_ERR_CANCELLED, "the wait was ended"));
}

void grid_waits_end_all(struct grid_list *list, enum grid_status status)
{
    for (struct grid_wait *wait; (wait = grid_list_pop(list, struct grid_wait, link));)
        grid_wait_end(wait, status);
}

void grid_waits_expire(struct grid_waits *waits, uint64_t now_ms)
{
    struct grid_heap_entry *due;
    for (int i = 0; i < EXPIRED_MAX && (due = grid_heap_pop_due(&waits->deadlines, now_ms)); i++)
        grid_wait_end(GRID_OWNER(due, struct grid_wait, deadline), GRID_OK);
}

enum grid_status grid_waiter_check_listeners(const struct grid_waiter *waiter)
{
    if (waiter->listener_count < LISTENERS_MAX)
        return GRID_OK;
    return grid_fail(GRID_ERR_LIMIT, "this client has %d listeners, which is the limit",
                     LISTENERS_MAX);
}

static uint64_t key_of(const struct grid_waiter *waiter, uint64_t number)
{
    return grid_table_pair(&waiter->all->listeners, (uintptr_t)waiter, number);
}

void grid_feed_listener_add(struct grid_feed_listener *listener, struct grid_waiter *waiter,
                            uint64_t number)
{
    listener->waiter = waiter;
    waiter->listener_count++;
    grid_list_append(&waiter->listeners, &listener->link);
    grid_table_add(&waiter->all->listeners, &listener->entry, key_of(waiter, number));
}

void grid_feed_listener_remove(struct grid_feed_listener *listener)
{
    assert(listener->waiter->listener_count > 0);
    listener->waiter->listener_count--;
    grid_list_remove(&listener->link);
    grid_table_remove(&listener->waiter->all->listeners, &listener->entry);
}

struct grid_feed_listener *grid_feed_listener_find(const struct grid_waiter *waiter,
                                                   uint64_t number)
{
    return grid_table_get(&waiter->all->listeners, key_of(waiter, number),
                          struct grid_feed_listener, entry);
}
