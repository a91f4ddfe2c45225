/* What clients and tasks share: statuses, byte strings, limits and the types of typed functions.
 * Names that end in an underscore belong to the macros and may change. */
#ifndef GRID_TYPES_H
#define GRID_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GRID_API __attribute__((visibility("default")))
#define GRID_PRINTF(text, first) __attribute__((format(printf, text, first)))

/* The largest message, cached value, and argument or result of a job; the largest module; and how
 * deep calls may nest. */
#define GRID_BODY_MAX ((size_t)64 << 20)
#define GRID_MODULE_MAX ((size_t)512 << 20)
#define GRID_DEPTH_MAX 64

/* In bytes: the name of a channel or space, or a correlation id; and a key. */
#define GRID_CHANNEL_MAX 255
#define GRID_KEY_MAX 1024

/* The numbers cross the wire and the module boundary, so they never change. */
enum grid_status {
    GRID_OK = 0,
    GRID_ERR_TASK = 1,        /* the task ran and reported a failure */
    GRID_ERR_CRASHED = 2,     /* the task's process died under it */
    GRID_ERR_TIMEOUT = 3,     /* the call or the task passed its time limit */
    GRID_ERR_CANCELLED = 4,   /* a cancel came before the result */
    GRID_ERR_UNREACHABLE = 5, /* no node took the request, so it did not run */
    GRID_ERR_UNKNOWN = 6,     /* the request may or may not have run */
    GRID_ERR_INVALID = 7,     /* a malformed name, value or file */
    GRID_ERR_NOT_FOUND = 8,   /* no such module, task, key or file */
    GRID_ERR_EMPTY = 9,       /* nothing is left to take */
    GRID_ERR_FULL = 10,       /* no room now; there may be later */
    GRID_ERR_PENDING = 11,    /* not finished yet; ask again */
    GRID_ERR_LIMIT = 12,      /* past a stated limit */
    GRID_ERR_DENIED = 13,     /* the credential or its role does not allow it */
    GRID_ERR_UNTRUSTED = 14,  /* no valid signature by a trusted key */
    GRID_ERR_CONFLICT = 15,   /* at odds with what exists */
    GRID_ERR_MODULE = 16,     /* the module cannot load on this node */
    GRID_ERR_DAMAGED = 17,    /* stored data fails its check */
    GRID_ERR_PROTOCOL = 18,   /* the other side broke the wire protocol */
    GRID_ERR_SYSTEM = 19,     /* the operating system refused */
    GRID_ERR_NO_MEMORY = 20,
    GRID_ERR_EXPIRED = 21, /* a lease has ended, or a job's results are no longer kept */
    GRID_ERR_RETRY = 22    /* never given to a caller: see grid_task_retry */
};

/* A short fixed word for a status, such as "crashed". */
GRID_API const char *grid_status_name(enum grid_status status);

/* The message of this thread's latest failure, valid until its next one. */
GRID_API const char *grid_last_error(void);

/* Sets this thread's message and returns `status`, for callbacks that fail. */
GRID_API enum grid_status grid_fail(enum grid_status status, const char *format, ...)
    GRID_PRINTF(2, 3);

/* Borrowed bytes. `data` may be NULL when `size` is zero. */
struct grid_bytes {
    const void *data;
    size_t size;
};

static inline struct grid_bytes grid_bytes_of(const void *data, size_t size)
{
    struct grid_bytes bytes = {data, size};
    return bytes;
}

/* A string's bytes, without its terminator. */
static inline struct grid_bytes grid_bytes_text(const char *text)
{
    return text ? grid_bytes_of(text, strlen(text)) : grid_bytes_of("", 0);
}

/* Borrowed arrays of numbers. */
struct grid_f64s {
    const double *data;
    size_t count;
};
struct grid_f32s {
    const float *data;
    size_t count;
};
struct grid_i64s {
    const int64_t *data;
    size_t count;
};
struct grid_i32s {
    const int32_t *data;
    size_t count;
};

/* The types of an array's elements, as NumPy has them. A complex number is two floats. */
enum grid_dtype {
    GRID_DTYPE_BOOL = 1,
    GRID_DTYPE_I8,
    GRID_DTYPE_I16,
    GRID_DTYPE_I32,
    GRID_DTYPE_I64,
    GRID_DTYPE_U8,
    GRID_DTYPE_U16,
    GRID_DTYPE_U32,
    GRID_DTYPE_U64,
    GRID_DTYPE_F16,
    GRID_DTYPE_F32,
    GRID_DTYPE_F64,
    GRID_DTYPE_C64,
    GRID_DTYPE_C128
};

/* Of one element, in bytes. Zero for what is no dtype. */
static inline size_t grid_dtype_size(enum grid_dtype dtype)
{
    static const uint8_t sizes[] = {0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 8, 16};
    return (size_t)dtype < sizeof sizes ? sizes[dtype] : 0;
}

