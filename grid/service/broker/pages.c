/* Lists of queues, jobs or spaces, a page at a time. A page is an array in CBOR, and a tail that
 * says where to go on. */
#include "internal.h"

#include "wire/cbor.h"

enum { ROWS_MAX = 1024, WHOLE_SIZE_MAX = 48 << 20 };

static uint64_t number_of(const struct grid_pager *pager, const struct grid_list *link)
{
    return ((const struct grid_table_entry *)(const void *)((const char *)link +
                                                            pager->entry_offset))
        ->key;
}

static const struct grid_list *after(const struct grid_pager *pager, const struct grid_list *link)
{
    return pager->is_newest_first ? link->previous : link->next;
}

/* The thing of that number, or if it has gone the next. Its neighbours are tried first. */
static const struct grid_list *find_start(const struct grid_pager *pager, uint64_t number)
{
    for (uint64_t i = 0; number > 0 && i < GRID_STEP_MAX; i++) {
        const struct grid_table_entry *entry =
            grid_table_find(pager->by_number, pager->is_newest_first ? number - i : number + i);
        if (entry)
            return (const void *)((const char *)entry - pager->entry_offset);
    }
    const struct grid_list *link = after(pager, pager->list);
    while (number > 0 && link != pager->list &&
           (number_of(pager, link) > number) == pager->is_newest_first)
        link = after(pager, link);
    return link;
}

enum grid_status grid_page_put(struct grid_broker *broker, const struct grid_pager *pager,
                               const struct grid_packet *packet)
{
    uint64_t from = grid_tail_number(packet->tail, GRID_TAG_FROM);
    if (!pager->is_newest_first && from > 1 &&
        (from <= broker->first_number || from > broker->next_number))
        return grid_fail(GRID_ERR_CONFLICT,
                         "the coordinator has restarted or changed since this listing began");
    uint64_t rows_left = from ? GRID_MIN(pager->most, ROWS_MAX) : pager->most;
    uint64_t visits_left = from ? GRID_STEP_MAX : UINT64_MAX;
    const struct grid_list *link = find_start(pager, from ? from - 1 : 0);
    grid_cbor_begin_array(&broker->scratch);
    for (; link != pager->list && rows_left > 0 && visits_left-- > 0; link = after(pager, link)) {
        rows_left -= pager->put(broker, link, pager->filter);
        GRID_TRY(grid_check_size("the list", grid_buffer_size(&broker->scratch), WHOLE_SIZE_MAX));
    }
    grid_cbor_end(&broker->scratch);
    if (from)
        grid_tail_add_number(&broker->scratch, GRID_TAG_NEXT,
                             1 + (link == pager->list ? 0 : number_of(pager, link)));
    return GRID_OK;
}
