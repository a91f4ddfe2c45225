/* What the inline functions and macros of <grid/value.h> are made of. None of it is for users, but
 * programs have it compiled in, so the stamps and libgrid's functions here never change. */
#include <grid/value.h>

#ifndef GRID_VALUE_DETAIL_H
#define GRID_VALUE_DETAIL_H

/* A stamp says where a value is from. Zero is a scalar, or a block from malloc. Up to CONSTANT it
 * is a part of another, and gives its place from 1. The ranges after that end in a number. */
#define GRID_STAMP_BORROWED_ 0x3ffffffeU /* a part with no place */
#define GRID_STAMP_CONSTANT_ 0x3fffffffU /* a string literal, or what is empty */
#define GRID_STAMP_ABSENT_ 0x40000000U   /* what an object or array lacks */
#define GRID_STAMP_FLAWED_ 0x60000000U   /* a part of what has none, or a failure to build */
#define GRID_STAMP_BUILT_ 0x80000000U
#define GRID_STAMP_TASK_ 0xc0000000U /* built, to be freed with a task */

/* A mark is a moment: it tells what has been built since from what was built before. */
#define GRID_NO_MARK_ UINT64_MAX

#ifdef __cplusplus
extern "C" {
#endif

GRID_API __attribute__((pure)) uint64_t grid_value_mark_(void);
GRID_API struct grid_value grid_value_build_(uint64_t mark, enum grid_value_kind kind,
                                             const void *data, size_t size);
GRID_API struct grid_value grid_value_build_field_(uint64_t mark, const char *name, bool is_literal,
                                                   struct grid_value value);
GRID_API uint64_t grid_value_scope_begin_(void);
GRID_API void grid_value_scope_end_(const uint64_t *mark);
GRID_API __attribute__((pure)) bool grid_value_of_this_task_(uint32_t stamp);
GRID_API struct grid_value grid_value_note_missing_(struct grid_value list, const char *name,
                                                    size_t place);
GRID_API struct grid_value grid_value_find_element_(struct grid_value ndarray, size_t place);
GRID_API enum grid_status grid_value_parse_with_ndarrays_(struct grid_bytes text,
                                                          struct grid_value *value);
GRID_API __attribute__((cold)) void grid_value_note_misread_(struct grid_value value,
                                                             const char *expected);

#ifdef __cplusplus
}
#endif

static inline struct grid_value grid_value_of_(enum grid_value_kind kind, const void *data,
                                               size_t size)
{
    struct grid_value value = {kind, 0, NULL, size, {0}};
    value.as.data = data;
    return value;
}

static inline bool grid_value_has_items_(struct grid_value value)
{
    return value.kind == GRID_VALUE_ARRAY || value.kind == GRID_VALUE_OBJECT;
}

/* For the functions that a node has from level 2. This is the note of GRID_NEEDS_LEVEL(2), but in
 * assembly, so that a module has it only if its code calls one of them. */
static inline void grid_value_need_level_(void)
{
#if defined(__PIC__) && !defined(__PIE__)
    __asm__(".ifndef .Lgrid_level\n.set .Lgrid_level, 2\n"
            ".pushsection .note.grid, \"a\", %note\n.balign 4\n"
            ".long 5, 28, 0x670c\n.ascii \"grid\"\n.long 0, 2, 0, 0, 0, 0, 0, 0\n"
            ".popsection\n.endif");
#endif
}

/* The grid's own programs lay values over buffers that they hold, and look at kinds before they
 * read. For them nothing is copied, and what is missing or of another kind reads as zero. */
#ifdef GRID_VALUE_VIEWS_

#define GRID_MISREAD_F64_ 0
#define grid_value_lasts_(value) true
#define grid_value_missing_(list, name, place) grid_null()
#define grid_value_element_(ndarray, place) grid_null()
#define grid_value_misread_(value, expected) ((void)0)

static inline struct grid_value grid_value_own_(uint64_t mark, struct grid_value view)
{
    (void)mark;
    return view;
}

static inline struct grid_value grid_value_field_(uint64_t mark, const char *name, bool is_literal,
                                                  struct grid_value value)
{
    (void)mark, (void)is_literal;
    value.name = name;
    return value;
}

#else

