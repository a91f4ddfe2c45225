#include "blocks.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "wire/value.h"

/* A stamp ends in the low bits of a serial. */
enum { SERIAL_MASK = (1 << 30) - 1, CAPACITY_MIN = 1024, LARGE_COUNT = 32 << 10 };

/* A block's slot is given by the low bits of its serial, and a serial whose slot is taken is
 * skipped. So nothing is searched for, and doubling the table makes no two collide. */
static struct {
    pthread_mutex_t lock;
    struct grid_value_block **slots;
    size_t capacity, count;
    struct grid_list of_task;
    _Atomic uint64_t latest, task_mark;
    _Atomic bool is_in_task;
} table = {PTHREAD_MUTEX_INITIALIZER, .of_task = {&table.of_task, &table.of_task}};

/* A thread's scopes share one list, which has the newest block last. */
static _Thread_local struct {
    struct grid_list blocks;
    size_t depth;
} scopes;

static void lock(void)
{
    pthread_mutex_lock(&table.lock);
}

static void unlock(void)
{
    pthread_mutex_unlock(&table.lock);
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(lock, unlock, unlock);
}

uint64_t grid_value_mark_(void)
{
    return atomic_load_explicit(&table.latest, memory_order_relaxed);
}

bool grid_value_built_since(uint32_t stamp, uint64_t mark)
{
    return mark != GRID_NO_MARK_ && ((stamp - mark - 1) & SERIAL_MASK) < grid_value_mark_() - mark;
}

/* With no lock, as every read of a value that a task has built asks it. */
bool grid_value_of_this_task_(uint32_t stamp)
{
    return grid_value_built_since(stamp,
                                  atomic_load_explicit(&table.task_mark, memory_order_relaxed));
}

static struct grid_value_block **slot_of(uint64_t serial)
{
    return &table.slots[serial & (table.capacity - 1)];
}

static struct grid_value_block *find(uint32_t stamp)
{
    struct grid_value_block *block = table.slots ? *slot_of(stamp & SERIAL_MASK) : NULL;
    return block && ((block->serial ^ stamp) & SERIAL_MASK) == 0 ? block : NULL;
}

/* Changes nothing if there is no memory, or if two blocks would share a slot. */
static bool resize(size_t capacity)
{
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): a slot is a pointer */
    struct grid_value_block **slots = calloc(capacity, sizeof *slots);
    bool fits = slots != NULL;
    for (size_t i = 0; fits && i < table.capacity; i++) {
        if (!table.slots[i])
            continue;
        struct grid_value_block **slot = &slots[table.slots[i]->serial & (capacity - 1)];
        fits = !*slot;
        *slot = table.slots[i];
    }
    free(fits ? table.slots : slots);
    if (fits) {
        table.slots = slots;
        table.capacity = capacity;
    }
    return fits;
}

static void let_go(struct grid_value_block *block, struct grid_list *unheld)
{
    if (--block->holder_count == 0)
        grid_list_prepend(unheld, &block->link);
}

/* By a list and not by recursion, since nothing bounds how deep a value is until it is sent. */
static void disown(struct grid_value_block *block)
{
    struct grid_list unheld;
    grid_list_init(&unheld);
    grid_list_remove(&block->link);
    block->is_owned = false;
    let_go(block, &unheld);
    while ((block = grid_list_pop(&unheld, struct grid_value_block, link))) {
        for (size_t i = 0; i < block->item_count; i++)
            if (grid_value_is_built(block->items[i]))
                let_go(*slot_of(block->items[i].stamp_ & SERIAL_MASK), &unheld);
        *slot_of(block->serial) = NULL;
        table.count--;
        free(block);
    }
}

/* One large task must not leave the next a large table, nor pages that count against its cap. */
static void shrink(bool is_after_task)
{
    size_t capacity = CAPACITY_MIN;
    while (capacity < 4 * table.count)
        capacity *= 2;
    if (capacity < table.capacity)
        resize(capacity);
    if (is_after_task)
        malloc_trim(0);
}

static void disown_since(struct grid_list *owned, uint64_t mark)
{
    lock();
    size_t count = table.count;
    /* NOLINTBEGIN(clang-analyzer-unix.Malloc): a block leaves the list before it is freed */
    for (struct grid_value_block *block;
         (block = grid_list_last(owned, struct grid_value_block, link)) && block->serial > mark;)
        disown(block);
    /* NOLINTEND(clang-analyzer-unix.Malloc) */
    if (count - table.count > GRID_MAX(LARGE_COUNT, table.capacity / 8))
        shrink(owned == &table.of_task);
    unlock();
}