/* NumPy's name for it, such as "float64". */
static inline const char *grid_dtype_name(enum grid_dtype dtype)
{
    static const char names[][11] = {"?",       "bool",    "int8",    "int16",     "int32",
                                     "int64",   "uint8",   "uint16",  "uint32",    "uint64",
                                     "float16", "float32", "float64", "complex64", "complex128"};
    return names[grid_dtype_size(dtype) > 0 ? (size_t)dtype : 0];
}

#define GRID_NDIM_MAX 32

/* The type `array`: borrowed elements in C order, with no gaps. Those that the grid gives you are
 * aligned to 16 bytes. With no dimensions it has one element.
 *
 *     struct grid_ndarray matrix = {GRID_DTYPE_F64, 2, {rows, columns}, numbers}; */
struct grid_ndarray {
    enum grid_dtype dtype;
    unsigned ndim;
    size_t shape[GRID_NDIM_MAX];
    const void *data;
};

/* How many elements it has. */
static inline size_t grid_ndarray_count(struct grid_ndarray array)
{
    size_t count = 1;
    for (unsigned i = 0; i < array.ndim && i < GRID_NDIM_MAX; i++)
        count *= array.shape[i];
    return count;
}

/* A signature is a string of these codes: the result, then each argument. */
enum grid_type {
    GRID_I64 = 'i',
    GRID_U64 = 'u',
    GRID_F64 = 'f',
    GRID_BOOL = 'b',
    GRID_STR = 's',
    GRID_BYTES = 'y',
    GRID_F64S = 'D',
    GRID_F32S = 'F',
    GRID_I64S = 'L',
    GRID_I32S = 'I',
    GRID_VALUE = 'v',
    GRID_NDARRAY = 'A'
};

#define GRID_ARGUMENT_MAX 12

/* An argument or result of a typed function. The signature says which member holds. */
union grid_scalar {
    int64_t i64;
    uint64_t u64;
    double f64;
    bool boolean;
    const char *str;
    struct grid_bytes *bytes;
    struct grid_f64s *f64s;
    struct grid_f32s *f32s;
    struct grid_i64s *i64s;
    struct grid_i32s *i32s;
    struct grid_ndarray *ndarray;
    struct grid_value *value; /* see <grid/value.h> */
    void *structure;          /* any of those seven */
};

/* clang-format off */

/* Each type's code, C type, member and result type. C turns `bool` into `_Bool` on the way here.
 * The comma moves a known type into second place; any other word leaves code zero there. */
#define GRID_TYPE_i64_ , (GRID_I64, int64_t, i64, int64_t)
#define GRID_TYPE_u64_ , (GRID_U64, uint64_t, u64, uint64_t)
#define GRID_TYPE_f64_ , (GRID_F64, double, f64, double)
#define GRID_TYPE_bool_ , (GRID_BOOL, bool, boolean, bool)
#define GRID_TYPE__Bool_ GRID_TYPE_bool_
#define GRID_TYPE_str_ , (GRID_STR, const char *, str, char *)
#define GRID_TYPE_bytes_ , (GRID_BYTES, struct grid_bytes, bytes[0], struct grid_bytes)
#define GRID_TYPE_f64s_ , (GRID_F64S, struct grid_f64s, f64s[0], struct grid_f64s)
#define GRID_TYPE_f32s_ , (GRID_F32S, struct grid_f32s, f32s[0], struct grid_f32s)
#define GRID_TYPE_i64s_ , (GRID_I64S, struct grid_i64s, i64s[0], struct grid_i64s)
#define GRID_TYPE_i32s_ , (GRID_I32S, struct grid_i32s, i32s[0], struct grid_i32s)
#define GRID_TYPE_array_ , (GRID_NDARRAY, struct grid_ndarray, ndarray[0], struct grid_ndarray)
#define GRID_TYPE_value_ , (GRID_VALUE, struct grid_value, value[0], struct grid_value)
#define GRID_TYPE_(type, PICK) GRID_APPLY_(PICK, GRID_TYPE_##type##_, (0, int64_t, i64, int64_t), unused)
#define GRID_APPLY_(...) GRID_APPLY_SECOND_(__VA_ARGS__)
#define GRID_APPLY_SECOND_(PICK, first, second, ...) PICK second

#define GRID_PICK_CODE_(code, type, member, owned) (char)code
#define GRID_PICK_CTYPE_(code, type, member, owned) type
#define GRID_PICK_MEMBER_(code, type, member, owned) member
#define GRID_PICK_OWNED_(code, type, member, owned) owned
#define GRID_CODE_(type) GRID_TYPE_(type, GRID_PICK_CODE_)
#define GRID_CTYPE_(type) GRID_TYPE_(type, GRID_PICK_CTYPE_)
#define GRID_MEMBER_(type) GRID_TYPE_(type, GRID_PICK_MEMBER_)
#define GRID_OWNED_(type) GRID_TYPE_(type, GRID_PICK_OWNED_)

