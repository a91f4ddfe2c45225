/* The exported side of each GRID_SIZED_API (see <grid/sized.h>). A function has two symbols: one
 * that is told its struct's size, and its plain name, which stands for the struct as first
 * released. Programs of that time use the second, and so may a binding. It is weak, as
 * values/convert.c has one that must do more. */
#include <grid/types.h>

#include <stdlib.h>

#include "base/bytes.h"
#include "base/status.h"

/* A caller's structs, at the size that they have here. */
struct resized {
    void *given, *copies;
    size_t count, given_size, own_size;
    bool is_output;
    _Alignas(max_align_t) char room[256];
};

static void copy_each(void *to, size_t to_size, const void *from, size_t from_size, size_t count)
{
    for (size_t i = 0; i < count; i++)
        memcpy((char *)to + i * to_size, (const char *)from + i * from_size,
               GRID_MIN(to_size, from_size));
}

static bool sets_unknown_field(const struct resized *resized)
{
    const char *given = resized->given;
    for (size_t i = 0; i < resized->count; i++, given += resized->given_size)
        for (size_t at = resized->own_size; at < resized->given_size; at++)
            if (given[at])
                return true;
    return false;
}

static enum grid_status resize(struct resized *resized)
{
    if (sets_unknown_field(resized))
        return grid_fail(GRID_ERR_INVALID,
                         "the program sets a field that this libgrid lacks: upgrade the library");
    resized->copies = resized->count <= sizeof resized->room / resized->own_size
                          ? resized->room
                          : calloc(resized->count, resized->own_size);
    if (!resized->copies)
        return grid_fail_memory();
    copy_each(resized->copies, resized->own_size, resized->given, resized->given_size,
              resized->count);
    return GRID_OK;
}

static enum grid_status give_back(struct resized *resized, enum grid_status status)
{
    if (resized->is_output)
        copy_each(resized->given, resized->given_size, resized->copies, resized->own_size,
                  resized->count);
    if (resized->copies != resized->room)
        free(resized->copies);
    return status;
}

/* clang-format off */

/* In bytes, on the 64-bit machines that the grid runs on. These never change. */
#define FIRST_SIZE(structs) _Generic((const __typeof__(*(structs)) *)(structs),                           \
    const struct grid_call_options *: 64,                                                         \
    const struct grid_task_info *: 215,                                                           \
    const struct grid_job_options *: 80,                                                          \
    const struct grid_collector *: 40,                                                            \
    const struct grid_message *: 96,                                                              \
    const struct grid_take_options *: 32,                                                         \
    const struct grid_consume_options *: 40,                                                      \
    const struct grid_get_options *: 24,                                                          \
    const struct grid_put_options *: 40,                                                          \
    const struct grid_send_options *: 16,                                                         \
    const struct grid_listen_options *: 24,                                                       \
    const struct grid_write_options *: 16,                                                        \
    const struct grid_find_options *: 24)

#define IS_WRITABLE(structs) _Generic((structs), const __typeof__(*(structs)) *: false, default: true)

#define GRID_SIZED_API(name, parameters, arguments, structs, count)                               \
    enum grid_status name parameters __asm__("whole_" #name);                                     \
    GRID_API enum grid_status name##_sized_(size_t size, GRID_UNWRAP_ parameters);                \
    GRID_API __attribute__((weak)) enum grid_status first_##name parameters __asm__(#name);       \
    enum grid_status name##_sized_(size_t size, GRID_UNWRAP_ parameters)                          \
    {                                                                                             \
        if (!(structs) || size == sizeof *(structs))                                              \
            return name arguments;                                                                \
        struct resized resized = {(void *)(structs), NULL, count, size, sizeof *(structs),        \
                                  IS_WRITABLE(structs)};                                          \
        GRID_TRY(resize(&resized));                                                               \
        (structs) = resized.copies;                                                               \
        return give_back(&resized, name arguments);                                               \
    }                                                                                             \
    enum grid_status first_##name parameters                                                      \
    {                                                                                             \
        return name##_sized_(FIRST_SIZE(structs), GRID_UNWRAP_ arguments);                        \
    }                                                                                             \
    GRID_END_

/* clang-format on */

/* These now define the symbols. */
#include <grid/binding.h>
#include <grid/bulletin.h>
#include <grid/cache.h>
#include <grid/job.h>
#include <grid/space.h>