#define GRID_MISREAD_F64_ __builtin_nan("")
#define grid_value_missing_(...) (grid_value_need_level_(), grid_value_note_missing_(__VA_ARGS__))
#define grid_value_element_(...) (grid_value_need_level_(), grid_value_find_element_(__VA_ARGS__))
#define grid_value_misread_(...) (grid_value_need_level_(), grid_value_note_misread_(__VA_ARGS__))

static inline struct grid_value grid_value_own_(uint64_t mark, struct grid_value view)
{
    grid_value_need_level_();
    return grid_value_build_(mark, view.kind, view.as.data, view.size);
}

static inline bool grid_value_lasts_(struct grid_value value)
{
    return value.stamp_ < GRID_STAMP_TASK_ || grid_value_of_this_task_(value.stamp_);
}

static inline struct grid_value grid_value_field_(uint64_t mark, const char *name, bool is_literal,
                                                  struct grid_value value)
{
    if (!is_literal || (value.stamp_ != GRID_STAMP_CONSTANT_ &&
                        (value.kind >= GRID_VALUE_STR || value.stamp_ >= GRID_STAMP_ABSENT_))) {
        grid_value_need_level_();
        return grid_value_build_field_(mark, name, is_literal, value);
    }
    value.name = name;
    return value;
}

#endif

/* Of pointers, __builtin_constant_p holds for a string literal and NULL alone. */
static inline struct grid_value grid_value_text_(const char *text, bool is_literal)
{
    struct grid_bytes bytes = grid_bytes_text(text);
    struct grid_value view = grid_value_of_(GRID_VALUE_STR, bytes.data, bytes.size);
    if (!is_literal)
        return grid_value_own_(GRID_NO_MARK_, view);
    view.stamp_ = GRID_STAMP_CONSTANT_;
    return view;
}

static inline struct grid_value grid_value_part_(struct grid_value list, size_t place)
{
    struct grid_value part = list.as.items[place];
    if (part.stamp_ == 0)
        part.stamp_ = place < GRID_STAMP_BORROWED_ ? (uint32_t)place + 1 : GRID_STAMP_BORROWED_;
    return part;
}

static inline bool grid_value_absent_(struct grid_value value)
{
    return value.kind == GRID_VALUE_NULL &&
           (value.stamp_ < GRID_STAMP_FLAWED_ || value.stamp_ >= GRID_STAMP_BUILT_);
}

/* Each takes its mark before it evaluates its arguments, which in C++ braces see to. */
#ifdef __cplusplus

struct __attribute__((visibility("hidden"))) grid_value_builder_ {
    template <size_t count>
    grid_value_builder_(uint64_t mark, grid_value_kind kind, const grid_value (&items)[count])
        : value(grid_value_own_(mark, grid_value_of_(kind, items, count)))
    {
    }

    grid_value_builder_(uint64_t mark, const char *name, bool is_literal, grid_value part)
        : value(grid_value_field_(mark, name, is_literal, part))
    {
    }

    grid_value get() const
    {
        return value;
    }

  private:
    grid_value value;
};

#define GRID_LIST_(kind, ...) (grid_value_builder_{grid_value_mark_(), kind, {__VA_ARGS__}}.get())
#define GRID_FIELD_(name, ...)                                                                   \
    (grid_value_builder_{grid_value_mark_(), name, __builtin_constant_p(name) != 0, __VA_ARGS__} \
         .get())

#else

#define GRID_ITEMS_(kind, ...)                                     \
    grid_value_of_(kind, (const struct grid_value[]){__VA_ARGS__}, \
                   sizeof(const struct grid_value[]){__VA_ARGS__} / sizeof(struct grid_value))
#define GRID_LIST_(kind, ...) GRID_MARKED_(grid_value_own_, GRID_ITEMS_(kind, __VA_ARGS__))
#define GRID_FIELD_(name, ...) \
    GRID_MARKED_(grid_value_field_, name, __builtin_constant_p(name), __VA_ARGS__)

#ifdef GRID_VALUE_VIEWS_ /* whose items must outlast the expression */
#define GRID_MARKED_(build, ...) build(0, __VA_ARGS__)
#else
#define GRID_MARKED_(...) GRID_MARKED_AS_(GRID_JOIN_(grid_mark_, __COUNTER__), __VA_ARGS__)
#define GRID_MARKED_AS_(mark, build, ...)         \
    __extension__({                               \
        const uint64_t mark = grid_value_mark_(); \
        build(mark, __VA_ARGS__);                 \
    })
#endif

#endif

#endif
