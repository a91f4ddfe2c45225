/* Keeping the log short, and within etcd's quota.
 *
 * Before its old part can go, the log holds twice the live records, their copy, and what was
 * committed during the copying. So the records may take two sevenths of the budget, which leaves
 * the rest for every commit that needs no room: takes, acks, purges and revocations. */
#include "etcd_log_internal.h"

#include <assert.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/units.h"

#define COPY(NUMBER, BYTES) NUMBER(volume) NUMBER(first) NUMBER(copy_first) NUMBER(next_id)

/* How far a copy has got. A successor that began again would need room for one more. */
struct copy {
    GRID_MEMBERS(COPY)
};

enum {
    STEP_SIZE = GRID_ENTRY_PIECE_SIZE,
    STEP_SIZE_MAX = 16 * STEP_SIZE,
    DELETES_A_STEP = 512,
    SLACK_SIZE = 8 << 20, /* no log this short is worth copying */
    COMPACTION_MS = 5000
};

static uint64_t minus(uint64_t size, uint64_t taken)
{
    return size - GRID_MIN(taken, size);
}

/* etcd keeps two values or more together, in whole pages of 4 KiB. The rest is for the key, twice,
 * as a delete leaves a tombstone. */
uint64_t grid_entry_cost(uint64_t size)
{
    return size + GRID_MIN(size, 2048) + 256;
}

static uint64_t quota(const struct grid_etcd_log *etcd_log)
{
    return etcd_log->usage.quota ? etcd_log->usage.quota : GRID_ETCD_DEFAULT_QUOTA;
}

/* The eighth is for free pages that lie too scattered to be of use. */
static uint64_t budget(const struct grid_etcd_log *etcd_log)
{
    return minus(quota(etcd_log) / 8 * 7, etcd_log->usage.other_size);
}

/* Compaction aims lower than the budget, as large entries scatter more pages than that allows
 * for. */
static uint64_t target(const struct grid_etcd_log *etcd_log)
{
    return budget(etcd_log) / 4 * 3;
}

static uint64_t size_limit(const struct grid_etcd_log *etcd_log)
{
    return GRID_MIN(etcd_log->settings->size_limit, budget(etcd_log) / 7 * 2);
}

static bool has_room_to_copy(const struct grid_etcd_log *etcd_log, uint64_t live_size)
{
    return etcd_log->usage.other_size + etcd_log->size + live_size < quota(etcd_log);
}

uint64_t grid_etcd_log_room(const struct grid_etcd_log *etcd_log, struct grid_database *mirror)
{
    uint64_t live_size = grid_database_size(mirror);
    return etcd_log->is_copying || has_room_to_copy(etcd_log, live_size)
               ? minus(size_limit(etcd_log), live_size)
               : 0;
}

static void begin_copying(struct grid_etcd_log *etcd_log, uint64_t live_size)
{
    etcd_log->is_copying = true;
    etcd_log->copy_first = etcd_log->next;
    etcd_log->size_before_copy = etcd_log->size;
    etcd_log->next_copied_id = 0;
    etcd_log->uncopied_size = live_size;
}

/* Near the target it comes early, though not so often that it is all that happens. */
static void begin_copying_if_due(struct grid_etcd_log *etcd_log, struct grid_database *mirror,
                                 uint64_t coming_size)
{
    uint64_t slack = GRID_MIN(SLACK_SIZE, quota(etcd_log) / 20);
    if (grid_etcd_log_is_compacting(etcd_log) || etcd_log->size <= slack)
        return;
    uint64_t live_size = grid_database_size(mirror);
    bool is_near_target = etcd_log->size + 2 * coming_size + live_size / 4 * 5 > target(etcd_log) &&
                          etcd_log->size > etcd_log->size_after_copy / 4 * 5 + slack;
    if ((etcd_log->size > 2 * live_size + slack || is_near_target) &&
        has_room_to_copy(etcd_log, live_size))
        begin_copying(etcd_log, live_size);
}

static enum grid_status save_copy(struct grid_etcd_log *etcd_log)
{
    uint8_t bytes[64];
    struct copy copy = {etcd_log->volume, etcd_log->first, etcd_log->copy_first,
                        etcd_log->next_copied_id};
    size_t size = (size_t)(grid_codec_put(bytes, GRID_LAYOUT(COPY), &copy) - bytes);
    struct grid_etcd_step put = {
        GRID_ETCD_PUT, {GRID_COPY_KEY}, .value = {bytes, etcd_log->is_copying ? size : 0}};
    return grid_etcd_transact(&etcd_log->etcd, &etcd_log->leadership.guard, &put, 1);
}

void grid_compaction_resume(struct grid_etcd_log *etcd_log, struct grid_bytes value)
{
    struct grid_cursor cursor = grid_cursor_over(value);
    struct copy copy;
    grid_codec_get(&cursor, GRID_LAYOUT(COPY), &copy);
    etcd_log->is_copying = grid_cursor_done(&cursor) && copy.volume == etcd_log->volume &&
                           copy.first == etcd_log->first;
    etcd_log->copy_first = copy.copy_first;
    etcd_log->next_copied_id = copy.next_id;
    etcd_log->size_before_copy = etcd_log->size_after_copy = 0;
    etcd_log->uncopied_size = size_limit(etcd_log);
}

