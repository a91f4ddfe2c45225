/* Copying, comparing and searching the texts of a value. Most are so short that a call of memcpy or
 * its kin would be most of their cost, so these take them as words, which may overlap. */
#pragma once

#include "base/bytes.h"

static inline uint32_t grid_load_32(const uint8_t *at)
{
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

static inline uint64_t grid_load_64(const uint8_t *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

/* All of 4 to 8 bytes, as one word. */
static inline uint64_t grid_load_ends(const uint8_t *at, size_t size)
{
    return (uint64_t)grid_load_32(at) << 32 | grid_load_32(at + size - 4);
}

/* Returns the end of the copy. */
static inline uint8_t *grid_short_copy(uint8_t *to, struct grid_bytes text)
{
    const uint8_t *from = text.data;
    if (text.size > 16) {
        memcpy(to, from, text.size);
    } else if (text.size >= 8) {
        memcpy(to, from, 8);
        memcpy(to + text.size - 8, from + text.size - 8, 8);
    } else if (text.size >= 4) {
        memcpy(to, from, 4);
        memcpy(to + text.size - 4, from + text.size - 4, 4);
    } else if (text.size > 0) {
        to[0] = from[0];
        to[text.size / 2] = from[text.size / 2];
        to[text.size - 1] = from[text.size - 1];
    }
    return to + text.size;
}

static inline bool grid_short_equal(const uint8_t *a, const uint8_t *b, size_t size)
{
    size_t done = 0;
    if (size < 4)
        return size == 0 ||
               (a[0] == b[0] && a[size / 2] == b[size / 2] && a[size - 1] == b[size - 1]);
    if (size <= 8)
        return grid_load_ends(a, size) == grid_load_ends(b, size);
    while (done + 8 < size && grid_load_64(a + done) == grid_load_64(b + done))
        done += 8;
    return done + 8 >= size && grid_load_64(a + size - 8) == grid_load_64(b + size - 8);
}

/* Taking one from each byte borrows only from a zero. */
static inline bool grid_word_has_zero(uint64_t word)
{
    const uint64_t ones = 0x0101010101010101;
    return (word - ones) & ~word & ones << 7;
}

static inline bool grid_short_has_zero(struct grid_bytes text)
{
    const uint8_t *at = text.data;
    if (text.size < 4)
        return text.size > 0 && (!at[0] || !at[text.size / 2] || !at[text.size - 1]);
    if (text.size <= 8)
        return grid_word_has_zero(grid_load_ends(at, text.size));
    if (text.size > 16)
        return memchr(at, 0, text.size);
    return grid_word_has_zero(grid_load_64(at)) ||
           grid_word_has_zero(grid_load_64(at + text.size - 8));
}