enum grid_status grid_value_fail_freed(uint32_t stamp)
{
    if (stamp >= GRID_STAMP_TASK_ && !grid_value_of_this_task_(stamp))
        return grid_fail(GRID_ERR_INVALID,
                         "a value was freed with the earlier task that built it: to keep one, "
                         "build it in the init hook or copy it with grid_value_copy");
    return grid_fail(GRID_ERR_INVALID, "a value is used after grid_value_free, or after the end of "
                                       "the GRID_VALUE_SCOPE that it was built in");
}

static enum grid_status hold_items(struct grid_value_block *block, uint64_t mark)
{
    const struct grid_value *items = block->items;
    uint64_t reach = block->item_count;
    for (size_t i = 0; i < block->item_count; i++) {
        if (!grid_value_is_built(items[i]))
            continue;
        const struct grid_value_block *item = find(items[i].stamp_);
        if (!item)
            return grid_value_fail_freed(items[i].stamp_);
        reach += item->reach;
    }
    if (reach > GRID_VALUE_ITEMS_MAX) /* sharing makes that cheap to build, but not to walk */
        return grid_value_fail_many();
    block->reach = (uint32_t)reach;
    for (size_t i = 0; i < block->item_count; i++) {
        struct grid_value_block *item =
            grid_value_is_built(items[i]) ? find(items[i].stamp_) : NULL;
        if (item && item->is_owned && item->serial > mark) {
            item->is_owned = false;
            grid_list_remove(&item->link);
        } else if (item) {
            item->holder_count++;
        }
    }
    return GRID_OK;
}

static enum grid_status add(struct grid_value_block *block, uint64_t mark, uint32_t *stamp)
{
    if (2 * table.count >= table.capacity &&
        (table.capacity > SERIAL_MASK || !resize(table.slots ? 2 * table.capacity : CAPACITY_MIN)))
        return grid_fail_memory();
    GRID_TRY(hold_items(block, mark));
    for (block->serial = grid_value_mark_() + 1; *slot_of(block->serial);)
        block->serial++;
    atomic_store_explicit(&table.latest, block->serial, memory_order_relaxed);
    *slot_of(block->serial) = block;
    table.count++;

    bool is_in_task = table.is_in_task;
    block->holder_count = 1;
    block->is_owned = true;
    grid_list_init(&block->link);
    if (scopes.depth > 0 || is_in_task)
        grid_list_append(scopes.depth > 0 ? &scopes.blocks : &table.of_task, &block->link);
    *stamp = (is_in_task && scopes.depth == 0 ? GRID_STAMP_TASK_ : GRID_STAMP_BUILT_) |
             (uint32_t)(block->serial & SERIAL_MASK);
    return GRID_OK;
}

enum grid_status grid_value_block_add(struct grid_value_block *block, uint64_t mark,
                                      uint32_t *stamp)
{
    lock();
    enum grid_status status = add(block, mark, stamp);
    unlock();
    if (status != GRID_OK)
        free(block);
    return status;
}

void grid_value_block_disown(uint32_t stamp)
{
    lock();
    struct grid_value_block *block = find(stamp);
    if (block && block->is_owned)
        disown(block);
    unlock();
}

enum grid_status grid_value_block_check(uint32_t stamp)
{
    lock();
    bool is_there = find(stamp) != NULL;
    unlock();
    return is_there ? GRID_OK : grid_value_fail_freed(stamp);
}

uint64_t grid_value_scope_begin_(void)
{
    if (scopes.depth++ == 0)
        grid_list_init(&scopes.blocks);
    return grid_value_mark_();
}

void grid_value_scope_end_(const uint64_t *mark)
{
    disown_since(&scopes.blocks, *mark);
    scopes.depth--;
}

/* The worker reads a task's result after its entry has returned, so it is freed only now. */
void grid_value_blocks_begin_task(void)
{
    if (grid_value_mark_() != atomic_load_explicit(&table.task_mark, memory_order_relaxed)) {
        disown_since(&table.of_task, 0);
        atomic_store_explicit(&table.task_mark, grid_value_mark_(), memory_order_relaxed);
    }
    atomic_store_explicit(&table.is_in_task, true, memory_order_release);
}

void grid_value_blocks_end_task(void)
{
    atomic_store_explicit(&table.is_in_task, false, memory_order_release);
}
