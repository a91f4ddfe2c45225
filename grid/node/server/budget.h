/* The memory of all clients' requests and replies, which --max-buffered caps.
 *
 * The node is full at two thirds of the cap, and overfull at three quarters. The rest is for the
 * copies that a body passes through, and for replies whose size shows only when they come. */
#pragma once

#include "base/buffer.h"
#include "base/list.h"

/* What each client may still hold while the node is full, and while it is overfull, so that a few
 * large ones cannot shut out the rest. */
enum { GRID_ALLOWANCE = 1 << 20, GRID_LEAST_ALLOWANCE = 64 << 10 };

struct grid_budget {
    uint64_t cap, used;
    uint64_t spare;          /* no longer used, but maybe still held by a buffer or by malloc */
    struct grid_list shrunk; /* the charges that are below their peak */
};

/* One holder's part of the budget. A zeroed one is empty. */
struct grid_charge {
    size_t size, peak;
    struct grid_buffer *buffer; /* or NULL */
    struct grid_list link;
};

void grid_budget_init(struct grid_budget *budget, uint64_t cap);

static inline bool grid_budget_is_full(const struct grid_budget *budget)
{
    return budget->used > budget->cap / 3 * 2;
}

static inline bool grid_budget_is_overfull(const struct grid_budget *budget)
{
    return budget->used > budget->cap / 4 * 3;
}

static inline size_t grid_budget_allowance(const struct grid_budget *budget)
{
    return grid_budget_is_overfull(budget) ? GRID_LEAST_ALLOWANCE : GRID_ALLOWANCE;
}

/* Whether it can take on `size` bytes and a copy of them, of which `counted` are charged already.
 * A node that is nearly empty can, however small its cap. */
bool grid_budget_has_room(const struct grid_budget *budget, size_t size, size_t counted);
enum grid_status grid_budget_fail(const struct grid_budget *budget);

void grid_charge_set(struct grid_budget *budget, struct grid_charge *charge, size_t size);

/* Charges for a buffer, as if it held `least` bytes at least. Its contents may move. */
void grid_charge_buffer(struct grid_budget *budget, struct grid_charge *charge,
                        struct grid_buffer *buffer, size_t least);

/* Call before the charge or its buffer is freed. */
void grid_charge_end(struct grid_budget *budget, struct grid_charge *charge);

/* Gives the spare memory back to the kernel, if it would take the node past its cap. The contents
 * of any charged buffer may move. */
void grid_budget_trim(struct grid_budget *budget);
