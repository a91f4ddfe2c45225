#include "budget.h"

#include <assert.h>
#include <malloc.h>

#include "base/units.h"

enum { WORTH_SLIDING = 16 << 20, MALLOC_KEEPS_MAX = 32 << 20 };

/* malloc keeps freed blocks for reuse, and those of short-lived copies are not charged. */
void grid_budget_init(struct grid_budget *budget, uint64_t cap)
{
    *budget = (struct grid_budget){.cap = cap};
    grid_list_init(&budget->shrunk);
    if (cap / 32 < MALLOC_KEEPS_MAX) {
        mallopt(M_MMAP_THRESHOLD, (int)(cap / 32));
        mallopt(M_TRIM_THRESHOLD, (int)(cap / 16));
    }
}

bool grid_budget_has_room(const struct grid_budget *budget, size_t size, size_t counted)
{
    assert(counted <= budget->used);
    uint64_t used = budget->used - counted;
    return used <= budget->cap / 4 || used + 2 * size <= budget->cap / 3 * 2;
}

enum grid_status grid_budget_fail(const struct grid_budget *budget)
{
    return grid_fail(GRID_ERR_FULL,
                     "the node holds %s for its clients, and has no room for this within its "
                     "--max-buffered of %s: try again later",
                     grid_size_text(budget->used).text, grid_size_text(budget->cap).text);
}

void grid_charge_set(struct grid_budget *budget, struct grid_charge *charge, size_t size)
{
    size_t peak = GRID_MAX(charge->peak, size);
    assert(budget->used >= charge->size);
    budget->used += (uint64_t)size - charge->size;
    budget->spare += (uint64_t)(peak - size) - (charge->peak - charge->size);
    charge->size = size;
    charge->peak = peak;
    if (peak > size && !charge->link.next)
        grid_list_append(&budget->shrunk, &charge->link);
}

/* What has been consumed still takes memory, until the rest slides over it. */
void grid_charge_buffer(struct grid_budget *budget, struct grid_charge *charge,
                        struct grid_buffer *buffer, size_t least)
{
    charge->buffer = buffer;
    if (buffer->start > GRID_LEAST_ALLOWANCE &&
        (buffer->start / 4 > grid_buffer_size(buffer) || buffer->end > WORTH_SLIDING ||
         grid_budget_is_full(budget))) {
        grid_charge_set(budget, charge, buffer->end);
        grid_buffer_grow(buffer, 0);
    }
    grid_charge_set(budget, charge, GRID_MAX(buffer->end, buffer->start + least));
}

static void forget_peak(struct grid_charge *charge)
{
    if (charge->link.next)
        grid_list_remove(&charge->link);
    *charge = (struct grid_charge){charge->size, charge->size, charge->buffer};
}

void grid_charge_end(struct grid_budget *budget, struct grid_charge *charge)
{
    grid_charge_set(budget, charge, 0);
    forget_peak(charge);
}

static void shrink(struct grid_buffer *buffer, size_t size)
{
    size_t capacity = GRID_MAX(buffer->end, size) + 1;
    uint8_t *memory = capacity < buffer->capacity ? realloc(buffer->memory, capacity) : NULL;
    if (memory) {
        buffer->memory = memory;
        buffer->capacity = capacity;
    }
}

void grid_budget_trim(struct grid_budget *budget)
{
    if (budget->spare <= budget->cap / 32 || budget->used + budget->spare <= budget->cap / 2)
        return;
    grid_list_each (charge, &budget->shrunk, struct grid_charge, link) {
        if (charge->buffer)
            shrink(charge->buffer, charge->size);
        forget_peak(charge);
    }
    budget->spare = 0;
    malloc_trim(0);
}
