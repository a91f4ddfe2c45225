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

static void note_get(struct actor *actor, const char *verb, enum grid_status status, uint64_t key,
                     const struct grid_entry *entry)
{
    record(actor, verb, status, entry ? fact_of(entry->value, key) : (struct fact){.id = key});
    grid_entry_free(entry);
}

/* They are started together, and so travel in packs. */
void get_entries(struct actor *actor)
{
    enum { DEPTH_MAX = 4 };
    struct grid_future *futures[DEPTH_MAX];
    uint64_t keys[DEPTH_MAX];
    size_t count = 0;
    for (size_t wanted = roll(actor, DEPTH_MAX); count < wanted; count++) {
        keys[count] = roll(actor, KEY_COUNT);
        if (!succeeds(actor, grid_cache_get_start(actor->client, actor->part->channel,
                                                  key_of(&keys[count]), NULL, &futures[count])))
            break;
    }
    for (size_t i = 0; i < count; i++) {
        const struct grid_entry *entry;
        enum grid_status status = grid_cache_collect(futures[i], &entry);
        note_get(actor, "get", status, keys[i], entry);
    }
}

void get_near(struct actor *actor)
{
    const struct grid_entry *entry;
    const char *channel = actor->part->channel;
    uint64_t key = roll(actor, KEY_COUNT);
    if (!actor->keeps_near) {
        actor->keeps_near = succeeds(actor, grid_cache_keep_near(actor->client, channel, 1 << 20));
        return;
    }
    enum grid_status status = grid_cache_get(actor->client, channel, key_of(&key), NULL, &entry);
    note_get(actor, "get-near", status, key, entry);
}
