#include "committer.h"

#include <sodium.h>
#include <stdlib.h>

#include "base/log.h"
#include "clients.h"
#include "dispatcher.h"
#include "node/blobs/garbage.h"
#include "node/modules/eligibility.h"
#include "node/modules/loaded.h"

enum {
    KEPT_SIZE = 2 << 20,
    HANDED_MAX = 1 << 20, /* beyond this, records stay with the broker */
    LEASE_GRACE_MS = 3000,
    LEASE_CHECK_MS = 20,
    ROOM_CHECK_MS = 250 /* how often a nearly full disk is looked at */
};

struct pending_commit {
    struct grid_commit commit;
    struct grid_list link;
    struct grid_broker_driver *driver;
    size_t effects_size;
    struct grid_totals totals;
    bool drops_spec;
};

static struct grid_broker_driver *driver_of(struct grid_effect_sink *sink)
{
    return GRID_OWNER(sink, struct grid_broker_driver, sink);
}

static void on_reply(struct grid_effect_sink *sink, uint64_t address, uint64_t sequence,
                     enum grid_status status, struct grid_bytes body)
{
    struct grid_broker_driver *driver = driver_of(sink);
    struct grid_session *session = grid_broker_sessions_find(driver, address);
    if (address == 0)
        grid_dispatcher_deliver(driver, status, body);
    else if (session)
        grid_session_reply(session, sequence, status, body);
}

static void on_damaged(struct grid_effect_sink *sink, const struct grid_damage *damage)
{
    grid_log(GRID_LOG_ERROR,
             "a stored message is damaged, and was not delivered: run grid store check");
    if (driver_of(sink)->broker)
        grid_broker_dead_letter_damaged(driver_of(sink)->broker, damage);
}

static void set_clocks(struct grid_broker *broker)
{
    broker->wall_ms = grid_wall_ms();
    broker->now_ms = grid_now_ms();
}

struct grid_broker *grid_committer_broker(struct grid_broker_driver *driver)
{
    if (driver->broker) {
        set_clocks(driver->broker);
        driver->broker->pending_size = driver->replica->store.pending_size;
        driver->broker->pending_effects_size = grid_buffer_size(&driver->effects);
    }
    return driver->broker;
}

enum grid_status grid_committer_need(struct grid_broker_driver *driver, struct grid_broker **broker)
{
    if ((*broker = grid_committer_broker(driver)))
        return GRID_OK;
    return grid_fail(GRID_ERR_FULL, "the store cannot be used now: the coordinator's log says why");
}

static void empty(struct grid_buffer *buffer)
{
    grid_buffer_clear(buffer);
    grid_buffer_trim(buffer, KEPT_SIZE);
}

static void apply(struct grid_broker_driver *driver, struct grid_buffer *effects, size_t size,
                  struct grid_cursor *found)
{
    grid_effects_apply(grid_bytes_of(grid_buffer_bytes(effects).data, size), found, &driver->sink);
    grid_buffer_consume(effects, size);
    grid_buffer_trim(effects, KEPT_SIZE);
}

static void fail_effects(struct grid_broker_driver *driver, struct grid_buffer *effects)
{
    if (!effects->failed)
        grid_effects_fail(
            grid_buffer_bytes(effects),
            grid_fail(GRID_ERR_UNKNOWN,
                      "outcome unknown, so check before repeating it: the node's store "
                      "failed or is being restored, and its log says which"),
            &driver->sink);
    empty(effects);
}

void grid_committer_drop(struct grid_broker_driver *driver)
{
    struct grid_broker *broker = driver->broker;
    if (!broker)
        return;
    driver->broker = NULL;
    grid_charge_end(&driver->server->budget, &driver->charge);
    grid_dispatcher_stop(driver);
    grid_broker_end_waits(broker);
    fail_effects(driver, &driver->effects);
    fail_effects(driver, &broker->prompt_effects);
    fail_effects(driver, &broker->effects);
    grid_broker_sessions_renew(driver);
    grid_broker_free(broker);
}

static void update_room(struct grid_broker_driver *driver, struct grid_totals committed)
{
    struct grid_broker *broker = driver->broker;
    grid_broker_note_commit(broker, committed, driver->replica->store.room);
    driver->room_check_ms = grid_broker_room(broker) < 2ULL * GRID_FRAME_MAX + KEPT_SIZE
                                ? grid_now_ms() + ROOM_CHECK_MS
                                : GRID_NEVER;
}

