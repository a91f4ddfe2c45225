/* Values: numbers, text and bytes, in arrays and objects, as JSON has them.
 *
 *     struct grid_value order = GRID_OBJECT(grid_field("symbol", grid_str(symbol)),
 *                                           grid_field("sizes", GRID_ARRAY(grid_i64(100))));
 *
 * A value borrows what it is made of, and so needs no freeing. What one of the two macros makes is
 * valid to the end of its block, or until its thread comes to that same macro again: so in a loop
 * or a helper, copy it. In an init hook, and in a typed function that returns a value, the macros
 * do that themselves. Sending, copying or formatting one whose items have been overwritten fails
 * with GRID_ERR_INVALID. */
#ifndef GRID_VALUE_H
#define GRID_VALUE_H

#include <grid/types.h>

#define GRID_VALUE_DEPTH_MAX 32

enum grid_value_kind {
    GRID_VALUE_NULL,
    GRID_VALUE_BOOL,
    GRID_VALUE_I64,
    GRID_VALUE_F64,
    GRID_VALUE_STR, /* UTF-8 */
    GRID_VALUE_BYTES,
    GRID_VALUE_ARRAY,
    GRID_VALUE_OBJECT
};

struct grid_value {
    enum grid_value_kind kind;
    uint32_t stamp_;  /* the library's */
    const char *name; /* of an object's field */
    size_t size;      /* in bytes, or in items */
    union {
        int64_t i64; /* also of a bool */
        double f64;
        const void *data;
        const struct grid_value *items;
    } as;
};

/* Making */

static inline struct grid_value grid_value_of_(enum grid_value_kind kind, const void *data,
                                               size_t size)
{
    struct grid_value value = {kind, 0, NULL, size, {0}};
    value.as.data = data;
    return value;
}

static inline struct grid_value grid_null(void)
{
    return grid_value_of_(GRID_VALUE_NULL, NULL, 0);
}

static inline struct grid_value grid_bool(bool truth)
{
    struct grid_value value = {GRID_VALUE_BOOL, 0, NULL, 0, {truth}};
    return value;
}

static inline struct grid_value grid_i64(int64_t number)
{
    struct grid_value value = {GRID_VALUE_I64, 0, NULL, 0, {number}};
    return value;
}

static inline struct grid_value grid_f64(double number)
{
    struct grid_value value = {GRID_VALUE_F64, 0, NULL, 0, {0}};
    value.as.f64 = number;
    return value;
}

static inline struct grid_value grid_str(const char *text)
{
    struct grid_bytes bytes = grid_bytes_text(text);
    return grid_value_of_(GRID_VALUE_STR, bytes.data, bytes.size);
}

static inline struct grid_value grid_blob(struct grid_bytes bytes)
{
    return grid_value_of_(GRID_VALUE_BYTES, bytes.data, bytes.size);
}

static inline struct grid_value grid_array(const struct grid_value *items, size_t count)
{
    return grid_value_of_(GRID_VALUE_ARRAY, items, count);
}

/* Each of `fields` comes from grid_field. */
static inline struct grid_value grid_object(const struct grid_value *fields, size_t count)
{
    return grid_value_of_(GRID_VALUE_OBJECT, fields, count);
}

static inline struct grid_value grid_field(const char *name, struct grid_value value)
{
    value.name = name;
    return value;
}

/* A module's entries set this while its init hook, or a function that returns a value, runs. */
typedef struct grid_value grid_value_keep_(struct grid_value value);
/* NOLINTNEXTLINE(misc-definitions-in-headers): being weak, it is one variable */
__attribute__((weak, visibility("hidden"))) grid_value_keep_ *grid_value_keeper_;

#ifdef __cplusplus
extern "C" {
#endif
/* It is weak, so that making values needs no libgrid. */
__attribute__((weak)) GRID_API uint32_t grid_value_stamp_(const struct grid_value *list);
#ifdef __cplusplus
}
#endif

