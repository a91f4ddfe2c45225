/* Tasks that use the cache, bulletins and spaces themselves. */
#include <grid/bulletin.h>
#include <grid/cache.h>
#include <grid/space.h>
#include <grid/task.h>

#include <stdio.h>
#include <stdlib.h>

GRID_MODULE("sharer", "1.0.0");

/* A loader that says in the space "gate" that it has started, and gives what it is then told to. */
static enum grid_status gated(struct grid_task *task, struct grid_bytes key)
{
    struct grid_client *client = grid_task_client(task);
    struct grid_tuple *order;
    if (grid_space_write(client, "gate", GRID_ARRAY(grid_str("started"), grid_str(key.data)), NULL,
                         NULL) != GRID_OK ||
        grid_space_take(client, "gate",
                        GRID_ARRAY(grid_str("give"), grid_str(key.data), grid_null()),
                        &(struct grid_find_options){GRID_FOREVER}, &order) != GRID_OK)
        return GRID_ERR_TASK;
    const char *result = grid_value_str(grid_value_at(order->value, 2));
    if (strcmp(result, "fail") == 0)
        grid_task_fail(task, "told to fail");
    else
        grid_task_reply(task, grid_bytes_text(result));
    return grid_tuple_confirm(order);
}
GRID_TASK(gated);

static uint64_t recall(const char *loader, uint64_t number)
{
    char key[24];
    const struct grid_entry *entry;
    snprintf(key, sizeof key, "%llu", (unsigned long long)number);
    if (grid_cache_get(grid_task_client(grid_task_current()), loader, grid_bytes_text(key),
                       &(struct grid_get_options){loader}, &entry) != GRID_OK)
        return grid_task_fail(grid_task_current(), "%s", grid_last_error());
    number = strtoull(entry->value.data, NULL, 10);
    grid_entry_free(entry);
    return number;
}

static uint64_t fibonacci(uint64_t n)
{
    return n < 2 ? n : recall("sharer.fibonacci", n - 1) + recall("sharer.fibonacci", n - 2);
}
GRID_FUNCTION(fibonacci, u64, u64);

/* Needs the next key, once the space "gate" has any tuple. */
static uint64_t circle(uint64_t n)
{
    struct grid_tuple *go;
    grid_space_read(grid_task_client(grid_task_current()), "gate", grid_null(),
                    &(struct grid_find_options){GRID_FOREVER}, &go);
    grid_tuple_free(go);
    return recall("sharer.circle", (n + 1) % 3);
}
GRID_FUNCTION(circle, u64, u64);

/* Asks on the channel "poll", and gives the first answer. */
static enum grid_status ask(struct grid_task *task, struct grid_bytes question)
{
    struct grid_listener *answers;
    const struct grid_event *answer;
    enum grid_status status =
        grid_bulletin_ask(grid_task_client(task), "poll", question, NULL, &answers);
    if (status == GRID_OK &&
        (status = grid_listener_next(answers, GRID_FOREVER, &answer)) == GRID_OK)
        status = grid_task_reply(task, answer->body);
    grid_listener_cancel(answers);
    return status;
}
GRID_TASK(ask);
