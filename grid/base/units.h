/* Counts, durations and sizes as people write them. */
#pragma once

#include "status.h"

/* A short string returned by value, for use within one expression. */
struct grid_word {
    char text[40];
};

/* A failure says only what was expected; the caller names the value. */
enum grid_status grid_count_parse(const char *text, uint64_t *count);
enum grid_status grid_duration_parse(const char *text, uint64_t *ms);
enum grid_status grid_size_parse(const char *text, uint64_t *size);

/* In the largest unit that fits, to one decimal place: "1.5s", "64MiB". */
struct grid_word grid_duration_text(uint64_t ms);
struct grid_word grid_size_text(uint64_t size);

/* Seconds since 1970, as ISO 8601 in UTC. */
struct grid_word grid_time_text(uint64_t seconds);
