/* The messages of bad reads. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/did_you_mean.h"
#include "base/text.h"
#include "blocks.h"
#include "errors.h"
#include "wire/json.h"
#include "wire/ndarray.h"
#include "wire/value.h"

enum { MISS_COUNT = 64, NUMBER_MASK = (1 << 29) - 1, NAMES_SHOWN = 12, TEXT_SHOWN = 40 };

/* What was asked of a list in vain. The value that stands for it points here by its name, and its
 * stamp ends in the number. The name is a copy, as the caller's may be gone before the read. */
struct miss {
    char name[68];
    uint32_t number;
    size_t place; /* or SIZE_MAX, for a field */
    struct grid_value list;
};

/* Each thread that needs one has its own, on the heap, as thread-local storage comes out of every
 * thread's stack. A value may outlive the thread that found it, so they are reused and not freed.
 */
struct misses {
    struct miss latest[MISS_COUNT];
    uint32_t count;
    atomic_bool is_taken;
    struct misses *next;
};

static struct misses *_Atomic all_misses;
static _Thread_local struct misses *own_misses;
static pthread_key_t thread_end;

static void give_up_misses(void *misses)
{
    own_misses = NULL;
    ((struct misses *)misses)->is_taken = false;
}

static void watch_thread_ends(void)
{
    pthread_key_create(&thread_end, give_up_misses);
}

static struct misses *take_misses(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct misses *misses = all_misses;
    while (misses && atomic_exchange(&misses->is_taken, true))
        misses = misses->next;
    if (!misses && (misses = calloc(1, sizeof *misses))) {
        misses->is_taken = true;
        while (!atomic_compare_exchange_weak(&all_misses, &misses->next, misses)) {
        }
    }
    pthread_once(&once, watch_thread_ends);
    pthread_setspecific(thread_end, misses);
    return misses;
}

struct grid_value grid_value_note_missing_(struct grid_value list, const char *name, size_t place)
{
    if (grid_value_is_missing(list))
        return list;
    if (list.stamp_ >= GRID_STAMP_TASK_ && !grid_value_of_this_task_(list.stamp_)) {
        grid_value_fail_freed(list.stamp_);
        return grid_value_report();
    }
    grid_value_enable_stamps();
    if (!own_misses && !(own_misses = take_misses())) {
        grid_fail_memory();
        return grid_value_report();
    }
    struct miss *miss = &own_misses->latest[++own_misses->count % MISS_COUNT];
    char *room = miss->name;
    grid_bytes_place(&room, grid_bytes_of(name, name ? strnlen(name, sizeof miss->name - 1) : 0));
    miss->number = own_misses->count & NUMBER_MASK;
    miss->place = name ? SIZE_MAX : place;
    miss->list = list;
    bool could_have_it = list.kind == GRID_VALUE_NULL || list.kind == GRID_VALUE_OBJECT ||
                         (list.kind >= GRID_VALUE_ARRAY && !name);
    return (struct grid_value){
        GRID_VALUE_NULL, (could_have_it ? GRID_STAMP_ABSENT_ : GRID_STAMP_FLAWED_) | miss->number,
        miss->name};
}

static bool has_place(struct grid_value value)
{
    return value.stamp_ > 0 && value.stamp_ < GRID_STAMP_BORROWED_;
}

/* A value does not know what it is part of, so it is looked for in the task's arguments. */
struct search {
    struct grid_value wanted;
    struct grid_value_path at, found;
    size_t found_count;
};

/* NOLINTNEXTLINE(misc-no-recursion): an argument is no deeper than GRID_VALUE_DEPTH_MAX */
static void search_in(struct search *search, struct grid_value value, uint32_t stamp)
{
    struct grid_value wanted = search->wanted;
    if (stamp == wanted.stamp_ && value.kind == wanted.kind && value.name == wanted.name &&
        value.size == wanted.size && value.as.i64 == wanted.as.i64 && search->found_count++ == 0)
        search->found = search->at;
    for (size_t i = 0; grid_value_has_items_(value) && i < value.size; i++) {
        grid_value_path_enter(&search->at, value, i);
        search_in(search, value.as.items[i], (uint32_t)i + 1);
        search->at.depth--;
    }
}

/* Where the value is, as far as that can be told. Gives its argument, from 1, or else zero. */
static size_t locate(struct grid_value value, struct grid_value_path *path)
{
    const union grid_scalar *arguments;
    const char *types = grid_value_task_arguments(&arguments);
    struct search search = {value};
    size_t argument = 0;
    for (size_t i = 0; types[i]; i++) {
        if (types[i] == GRID_VALUE)
            search_in(&search, *arguments[i].value, 0);
        if (search.found_count > 0 && argument == 0)
            argument = i + 1;
    }
    *path = search.found;
    if (search.found_count == 1)
        return argument;
    path->depth = value.name || has_place(value);
    path->steps[0].name = value.name;
    path->steps[0].place = value.stamp_ - 1;
    return 0;
}

static void put_subject(struct grid_buffer *out, const struct grid_value_path *path,
                        size_t argument)
{
    if (path->depth > 0)
        grid_value_path_print(out, path);
    if (argument > 0)
        grid_buffer_printf(out, "%sargument %zu", path->depth > 0 ? " of " : "", argument);
    else if (path->depth == 0)
        grid_buffer_printf(out, "a value");
}