#define GRID_JOIN_(a, b) GRID_JOIN_NOW_(a, b)
#define GRID_JOIN_NOW_(a, b) a##b
#define GRID_FIRST_(...) GRID_FIRST_OF_(__VA_ARGS__, unused)
#define GRID_FIRST_OF_(first, ...) first
#define GRID_COUNT_(...) GRID_COUNT_OF_(__VA_ARGS__, 12_, 11_, 10_, 9_, 8_, 7_, 6_, 5_, 4_, 3_, 2_, 1_, 0_, unused)
#define GRID_COUNT_OF_(r, a, b, c, d, e, f, g, h, i, j, k, l, count, ...) count

/* Walks the arguments of (result, arguments...): Z if there are none, else F(type, 0) for the
 * first and R(type, place) for the rest. */
#define GRID_EACH_(Z, F, R, ...) GRID_JOIN_(GRID_EACH_, GRID_COUNT_(__VA_ARGS__))(Z, F, R, __VA_ARGS__)
#define GRID_EACH_0_(Z, F, R, r) Z
#define GRID_EACH_1_(Z, F, R, r, a) F(a, 0)
#define GRID_EACH_2_(Z, F, R, r, a, b) F(a, 0) R(b, 1)
#define GRID_EACH_3_(Z, F, R, r, a, b, c) F(a, 0) R(b, 1) R(c, 2)
#define GRID_EACH_4_(Z, F, R, r, a, b, c, d) F(a, 0) R(b, 1) R(c, 2) R(d, 3)
#define GRID_EACH_5_(Z, F, R, r, a, b, c, d, e) GRID_EACH_4_(Z, F, R, r, a, b, c, d) R(e, 4)
#define GRID_EACH_6_(Z, F, R, r, a, b, c, d, e, f) GRID_EACH_5_(Z, F, R, r, a, b, c, d, e) R(f, 5)
#define GRID_EACH_7_(Z, F, R, r, a, b, c, d, e, f, g) GRID_EACH_6_(Z, F, R, r, a, b, c, d, e, f) R(g, 6)
#define GRID_EACH_8_(Z, F, R, r, a, b, c, d, e, f, g, h) GRID_EACH_7_(Z, F, R, r, a, b, c, d, e, f, g) R(h, 7)
#define GRID_EACH_9_(Z, F, R, r, a, b, c, d, e, f, g, h, i) GRID_EACH_8_(Z, F, R, r, a, b, c, d, e, f, g, h) R(i, 8)
#define GRID_EACH_10_(Z, F, R, r, a, b, c, d, e, f, g, h, i, j) GRID_EACH_9_(Z, F, R, r, a, b, c, d, e, f, g, h, i) R(j, 9)
#define GRID_EACH_11_(Z, F, R, r, a, b, c, d, e, f, g, h, i, j, k) GRID_EACH_10_(Z, F, R, r, a, b, c, d, e, f, g, h, i, j) R(k, 10)
#define GRID_EACH_12_(Z, F, R, r, a, b, c, d, e, f, g, h, i, j, k, l) GRID_EACH_11_(Z, F, R, r, a, b, c, d, e, f, g, h, i, j, k) R(l, 11)

#define GRID_NEXT_CODE_(type, place) , GRID_CODE_(type)
#define GRID_SIGNATURE_(...) \
    {GRID_CODE_(GRID_FIRST_(__VA_ARGS__)) GRID_EACH_(, GRID_NEXT_CODE_, GRID_NEXT_CODE_, __VA_ARGS__), 0}

#define GRID_AND_KNOWN_(type, place) && GRID_CODE_(type) != 0
#define GRID_CHECK_TYPES_(...) \
    GRID_STATIC_ASSERT_(GRID_CODE_(GRID_FIRST_(__VA_ARGS__)) != 0 GRID_EACH_(, GRID_AND_KNOWN_, GRID_AND_KNOWN_, __VA_ARGS__), \
                        "the types are i64, u64, f64, bool, str, bytes, f64s, f32s, i64s, i32s, array and value")

/* clang-format on */

#ifdef __cplusplus
#define GRID_STATIC_ASSERT_(condition, message) static_assert(condition, message)
#else
#define GRID_STATIC_ASSERT_(condition, message) _Static_assert(condition, message)
#endif

/* Ends a macro that defines a function, so that its use takes a semicolon. */
#define GRID_END_ GRID_STATIC_ASSERT_(1, "")

#ifdef __cplusplus
}
#endif

#endif
