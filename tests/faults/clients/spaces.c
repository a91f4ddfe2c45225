/* Values become tuples ["inbox", payload] directly, or by way of "relay" and a confirm that writes.
 */
#include "actor.h"

#include <grid/space.h>

#define SPACE "board"

static const struct grid_find_options taking = {.wait_ms = PATIENCE_MS, .lease_ms = LEASE_MS};

static enum grid_status start_write(struct actor *actor, struct grid_bytes payload,
                                    struct grid_future **future)
{
    struct grid_value tuple = GRID_ARRAY(grid_str(actor->part->channel), grid_str(payload.data));
    return grid_space_write_start(actor->client, SPACE, &tuple, 1, NULL, future);
}

void write_tuples(struct actor *actor)
{
    play_burst(actor, &(struct burst){"put", start_write, NULL});
}

static const char *text_of(const struct grid_tuple *tuple)
{
    return grid_value_str(grid_value_at(tuple->value, 1));
}

void move_tuple(struct actor *actor)
{
    struct grid_tuple *tuple;
    if (!succeeds(actor,
                  grid_space_take(actor->client, SPACE, GRID_ARRAY(grid_str("relay"), grid_null()),
                                  &taking, &tuple)))
        return;
    struct fact fact = fact_of(grid_bytes_text(text_of(tuple)), tuple->id);
    struct grid_value next = GRID_ARRAY(grid_str("inbox"), grid_str(text_of(tuple)));
    record(actor, "move", grid_tuple_confirm_and_write(tuple, SPACE, next, NULL), fact);
}

void take_tuples(struct actor *actor)
{
    struct grid_tuple *tuples[2 * WINDOW_MAX];
    struct fact facts[2 * WINDOW_MAX];
    size_t count;
    if (!succeeds(actor, grid_space_take_batch(actor->client, SPACE,
                                               GRID_ARRAY(grid_str("inbox"), grid_null()), &taking,
                                               tuples, roll(actor, 2 * WINDOW_MAX), &count)))
        return;
    for (size_t i = 0; i < count; i++) {
        facts[i] = fact_of(grid_bytes_text(text_of(tuples[i])), tuples[i]->id);
        record(actor, "take", GRID_OK, facts[i]);
    }
    begin(actor);
    enum grid_status status = grid_tuple_confirm_batch(tuples, count);
    for (size_t i = 0; i < count; i++)
        record(actor, count > 1 ? "confirm-some" : "confirm", status, facts[i]);
}
