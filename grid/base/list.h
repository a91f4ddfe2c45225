/* A circular list whose links lie inside their owners. The list and a link are the same struct,
 * and a link that is on no list points to itself. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct grid_list {
    struct grid_list *next, *previous;
};

/* The struct of which `pointer` is the named member. */
#define GRID_OWNER(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Declares `item` and visits each owner. The body may remove the one that it is visiting. */
#define grid_list_each(item, list, type, member)                                                 \
    for (type *item = grid_list_first(list, type, member), *item##_next;                         \
         item &&                                                                                 \
         (item##_next = grid_list_owner(list, item->member.next, offsetof(type, member)), true); \
         item = item##_next)

/* The same from the last to the first, but the body may not remove it and go on. */
#define grid_list_each_back(item, list, type, member)           \
    for (type *item = grid_list_last(list, type, member); item; \
         item = grid_list_owner(list, item->member.previous, offsetof(type, member)))

/* The first or last owner, or NULL. */
#define grid_list_first(list, type, member) \
    ((type *)grid_list_owner(list, (list)->next, offsetof(type, member)))
#define grid_list_last(list, type, member) \
    ((type *)grid_list_owner(list, (list)->previous, offsetof(type, member)))

/* Removes the first owner and returns it, or NULL. */
#define grid_list_pop(list, type, member) \
    ((type *)grid_list_owner(list, grid_list_shift(list), offsetof(type, member)))

static inline void *grid_list_owner(const struct grid_list *list, struct grid_list *link,
                                    size_t offset)
{
    return link == list ? NULL : (char *)link - offset;
}

static inline void grid_list_init(struct grid_list *list)
{
    list->next = list->previous = list;
}

static inline bool grid_list_empty(const struct grid_list *list)
{
    return list->next == list;
}

static inline bool grid_list_linked(const struct grid_list *link)
{
    return link->next != link;
}

/* Given a link of a list instead of the list, this inserts after that link. */
static inline void grid_list_prepend(struct grid_list *list, struct grid_list *link)
{
    link->previous = list;
    link->next = list->next;
    list->next->previous = link;
    list->next = link;
}

static inline void grid_list_append(struct grid_list *list, struct grid_list *link)
{
    grid_list_prepend(list->previous, link);
}

/* Safe to repeat. */
static inline void grid_list_remove(struct grid_list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    grid_list_init(link);
}

static inline void grid_list_move_to_end(struct grid_list *list, struct grid_list *link)
{
    grid_list_remove(link);
    grid_list_append(list, link);
}

/* Moves all of `from` to the end of the list. */
static inline void grid_list_splice(struct grid_list *list, struct grid_list *from)
{
    if (grid_list_empty(from))
        return;
    from->next->previous = list->previous;
    list->previous->next = from->next;
    from->previous->next = list;
    list->previous = from->previous;
    grid_list_init(from);
}

static inline struct grid_list *grid_list_shift(struct grid_list *list)
{
    struct grid_list *link = list->next;
    list->next = link->next;
    list->next->previous = list;
    grid_list_init(link);
    return link;
}