/* After a failure, the store's on_lost comes next. */
static void on_committed(struct grid_commit *commit, enum grid_status status)
{
    struct pending_commit *own = GRID_OWNER(commit, struct pending_commit, commit);
    struct grid_broker_driver *driver = own->driver;
    size_t effects_size = own->effects_size;
    struct grid_totals totals = own->totals;
    assert(own == grid_list_first(&driver->commits, struct pending_commit, link));
    assert(driver->dropping_count >= own->drops_spec);
    driver->dropping_count -= own->drops_spec;
    grid_list_remove(&own->link);
    free(own);
    if (status != GRID_OK || !grid_committer_broker(driver))
        return;
    driver->has_committed = true;
    update_room(driver, totals);
    apply(driver, &driver->effects, effects_size, &driver->replica->store.found);
    grid_blobs_collect_garbage(driver->blobs);
}

static enum grid_status start_commit(struct grid_broker_driver *driver, struct grid_broker *broker,
                                     struct grid_totals totals)
{
    struct pending_commit *own = malloc(sizeof *own);
    if (!own)
        return grid_fail_memory();
    *own = (struct pending_commit){.commit.on_done = on_committed,
                                   .driver = driver,
                                   .totals = totals,
                                   .drops_spec = broker->spec_dropped};
    enum grid_status status = grid_store_commit(&driver->replica->store,
                                                grid_buffer_bytes(&broker->records), &own->commit);
    if (status != GRID_OK) {
        free(own);
        return status;
    }
    grid_list_append(&driver->commits, &own->link);
    empty(&broker->records);
    broker->pending_size = driver->replica->store.pending_size;
    driver->room_check_ms = GRID_NEVER;
    driver->dropping_count += own->drops_spec;
    driver->blobs->has_garbage |= own->drops_spec;
    broker->spec_dropped = false;
    return GRID_OK;
}

/* Effects with no records of their own may still rest on those before them. */
static enum grid_status hand_over(struct grid_broker_driver *driver, struct grid_broker *broker)
{
    struct grid_totals totals = grid_broker_seal(broker);
    grid_buffer_reserve(&driver->effects, broker->effects.end);
    if (broker->records.failed || broker->effects.failed || broker->prompt_effects.failed ||
        driver->effects.failed)
        return grid_fail_memory();
    if (broker->records.end > 0 || broker->now_ms >= driver->room_check_ms)
        GRID_TRY(start_commit(driver, broker, totals));
    struct pending_commit *last = grid_list_last(&driver->commits, struct pending_commit, link);
    if (last)
        last->effects_size += broker->effects.end;
    grid_buffer_append(&driver->effects, grid_buffer_bytes(&broker->effects));
    empty(&broker->effects);
    return GRID_OK;
}

/* A commit is fenced, but a reply that rests on none is not. So all waits while this node cannot be
 * sure that it leads, as during an election among etcd's own members. */
static bool is_leader(struct grid_broker_driver *driver)
{
    uint64_t sure_until_ms = grid_store_sure_until(&driver->replica->store),
             now_ms = driver->broker->now_ms;
    if (now_ms < sure_until_ms)
        return true;
    if (now_ms < sure_until_ms + LEASE_GRACE_MS) {
        grid_timer_set(&driver->runtime->timers, &driver->timer, now_ms + LEASE_CHECK_MS);
    } else {
        grid_fail(GRID_ERR_CONFLICT, "this node's lease in etcd has run out");
        grid_replica_recover(driver->replica, 0);
    }
    return false;
}

