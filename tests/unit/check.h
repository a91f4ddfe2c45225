/* What every cmocka test needs, and seeded randomness. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <grid/types.h>
#include <stdio.h>
#include <stdlib.h>

/* Declares a test, whose state few of them use. */
#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_ok(call)                                          \
    do {                                                         \
        if ((call) != GRID_OK)                                   \
            fail_msg("%s failed: %s", #call, grid_last_error()); \
    } while (0)

#define assert_holds(text, part)                             \
    do {                                                     \
        if (!strstr(text, part))                             \
            fail_msg("'%s' does not hold '%s'", text, part); \
    } while (0)

/* It must fail with this status, and a message that holds `part`. */
#define assert_fails(call, status, part)       \
    do {                                       \
        assert_int_equal(call, status);        \
        assert_holds(grid_last_error(), part); \
    } while (0)

#define assert_bytes(bytes, text)                                \
    do {                                                         \
        struct grid_bytes bytes_ = (bytes);                      \
        assert_int_equal(bytes_.size, strlen(text));             \
        if (bytes_.size > 0)                                     \
            assert_memory_equal(bytes_.data, text, bytes_.size); \
    } while (0)

/* The same on every run, unless SEED is set. */
static inline uint64_t random_u64(void)
{
    static uint64_t position;
    if (position == 0) {
        const char *seed = getenv("SEED");
        position = seed ? strtoull(seed, NULL, 10) : 1;
        print_message("SEED=%llu\n", (unsigned long long)position);
    }
    uint64_t mixed = position += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93;
    mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93;
    return mixed ^ mixed >> 32;
}

static inline size_t random_below(size_t bound)
{
    return random_u64() % bound;
}

static inline void random_fill(void *memory, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)memory)[i] = (uint8_t)random_u64();
}

/* A new folder under TMPDIR, for grid_folder_remove. */
static inline const char *make_test_folder(void)
{
    static char path[1024];
    snprintf(path, sizeof path, "%s/grid-unit-XXXXXX",
             getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    assert_non_null(mkdtemp(path));
    return path;
}
