#include "store.h"

#include <assert.h>

enum { PAGE_SIZE = 1 << 20 };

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
}

static struct grid_store *store_of(struct grid_errand *errand)
{
    return GRID_OWNER(errand, struct grid_store, errand);
}

static enum grid_status read_page(struct grid_errand *errand)
{
    struct grid_store *store = store_of(errand);
    if (store->next_id == 0) {
        grid_database_close(store->database);
        GRID_TRY(grid_database_open(store->folder, &store->database));
    }
    grid_buffer_clear(&store->page);
    return grid_database_read(store->database, store->next_id, UINT64_MAX, PAGE_SIZE, &store->page);
}

static void on_page(struct grid_errand *errand, enum grid_status status)
{
    struct grid_store *store = store_of(errand);
    struct grid_cursor page = grid_cursor_over(grid_buffer_bytes(&store->page));
    bool more = page.left >= PAGE_SIZE;
    for (struct grid_record record; status == GRID_OK && grid_records_next(&page, &record);) {
        store->next_id = record.id + 1;
        status = store->on_record(store, record);
    }
    if (status == GRID_OK && more) {
        grid_errands_add(&store->thread, errand);
        return;
    }
    grid_buffer_fini(&store->page);
    store->writable = status == GRID_OK;
    store->on_acquired(store, status);
}

void grid_store_acquire(struct grid_store *store)
{
    assert(!store->syncing);
    store->writable = false;
    store->next_id = 0;
    store->errand = (struct grid_errand){.work = read_page, .on_done = on_page};
    grid_errands_add(&store->thread, &store->errand);
}

static enum grid_status sync_batch(struct grid_errand *errand)
{
    struct grid_store *store = store_of(errand);
    return grid_database_commit(store->database, grid_buffer_bytes(&store->synced.records));
}

static void report(struct grid_store_batch *batch, const struct grid_outcome *outcome)
{
    grid_buffer_clear(&batch->records);
    grid_buffer_trim(&batch->records, PAGE_SIZE);
    for (struct grid_commit *commit;
         (commit = grid_list_pop(&batch->commits, struct grid_commit, link));)
        commit->on_done(commit, grid_outcome_raise(outcome));
}

static void start_batch(struct grid_store *store);

static void on_synced(struct grid_errand *errand, enum grid_status status)
{
    struct grid_store *store = store_of(errand);
    store->writable &= status == GRID_OK;
    report(&store->synced, &errand->outcome);
    store->syncing = false;
    if (status == GRID_OK) {
        start_batch(store);
        return;
    }
    report(&store->filling, &errand->outcome); /* it may rest on the batch that failed */
    grid_outcome_raise(&errand->outcome);
    store->on_lost(store);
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
        return grid_fail(GRID_ERR_FULL, "the store cannot be written now: the node's log says why");
    grid_buffer_append(&store->filling.records, records);
    if (store->filling.records.failed) {
        store->filling.records.failed = false; /* what it held before is intact */
        return grid_fail_memory();
    }
    grid_list_append(&store->filling.commits, &commit->link);
    start_batch(store);
    return GRID_OK;
}

static enum grid_status read_record(struct grid_errand *errand)
{
    struct grid_read *read = GRID_OWNER(errand, struct grid_read, errand);
    if (!read->store->database)
        return grid_fail(GRID_ERR_SYSTEM, "the store is not open");
    return grid_database_read(read->store->database, read->id, read->id, 1, &read->found);
}

static void on_read(struct grid_errand *errand, enum grid_status status)
{
    struct grid_read *read = GRID_OWNER(errand, struct grid_read, errand);
    struct grid_buffer found = read->found; /* the callback may free `read` */
    struct grid_cursor cursor = grid_cursor_over(grid_buffer_bytes(&found));
    struct grid_record record = {0};
    if (status == GRID_OK && !grid_records_next(&cursor, &record))
        status = grid_fail(GRID_ERR_NOT_FOUND, "the store has no such record");
    read->on_done(read, status, record.body);
    grid_buffer_fini(&found);
}

void grid_store_read(struct grid_store *store, uint64_t id, struct grid_read *read)
{
    read->errand = (struct grid_errand){.work = read_record, .on_done = on_read};
    read->store = store;
    read->id = id;
    read->found = (struct grid_buffer){0};
    grid_errands_add(&store->thread, &read->errand);
}