void grid_committer_step(struct grid_broker_driver *driver)
{
    struct grid_broker *broker = grid_committer_broker(driver);
    struct grid_cursor nothing = grid_cursor_over(GRID_NO_BYTES);
    if (!broker || !is_leader(driver))
        return;
    uint64_t due_ms =
        driver->runtime->state == GRID_NODE_CLOSING ? GRID_NEVER : grid_broker_tick(broker);
    if (grid_dispatcher_step(driver, broker))
        due_ms = 0;
    if (driver->is_sealed || driver->runtime->state == GRID_NODE_CLOSING)
        grid_broker_wind_down(broker);
    /* Until the first commit, not even the ids of volatile messages are reserved. */
    if (broker->prompt_effects.end > 0 && !broker->prompt_effects.failed && driver->has_committed)
        apply(driver, &broker->prompt_effects, broker->prompt_effects.end, &nothing);
    if (driver->replica->store.pending_size < HANDED_MAX && hand_over(driver, broker) != GRID_OK) {
        grid_replica_recover(driver->replica, 0);
        return;
    }
    if (grid_list_empty(&driver->commits) && driver->effects.end > 0) {
        apply(driver, &driver->effects, grid_buffer_size(&driver->effects), &nothing);
        due_ms = 0; /* they may have given the executor work */
    }
    /* Only now, so that what is small has gone ahead of them. */
    broker->pending_effects_size = grid_buffer_size(&driver->effects);
    if (grid_broker_resume(broker))
        due_ms = 0;
    /* The results of jobs are among it, and must not take a small cap from the clients. */
    struct grid_budget *budget = &driver->server->budget;
    grid_charge_set(budget, &driver->charge,
                    GRID_MIN(grid_broker_size_in_flight(broker), budget->cap / 4));
    due_ms = GRID_MIN(GRID_MIN(due_ms, driver->room_check_ms),
                      grid_store_sure_until(&driver->replica->store));
    if (due_ms != grid_timer_time(&driver->timer))
        grid_timer_set(&driver->runtime->timers, &driver->timer, due_ms);
}

bool grid_committer_is_idle(const struct grid_broker_driver *driver)
{
    return grid_list_empty(&driver->commits) && grid_list_empty(&driver->dispatcher.attempts) &&
           (!driver->broker || grid_broker_is_idle(driver->broker));
}

enum grid_status grid_committer_prepare(struct grid_broker_driver *driver)
{
    grid_broker_free(driver->scanned);
    GRID_TRY(
        grid_broker_new(&driver->runtime->config->broker, randombytes_random(), &driver->scanned));
    set_clocks(driver->scanned);
    return GRID_OK;
}

static enum grid_status check_spec(void *owner, const struct grid_task_spec *spec)
{
    struct grid_broker_driver *driver = owner;
    struct grid_pool *pool;
    GRID_TRY(grid_modules_resolve_hash(driver->modules, &spec->hash,
                                       grid_bytes_text(spec->data.text), &pool));
    return grid_cluster_check_pool(driver->cluster, pool);
}

void grid_committer_begin(struct grid_broker_driver *driver)
{
    assert(driver->scanned && grid_list_empty(&driver->commits));
    driver->broker = driver->scanned;
    driver->scanned = NULL;
    driver->has_committed = false;
    driver->broker->awaits_attempts = grid_cluster_may_have_others(driver->cluster);
    driver->broker->read_max = GRID_MIN(driver->broker->read_max, driver->server->budget.cap / 32);
    driver->broker->check_spec = check_spec;
    driver->broker->owner = driver;
    grid_broker_finish_replay(grid_committer_broker(driver));
    update_room(driver, (struct grid_totals){0});
    grid_broker_sessions_renew(driver);
}

void grid_committer_init(struct grid_broker_driver *driver)
{
    grid_list_init(&driver->commits);
    driver->sink = (struct grid_effect_sink){.reply = on_reply, .damaged = on_damaged};
    driver->timer.on_due = grid_timer_ignore;
}

static void pin(struct grid_buffer *pinned, const struct grid_hash *hash)
{
    if (pinned->end == 0 || !memmem(pinned->memory, pinned->end, hash, sizeof *hash))
        grid_buffer_append(pinned, grid_bytes_of(hash, sizeof *hash));
}

void grid_committer_list_pinned(const struct grid_broker_driver *driver, struct grid_buffer *pinned)
{
    const struct grid_registry *registry = driver->runtime->registry;
    struct grid_attachment attachment;
    if (!driver->broker)
        return;
    grid_buffer_clear(pinned);
    grid_list_each (spec, &driver->broker->specs, struct grid_task_spec, link) {
        const struct grid_build *build = grid_build_find(registry, &spec->hash);
        if (build && (build->flags & GRID_BUILD_REMOVED))
            pin(pinned, &spec->hash);
        for (const char *rest = spec->data.text; grid_attachment_next(&rest, &attachment);)
            if (!grid_data_is_listed(registry, &attachment))
                pin(pinned, &attachment.hash);
    }
}
