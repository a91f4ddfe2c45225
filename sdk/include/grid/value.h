/* Values: numbers, text and bytes, in arrays and objects, as JSON has them.
 *
 *     struct grid_value order = GRID_OBJECT(grid_field("symbol", grid_str(symbol)),
 *                                           grid_field("sizes", GRID_ARRAY(grid_i64(100))));
 *     double limit = grid_value_f64_or(grid_value_get(order, "limit"), 0);
 *
 * A value that is built owns what it holds, and never changes. It lasts until it is freed, or else
 * to the end of the GRID_VALUE_SCOPE or the task that it was built in. Any thread may use it. */
#ifndef GRID_VALUE_H
#define GRID_VALUE_H

#include <grid/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GRID_VALUE_DEPTH_MAX 32

enum grid_value_kind {
    GRID_VALUE_NULL,
    GRID_VALUE_BOOL,
    GRID_VALUE_I64,
    GRID_VALUE_F64,
    GRID_VALUE_STR, /* UTF-8 */
    GRID_VALUE_BYTES,
    GRID_VALUE_ARRAY,
    GRID_VALUE_OBJECT,
    GRID_VALUE_NDARRAY /* with a dtype and a shape */
};

struct grid_value {
    enum grid_value_kind kind;
    uint32_t stamp_;  /* the library's; zero in one that is filled in by hand */
    const char *name; /* of an object's field */
    size_t size;      /* in bytes, or in items: an ndarray's are those of its first dimension */
    union {
        int64_t i64; /* also of a bool */
        double f64;
        const void *data;
        const struct grid_value *items; /* of an array or object */
        const struct grid_ndarray *ndarray;
    } as;
};

#ifdef __cplusplus
}
#endif

#include <grid/value_detail.h>

/* Building. What is built within the parentheses of another value becomes part of that one. What
 * was built before them is shared, and the two may be freed in either order. */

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
    return grid_value_text_(text, false);
}
#define grid_str(...) grid_value_text_((__VA_ARGS__), __builtin_constant_p((__VA_ARGS__)))

static inline struct grid_value grid_blob(struct grid_bytes bytes)
{
    return grid_value_own_(GRID_NO_MARK_, grid_value_of_(GRID_VALUE_BYTES, bytes.data, bytes.size));
}

static inline struct grid_value grid_array(const struct grid_value *items, size_t count)
{
    return grid_value_own_(GRID_NO_MARK_, grid_value_of_(GRID_VALUE_ARRAY, items, count));
}

#ifndef GRID_VALUE_VIEWS_
static inline struct grid_value grid_value_from_ndarray(struct grid_ndarray array)
{
    return grid_value_own_(GRID_NO_MARK_, grid_value_of_(GRID_VALUE_NDARRAY, &array,
                                                         array.ndim > 0 ? array.shape[0] : 0));
}
#endif

/* Each of `fields` comes from grid_field. */
static inline struct grid_value grid_object(const struct grid_value *fields, size_t count)
{
    return grid_value_own_(GRID_NO_MARK_, grid_value_of_(GRID_VALUE_OBJECT, fields, count));
}

static inline struct grid_value grid_field(const char *name, struct grid_value value)
{
    return grid_value_field_(GRID_NO_MARK_, name, false, value);
}
#define grid_field(name, ...) GRID_FIELD_(name, __VA_ARGS__)

#define GRID_ARRAY(...) GRID_LIST_(GRID_VALUE_ARRAY, __VA_ARGS__)
#define GRID_OBJECT(...) GRID_LIST_(GRID_VALUE_OBJECT, __VA_ARGS__)

/* A declaration: what this thread builds from here on is freed at the end of the block. */
#define GRID_VALUE_SCOPE                                                         \
    __attribute__((cleanup(grid_value_scope_end_), unused)) uint64_t GRID_JOIN_( \
        grid_scope_, __COUNTER__) = grid_value_scope_begin_()

/* Finding. What is not there has the kind GRID_VALUE_NULL, and remembers what was asked for. A part
 * lasts as long as the value that it was found in. */

/* Also of an ndarray that has one dimension. */
static inline struct grid_value grid_value_at(struct grid_value list, size_t place)
{
    if (list.kind >= GRID_VALUE_ARRAY && place < list.size && grid_value_lasts_(list))
        return grid_value_has_items_(list) ? grid_value_part_(list, place)
                                           : grid_value_element_(list, place);
    return grid_value_missing_(list, NULL, place);
}

static inline struct grid_value grid_value_get(struct grid_value object, const char *name)
{
    size_t count = object.kind == GRID_VALUE_OBJECT && grid_value_lasts_(object) ? object.size : 0;
    for (size_t i = 0; i < count; i++)
        if (strcmp(object.as.items[i].name, name) == 0)
            return grid_value_part_(object, i);
    return grid_value_missing_(object, name, 0);
}

/* Reading. To read what is missing or of another kind is a bad read, which fails the task with a
 * message that names the field. A program that is no task learns of it from grid_value_check. A bad
 * read gives NaN for an f64, and else zero or what is empty. */

static inline bool grid_value_bool(struct grid_value value)
{
    if (value.kind == GRID_VALUE_BOOL)
        return value.as.i64 != 0;
    grid_value_misread_(value, "true or false");
    return false;
}