static void put_description(struct grid_buffer *out, struct grid_value value)
{
    if (value.kind == GRID_VALUE_STR) {
        grid_buffer_printf(out, "the text \"");
        grid_text_escape(out, grid_bytes_of(value.as.data, GRID_MIN(value.size, TEXT_SHOWN)), "");
        grid_buffer_printf(out, "%s\"", value.size > TEXT_SHOWN ? "..." : "");
    } else if (value.kind == GRID_VALUE_NDARRAY) {
        grid_buffer_printf(out, "a %u-d array of %s", value.as.ndarray->ndim,
                           grid_dtype_name(value.as.ndarray->dtype));
    } else if (value.kind > GRID_VALUE_STR) {
        grid_buffer_printf(out, value.kind == GRID_VALUE_BYTES   ? "bytes"
                                : value.kind == GRID_VALUE_ARRAY ? "an array"
                                                                 : "an object");
    } else {
        grid_json_print(out, value);
    }
}

static void put_mismatch(struct grid_buffer *out, struct grid_value value, const char *expected)
{
    struct grid_value_path path;
    size_t argument = locate(value, &path);
    put_subject(out, &path, argument);
    grid_buffer_printf(out, " is ");
    put_description(out, value);
    grid_buffer_printf(out, ": expected %s", expected);
}

/* One that is much like the wanted name is shown however far down it is. */
static void put_names(struct grid_buffer *out, struct grid_value object, const char *wanted)
{
    size_t shown = 0;
    grid_buffer_printf(out, "the object has %s", object.size > 0 ? "" : "no fields");
    for (size_t i = 0; i < object.size && shown < 2 * NAMES_SHOWN; i++) {
        struct grid_guess guess = {grid_bytes_text(wanted)};
        grid_guess_offer(&guess, object.as.items[i].name);
        if (i >= NAMES_SHOWN && !guess.nearest[0])
            continue;
        struct grid_bytes name = grid_bytes_text(object.as.items[i].name);
        grid_buffer_printf(out, "%s\"", shown++ > 0 ? ", " : "");
        grid_text_escape(out, grid_bytes_of(name.data, GRID_MIN(name.size, TEXT_SHOWN)), "");
        grid_buffer_printf(out, "\"");
    }
    if (shown < object.size)
        grid_buffer_printf(out, " and %zu more", object.size - shown);
}

static void put_miss(struct grid_buffer *out, const struct miss *miss)
{
    bool is_field = miss->place == SIZE_MAX;
    struct grid_value_path path;
    size_t argument = locate(miss->list, &path);
    path.steps[path.depth].name = is_field ? miss->name : NULL;
    path.steps[path.depth++].place = miss->place;
    put_subject(out, &path, argument);
    grid_buffer_printf(out, " is missing: ");
    if (is_field ? miss->list.kind != GRID_VALUE_OBJECT : miss->list.kind < GRID_VALUE_ARRAY)
        put_mismatch(out, miss->list, is_field ? "an object" : "an array");
    else if (is_field)
        put_names(out, miss->list, miss->name);
    else
        grid_buffer_printf(out, "there %s %zu", miss->list.size == 1 ? "is only" : "are only",
                           miss->list.size);
}

static enum grid_status fail_with(struct grid_buffer *text)
{
    grid_fail(GRID_ERR_INVALID, "%s", text->failed ? "a bad read" : grid_buffer_text(text));
    grid_buffer_fini(text);
    return GRID_ERR_INVALID;
}

enum grid_status grid_value_fail_missing(struct grid_value missing)
{
    const struct miss *miss = (const void *)missing.name;
    struct grid_buffer text = {0};
    if (!miss)
        return grid_fail(GRID_ERR_INVALID, "a value that could not be built is used");
    if (miss->number != (missing.stamp_ & NUMBER_MASK))
        return grid_fail(GRID_ERR_INVALID, "a field or an item is missing");
    put_miss(&text, miss);
    return fail_with(&text);
}

void grid_value_note_misread_(struct grid_value value, const char *expected)
{
    struct grid_buffer text = {0};
    if (grid_value_has_failed())
        return;
    if (grid_value_is_missing(value)) {
        grid_value_fail_missing(value);
    } else if (!grid_value_is_built(value) || grid_value_block_check(value.stamp_) == GRID_OK) {
        put_mismatch(&text, value, expected);
        fail_with(&text);
    }
    grid_value_report();
}

struct grid_value grid_value_find_element_(struct grid_value ndarray, size_t place)
{
    struct grid_value element;
    if (ndarray.as.ndarray->ndim != 1) {
        grid_value_note_misread_(ndarray, "one dimension, or else grid_value_ndarray to read it");
        return grid_value_report();
    }
    if (grid_ndarray_element(ndarray.as.ndarray, place, &element) != GRID_OK)
        return grid_value_report();
    element.stamp_ = place < GRID_STAMP_BORROWED_ ? (uint32_t)place + 1 : GRID_STAMP_BORROWED_;
    return element;
}
