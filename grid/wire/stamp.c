#include "stamp.h"

#include <stdatomic.h>

#include "base/status.h"

enum { PLACE_BITS = 10, SUM_BITS = 16, MARK = 0xc1f5 };

/* Where the macros have put lists. A value that was filled in by hand, or by a module built without
 * stamps, may have anything for its stamp, so one counts only at such a place. Two places that
 * share an entry cost at worst a check. */
static _Atomic uint64_t places[1 << PLACE_BITS];

static uint64_t mix(uint64_t sum, uint64_t word)
{
    sum = (sum ^ word) * 0x9e3779b97f4a7c15;
    return sum ^ sum >> 32;
}

/* With its size, since a program may shorten a list. */
static uint64_t place_of(const struct grid_value *list)
{
    return (uintptr_t)list->as.items ^ (uint64_t)list->size << 48;
}

static _Atomic uint64_t *entry_of(uint64_t place)
{
    return &places[mix(0, place) >> (64 - PLACE_BITS)];
}

/* The items may be out of scope, which is what this is to find out. */
__attribute__((no_sanitize("address"))) static uint32_t stamp_of(const struct grid_value *list)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < list->size; i++) {
        const struct grid_value *item = &list->as.items[i];
        sum = mix(sum, (uint64_t)item->stamp_ << 32 | (uint32_t)item->kind);
        sum = mix(sum, (uintptr_t)item->name ^ (uint64_t)item->size << 32);
        sum = mix(sum, (uint64_t)item->as.i64);
    }
    return (uint32_t)MARK << SUM_BITS | (uint32_t)(mix(sum, 0) >> (64 - SUM_BITS));
}

uint32_t grid_stamp_make(const struct grid_value *list)
{
    uint64_t place = place_of(list);
    _Atomic uint64_t *entry = entry_of(place);
    if (atomic_load_explicit(entry, memory_order_relaxed) != place) /* threads share its line */
        atomic_store_explicit(entry, place, memory_order_relaxed);
    return stamp_of(list);
}

enum grid_status grid_stamp_check(const struct grid_value *list)
{
    uint64_t place = place_of(list);
    if (atomic_load_explicit(entry_of(place), memory_order_relaxed) != place ||
        list->stamp_ >> SUM_BITS != MARK || stamp_of(list) == list->stamp_)
        return GRID_OK;
    return grid_fail(GRID_ERR_INVALID,
                     "the items of a %s have been overwritten, as they last only to the end of its "
                     "block: in a loop or a helper, copy it with grid_value_copy, or in a task "
                     "with grid_keep",
                     list->kind == GRID_VALUE_OBJECT ? "GRID_OBJECT" : "GRID_ARRAY");
}
