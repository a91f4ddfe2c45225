#include "store.h"

#include <assert.h>

enum { KEPT_SIZE = 2 << 20 };

enum grid_status grid_store_init(struct grid_store *store, uv_loop_t *loop, const char *folder)
{
    store->folder = folder;
    grid_list_init(&store->filling.commits);
    grid_list_init(&store->synced.commits);
    return grid_errands_init(&store->thread, loop);
}

void grid_store_close(struct grid_store *store)
{
    grid_errands_close(&store->thread);
    grid_database_close(store->database);
    grid_buffer_fini(&store->filling.records);
    grid_buffer_fini(&store->synced.records);
    grid_buffer_fini(&store->found);
}

static struct grid_store *store_of(struct grid_errand *errand)
{
    return GRID_OWNER(errand, struct grid_store, errand);
}

static enum grid_status read_page(struct grid_errand *errand)
{
    struct grid_store *store = store_of(errand);
    if (store->scan.epoch == 0) {
        grid_database_close(store->database);
        GRID_TRY(grid_database_open(store->folder, &store->database));
        store->measured_room = grid_database_room(store->database);
    }
    grid_buffer_clear(&store->scan.records);
    return grid_database_scan(store->database, &store->scan);
}

static void on_page(struct grid_errand *errand, enum grid_status status)
{
    struct grid_store *store = store_of(errand);
    struct grid_cursor page = grid_cursor_over(grid_buffer_bytes(&store->scan.records));
    for (struct grid_record record; status == GRID_OK && grid_records_next(&page, &record);)
        status = store->on_record(store, record);
    if (status == GRID_OK && !store->scan.ended) {
        grid_errands_add(&store->thread, errand);
        return;
    }
    grid_scan_fini(&store->scan, NULL);
    store->room = store->measured_room;
    store->writable = status == GRID_OK;
    store->on_acquired(store, status);
}

void grid_store_acquire(struct grid_store *store)
{
    assert(!store->syncing);
    store->writable = false;
    store->scan = (struct grid_scan){.next_id = GRID_FIRST_SCANNED_ID};
    store->errand = (struct grid_errand){.work = read_page, .on_done = on_page};
    grid_errands_add(&store->thread, &store->errand);
}

static enum grid_status sync_batch(struct grid_errand *errand)
{
    struct grid_store *store = store_of(errand);
    GRID_TRY(grid_database_commit(store->database, grid_buffer_bytes(&store->synced.records),
                                  &store->found));
    store->measured_room = grid_database_room(store->database);
    return GRID_OK;
}

static void report(struct grid_store_batch *batch, const struct grid_outcome *outcome)
{
    grid_buffer_clear(&batch->records);
    grid_buffer_trim(&batch->records, KEPT_SIZE);
    for (struct grid_commit *commit;
         (commit = grid_list_pop(&batch->commits, struct grid_commit, link));)
        commit->on_done(commit, grid_outcome_raise(outcome));
}

static enum grid_status fail_unwritable(void)
{
    return grid_fail(GRID_ERR_FULL, "the store cannot be written now: the node's log says why");
}

static void start_batch(struct grid_store *store);

static void on_synced(struct grid_errand *errand, enum grid_status status)
{
    struct grid_store *store = store_of(errand);
    store->writable &= status == GRID_OK;
    store->room = store->measured_room;
    report(&store->synced, &errand->outcome);
    grid_buffer_clear(&store->found);
    grid_buffer_trim(&store->found, KEPT_SIZE);
    store->syncing = false;
    if (store->writable) {
        start_batch(store);
        return;
    }
    if (status == GRID_OK) /* the owner has given up the right to write */
        grid_outcome_keep(&errand->outcome, fail_unwritable());
    report(&store->filling, &errand->outcome); /* it may rest on the batch that failed */
    if (status != GRID_OK) {
        grid_outcome_raise(&errand->outcome);
        store->on_lost(store);
    }
}

static void start_batch(struct grid_store *store)
{
    if (store->syncing || grid_list_empty(&store->filling.commits))
        return;
    struct grid_buffer spare = store->synced.records;
    store->synced.records = store->filling.records;
    store->filling.records = spare;
    grid_list_each (commit, &store->filling.commits, struct grid_commit, link)
        grid_list_move_to_end(&store->synced.commits, &commit->link);
    store->syncing = true;
    store->errand.work = sync_batch;
    store->errand.on_done = on_synced;
    grid_errands_add(&store->thread, &store->errand);
}

enum grid_status grid_store_commit(struct grid_store *store, struct grid_bytes records,
                                   struct grid_commit *commit)
{
    if (!store->writable)
        return fail_unwritable();
    grid_buffer_append(&store->filling.records, records);
    if (store->filling.records.failed) {
        store->filling.records.failed = false; /* what it held before is intact */
        return grid_fail_memory();
    }
    grid_list_append(&store->filling.commits, &commit->link);
    start_batch(store);
    return GRID_OK;
}