static enum grid_status append_copy(struct grid_etcd_log *etcd_log, struct grid_database *source,
                                    size_t size)
{
    struct grid_buffer records = {0};
    enum grid_status status = grid_database_copy(source, &etcd_log->next_copied_id, size, &records);
    etcd_log->uncopied_size = minus(etcd_log->uncopied_size, records.end);
    if (status == GRID_OK)
        return grid_etcd_log_append(etcd_log, &records);
    grid_buffer_fini(&records);
    return status;
}

static enum grid_status end_copying(struct grid_etcd_log *etcd_log)
{
    assert(etcd_log->is_copying && etcd_log->next_copied_id == GRID_NO_RECORD);
    etcd_log->is_copying = false;
    etcd_log->first = etcd_log->copy_first;
    etcd_log->size_after_copy = etcd_log->size -= etcd_log->size_before_copy;
    etcd_log->usage.dead_size += etcd_log->size_before_copy;
    return grid_etcd_log_write_head(etcd_log);
}

static enum grid_status copy_some(struct grid_etcd_log *etcd_log, struct grid_database *mirror,
                                  size_t size)
{
    assert(etcd_log->is_copying);
    GRID_TRY(append_copy(etcd_log, mirror, size));
    if (etcd_log->next_copied_id != GRID_NO_RECORD)
        return save_copy(etcd_log);
    assert(!etcd_log->has_dead);
    etcd_log->has_dead = true;
    etcd_log->dead = (struct grid_position){.volume = etcd_log->volume, .next = etcd_log->first};
    return end_copying(etcd_log);
}

/* etcd visits every key in a range, even those that were just deleted, so this starts past them. A
 * later volume is what a failed restore has left. */
void grid_compaction_plan_search(const struct grid_etcd_log *etcd_log,
                                 struct grid_etcd_step steps[2])
{
    struct grid_position from = etcd_log->has_dead ? etcd_log->dead : (struct grid_position){0};
    steps[0] = (struct grid_etcd_step){GRID_ETCD_FIND, grid_etcd_log_key(from.volume, from.next),
                                       grid_etcd_log_key(etcd_log->volume, etcd_log->first)};
    steps[1] = (struct grid_etcd_step){
        GRID_ETCD_FIND, grid_etcd_log_key(etcd_log->volume + 1, 0), {GRID_LOG_END}};
}

void grid_compaction_note_search(struct grid_etcd_log *etcd_log, size_t first_step)
{
    struct grid_etcd_pair found = grid_etcd_found(&etcd_log->etcd, first_step, 0);
    if (!found.revision)
        found = grid_etcd_found(&etcd_log->etcd, first_step + 1, 0);
    char *end;
    etcd_log->dead.volume = strtoull(found.key.text + strlen(GRID_LOG_START), &end, 16);
    etcd_log->dead.next = *end ? strtoull(end + 1, NULL, 16) : 0;
    etcd_log->has_dead =
        strcmp(found.key.text,
               grid_etcd_log_key(etcd_log->dead.volume, etcd_log->dead.next).text) == 0;
}

/* etcd does nothing else during a delete, so one of many keys would cost this node its lease. */
static enum grid_status delete_some(struct grid_etcd_log *etcd_log)
{
    assert(etcd_log->has_dead);
    struct grid_position *dead = &etcd_log->dead;
    struct grid_etcd_usage *usage = &etcd_log->usage;
    uint64_t end = GRID_MIN(dead->next + DELETES_A_STEP,
                            dead->volume == etcd_log->volume ? etcd_log->first : UINT64_MAX);
    struct grid_etcd_step steps[2] = {{GRID_ETCD_REMOVE,
                                       grid_etcd_log_key(dead->volume, dead->next),
                                       grid_etcd_log_key(dead->volume, end)}};
    GRID_TRY(grid_etcd_transact(&etcd_log->etcd, &etcd_log->leadership.guard, steps, 1));
    dead->next = end;
    if (grid_etcd_count(&etcd_log->etcd, 0) == DELETES_A_STEP)
        return GRID_OK;
    grid_compaction_plan_search(etcd_log, steps);
    GRID_TRY(grid_etcd_transact(&etcd_log->etcd, &etcd_log->leadership.guard, steps, 2));
    grid_compaction_note_search(etcd_log, 0);
    if (etcd_log->has_dead)
        return GRID_OK;
    grid_etcd_compact(&etcd_log->etcd, false);
    usage->freed_size += usage->dead_size;
    usage->dead_size = usage->compacted_ms = 0;
    usage->is_compacting = true;
    return GRID_OK;
}

/* Compacts etcd's own history, which takes a new revision. Only a write makes etcd measure its size
 * again, too. */
static enum grid_status compact(struct grid_etcd_log *etcd_log, bool waits)
{
    GRID_TRY(save_copy(etcd_log));
    grid_etcd_compact(&etcd_log->etcd, waits);
    etcd_log->usage.is_compacting &= !waits;
    etcd_log->usage.compacted_ms = grid_now_ms();
    return GRID_OK;
}