/* Also of an f64 that is a whole number within range. */
static inline int64_t grid_value_i64(struct grid_value value)
{
    const double bound = 9223372036854775808.0;
    if (value.kind == GRID_VALUE_I64)
        return value.as.i64;
    if (value.kind == GRID_VALUE_F64 && value.as.f64 >= -bound && value.as.f64 < bound &&
        !__builtin_islessgreater((double)(int64_t)value.as.f64, value.as.f64))
        return (int64_t)value.as.f64;
    grid_value_misread_(value, "a whole number of 64 bits");
    return 0;
}

/* Also of an i64. */
static inline double grid_value_f64(struct grid_value value)
{
    if (value.kind == GRID_VALUE_F64 || value.kind == GRID_VALUE_I64)
        return value.kind == GRID_VALUE_F64 ? value.as.f64 : (double)value.as.i64;
    grid_value_misread_(value, "a number");
    return GRID_MISREAD_F64_;
}

/* Text that holds a zero byte takes grid_value_bytes. */
static inline const char *grid_value_str(struct grid_value value)
{
    if (value.kind == GRID_VALUE_STR && grid_value_lasts_(value) &&
        !memchr(value.as.data, 0, value.size))
        return (const char *)value.as.data;
    grid_value_misread_(value, value.kind == GRID_VALUE_STR ? "text with no zero byte" : "text");
    return "";
}

/* Also of a str. */
static inline struct grid_bytes grid_value_bytes(struct grid_value value)
{
    if ((value.kind == GRID_VALUE_STR || value.kind == GRID_VALUE_BYTES) &&
        grid_value_lasts_(value))
        return grid_bytes_of(value.as.data, value.size);
    grid_value_misread_(value, "bytes or text");
    return grid_bytes_of("", 0);
}

/* After a bad read it is an empty array of bytes. */
static inline struct grid_ndarray grid_value_ndarray(struct grid_value value)
{
    struct grid_ndarray empty = {GRID_DTYPE_U8, 1, {0}, ""};
    if (value.kind == GRID_VALUE_NDARRAY && grid_value_lasts_(value))
        return *value.as.ndarray;
    grid_value_misread_(value, "an array with a dtype");
    return empty;
}

/* How many items an array has, or fields an object, or rows an ndarray. */
static inline size_t grid_value_count(struct grid_value list)
{
    if (grid_value_has_items_(list) ||
        (list.kind == GRID_VALUE_NDARRAY && grid_value_lasts_(list) && list.as.ndarray->ndim > 0))
        return list.size;
    grid_value_misread_(list, "an array or an object");
    return 0;
}

/* Reading what is optional. What is missing or null gives the default. Another kind is still a bad
 * read, and so is a field of what is no object. */

static inline struct grid_value grid_value_or(struct grid_value value, struct grid_value otherwise)
{
    return grid_value_absent_(value) ? otherwise : value;
}

static inline bool grid_value_bool_or(struct grid_value value, bool otherwise)
{
    return grid_value_absent_(value) ? otherwise : grid_value_bool(value);
}

static inline int64_t grid_value_i64_or(struct grid_value value, int64_t otherwise)
{
    return grid_value_absent_(value) ? otherwise : grid_value_i64(value);
}

static inline double grid_value_f64_or(struct grid_value value, double otherwise)
{
    return grid_value_absent_(value) ? otherwise : grid_value_f64(value);
}

static inline const char *grid_value_str_or(struct grid_value value, const char *otherwise)
{
    return grid_value_absent_(value) ? otherwise : grid_value_str(value);
}

static inline struct grid_bytes grid_value_bytes_or(struct grid_value value,
                                                    struct grid_bytes otherwise)
{
    return grid_value_absent_(value) ? otherwise : grid_value_bytes(value);
}

static inline size_t grid_value_count_or(struct grid_value list, size_t otherwise)
{
    return grid_value_absent_(list) ? otherwise : grid_value_count(list);
}

#ifdef __cplusplus
extern "C" {
#endif

/* Gives this thread's first bad read or failure to build, and forgets it. One that nobody has asked
 * for fails the thread's next typed call, or next function that sends, copies or formats a value.
 * In a task it gives that of any thread, and the task has failed. */
GRID_API enum grid_status grid_value_check(void);

/* Text is how queues, the cache and bulletins carry values. It is JSON, with {"$base64": "AP8="}
 * for bytes, {"$f64": "nan"} for what is not finite, and {"$ndarray": {...}} for an ndarray. */

/* The caller passes *text to free(). It fails, naming the field, on what JSON cannot hold: text
 * that is not UTF-8, or two fields of one name. */
GRID_API enum grid_status grid_value_format(struct grid_value value, char **text);

/* The caller passes *value to grid_value_free. A failure gives the position and the cause. */
static inline enum grid_status grid_value_parse(struct grid_bytes text, struct grid_value *value)
{
    grid_value_need_level_();
    return grid_value_parse_with_ndarrays_(text, value);
}

/* All of it but its own name. The copy outlasts any scope or task, until grid_value_free. */
GRID_API enum grid_status grid_value_copy(struct grid_value value, struct grid_value *copy);

/* For one that was built, or is from those two, grid_result_read or a stub. */
GRID_API void grid_value_free(struct grid_value value);

#ifdef __cplusplus
}
#endif

#endif