static inline struct grid_value grid_value_made_(enum grid_value_kind kind, const void *items,
                                                 size_t count)
{
    struct grid_value list = grid_value_of_(kind, items, count);
    if (grid_value_keeper_)
        return grid_value_keeper_(list);
    if (grid_value_stamp_)
        list.stamp_ = grid_value_stamp_(&list);
    return list;
}

#ifdef __cplusplus
/* A temporary would be gone by the next statement, so each use of a macro has a place of its own.
 */
template <typename Use, size_t count>
static grid_value grid_value_list_(Use, grid_value_kind kind, const grid_value (&items)[count])
{
    static thread_local grid_value kept[count];
    return grid_value_made_(kind, memcpy(kept, items, sizeof kept), count);
}
#define GRID_LIST_(kind, ...) grid_value_list_([] {}, kind, {__VA_ARGS__})
#else
#define GRID_LIST_(kind, ...)                                        \
    grid_value_made_(kind, (const struct grid_value[]){__VA_ARGS__}, \
                     sizeof(const struct grid_value[]){__VA_ARGS__} / sizeof(struct grid_value))
#endif

#define GRID_ARRAY(...) GRID_LIST_(GRID_VALUE_ARRAY, __VA_ARGS__)
#define GRID_OBJECT(...) GRID_LIST_(GRID_VALUE_OBJECT, __VA_ARGS__)

/* Reading. What is missing reads as null, and a value of another kind as zero or empty. */

static inline struct grid_value grid_value_at(struct grid_value value, size_t place)
{
    return value.kind >= GRID_VALUE_ARRAY && place < value.size ? value.as.items[place]
                                                                : grid_null();
}

static inline struct grid_value grid_value_get(struct grid_value object, const char *name)
{
    for (size_t i = 0; object.kind == GRID_VALUE_OBJECT && i < object.size; i++)
        if (strcmp(object.as.items[i].name, name) == 0)
            return object.as.items[i];
    return grid_null();
}

static inline bool grid_value_bool(struct grid_value value)
{
    return value.kind == GRID_VALUE_BOOL && value.as.i64 != 0;
}

/* An f64 is cut towards zero, if it is within range. */
static inline int64_t grid_value_i64(struct grid_value value)
{
    const double bound = 9223372036854775808.0;
    if (value.kind == GRID_VALUE_F64 && value.as.f64 >= -bound && value.as.f64 < bound)
        return (int64_t)value.as.f64;
    return value.kind == GRID_VALUE_I64 ? value.as.i64 : 0;
}

static inline double grid_value_f64(struct grid_value value)
{
    return value.kind == GRID_VALUE_F64 ? value.as.f64 : (double)grid_value_i64(value);
}

static inline const char *grid_value_str(struct grid_value value)
{
    return value.kind == GRID_VALUE_STR ? (const char *)value.as.data : "";
}

/* Of bytes, or of a str. */
static inline struct grid_bytes grid_value_bytes(struct grid_value value)
{
    return value.kind == GRID_VALUE_STR || value.kind == GRID_VALUE_BYTES
               ? grid_bytes_of(value.as.data, value.size)
               : grid_bytes_of("", 0);
}

/* Owning. Text is how queues, the cache and bulletins carry values. It is JSON, with
 * {"$base64": "AP8="} for bytes and {"$f64": "nan"} for what is not finite. These are libgrid's. */

#ifdef __cplusplus
extern "C" {
#endif

/* The caller passes *text to free(). */
GRID_API enum grid_status grid_value_format(struct grid_value value, char **text);

/* The caller passes *value to grid_value_free. A failure gives the position and the cause. */
GRID_API enum grid_status grid_value_parse(struct grid_bytes text, struct grid_value *value);

/* All of it, for grid_value_free. Give it its field's name afterwards. */
GRID_API enum grid_status grid_value_copy(struct grid_value value, struct grid_value *copy);

/* For one from those two, grid_result_read or a stub. */
GRID_API void grid_value_free(struct grid_value value);

#ifdef __cplusplus
}
#endif

#endif
