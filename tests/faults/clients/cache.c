/* A few keys in each channel, which one actor changes with rising values while others read them. */
#include "actor.h"

#include <grid/cache.h>

enum { KEY_COUNT = 16 };

static struct grid_bytes key_of(const uint64_t *number)
{
    return grid_bytes_of(number, sizeof *number);
}

/* An extract uses up a value too, which all that it removes is older than. */
void change_entry(struct actor *actor)
{
    struct fact fact = {.value = ++actor->last_value, .id = roll(actor, KEY_COUNT)};
    const char *channel = actor->part->channel;
    if (roll(actor, 10) > 1) {
        record(
            actor, "put",
            grid_cache_put(actor->client, channel, key_of(&fact.id), payload_of(fact.value), NULL),
            fact);
        return;
    }
    const struct grid_entry *entry;
    enum grid_status status = grid_cache_extract(actor->client, channel, key_of(&fact.id), &entry);
    record(actor, "extract", status == GRID_ERR_EMPTY ? GRID_OK : status, fact);
    grid_entry_free(entry);
}

static void get(struct actor *actor, const char *verb)
{
    const struct grid_entry *entry;
    uint64_t key = roll(actor, KEY_COUNT);
    begin(actor);
    enum grid_status status =
        grid_cache_get(actor->client, actor->part->channel, key_of(&key), NULL, &entry);
    record(actor, verb, status, entry ? fact_of(entry->value, key) : (struct fact){.id = key});
    grid_entry_free(entry);
}

void get_entries(struct actor *actor)
{
    for (unsigned left = roll(actor, 4); left > 0; left--)
        get(actor, "get");
}

void get_near(struct actor *actor)
{
    if (actor->keeps_near)
        get(actor, "get-near");
    else
        actor->keeps_near =
            succeeds(actor, grid_cache_keep_near(actor->client, actor->part->channel, 1 << 20));
}