static bool would_overspend(const struct grid_etcd_log *etcd_log, uint64_t size)
{
    const struct grid_etcd_usage *usage = &etcd_log->usage;
    return etcd_log->size + size + usage->dead_size +
               (usage->is_compacting ? usage->freed_size : 0) +
               (etcd_log->is_copying ? etcd_log->uncopied_size + size : 0) >
           target(etcd_log);
}

/* Only a commit that would otherwise pass the target waits for compaction. */
enum grid_status grid_compaction_make_room(struct grid_etcd_log *etcd_log,
                                           struct grid_database *mirror, uint64_t size)
{
    size = grid_entry_cost(size);
    begin_copying_if_due(etcd_log, mirror, size);
    while (would_overspend(etcd_log, size)) {
        if (etcd_log->has_dead)
            GRID_TRY(delete_some(etcd_log));
        else if (etcd_log->usage.is_compacting)
            GRID_TRY(compact(etcd_log, true));
        else if (etcd_log->is_copying)
            GRID_TRY(copy_some(etcd_log, mirror, STEP_SIZE_MAX));
        else
            break;
        begin_copying_if_due(etcd_log, mirror, size);
    }
    return GRID_OK;
}

enum grid_status grid_compaction_step(struct grid_etcd_log *etcd_log, struct grid_database *mirror,
                                      uint64_t size)
{
    etcd_log->uncopied_size += size;
    begin_copying_if_due(etcd_log, mirror, 0);
    if (etcd_log->has_dead)
        return delete_some(etcd_log);
    return etcd_log->is_copying
               ? copy_some(etcd_log, mirror, GRID_MIN(STEP_SIZE + 4 * size, STEP_SIZE_MAX))
               : GRID_OK;
}

/* What is not the log's is others'. While some of it may be the log's old part, that is only a
 * lower bound. */
static void note_usage(struct grid_etcd_log *etcd_log, uint64_t used_size)
{
    struct grid_etcd_usage *usage = &etcd_log->usage;
    uint64_t rest = minus(used_size, etcd_log->size);
    if (etcd_log->has_dead)
        usage->dead_size = GRID_MAX(usage->dead_size, minus(rest, usage->other_size));
    uint64_t uncertain = usage->dead_size + usage->freed_size;
    usage->other_size = uncertain > quota(etcd_log) / 64
                            ? GRID_MAX(usage->other_size, minus(rest, uncertain))
                            : minus(rest, uncertain);
    usage->freed_size = usage->freed_size / 8 * 7;
}

enum grid_status grid_etcd_log_review(struct grid_etcd_log *etcd_log,
                                      const struct grid_etcd_member *etcd_status)
{
    struct grid_etcd_usage *usage = &etcd_log->usage;
    if (etcd_status->revision == 0)
        return GRID_OK;
    bool has_gone_back =
        etcd_status->revision < usage->revision; /* or a member lags, so it checks */
    usage->revision = grid_etcd_revision(&etcd_log->etcd);
    usage->quota = etcd_status->quota ? etcd_status->quota : usage->quota;
    note_usage(etcd_log, etcd_status->used_size);
    if (usage->freed_size + usage->other_size > quota(etcd_log) / 16 &&
        grid_now_ms() > usage->compacted_ms + COMPACTION_MS)
        return compact(etcd_log, false);
    return has_gone_back ? grid_etcd_transact(&etcd_log->etcd, &etcd_log->leadership.guard, NULL, 0)
                         : GRID_OK;
}

/* A full store may be a little over its limit, and its backup must still fit. */
static enum grid_status check_room_to_replace(struct grid_etcd_log *etcd_log, uint64_t size)
{
    if (size <= size_limit(etcd_log) / 4 * 5 && has_room_to_copy(etcd_log, size))
        return GRID_OK;
    return grid_fail(GRID_ERR_LIMIT,
                     "the store takes %s, and there is room for %s: raise --store-size, and etcd's "
                     "--quota-backend-bytes to four times that",
                     grid_size_text(size).text, grid_size_text(size_limit(etcd_log)).text);
}

/* The volume is past the live one, and past any that a failed restore has written to. */
enum grid_status grid_etcd_log_replace(struct grid_etcd_log *etcd_log, struct grid_database *source)
{
    uint64_t size = grid_database_size(source);
    while (etcd_log->has_dead)
        GRID_TRY(delete_some(etcd_log));
    if (etcd_log->usage.is_compacting)
        GRID_TRY(compact(etcd_log, true));
    GRID_TRY(check_room_to_replace(etcd_log, size));
    etcd_log->level = grid_database_level(source);
    etcd_log->volume = GRID_MAX(etcd_log->epoch, etcd_log->volume + 1);
    etcd_log->first = etcd_log->next = 0;
    for (begin_copying(etcd_log, size); etcd_log->next_copied_id != GRID_NO_RECORD;)
        GRID_TRY(append_copy(etcd_log, source, STEP_SIZE_MAX));
    GRID_TRY(end_copying(etcd_log));
    return grid_etcd_log_advance_mark(etcd_log, false);
}
