/* A fuzz target is made of parts, one for each format. An input's first byte names the part that
 * gets the rest. libfuzzer.c or replay.c drives them. */
#pragma once

#include <assert.h>

#include "base/buffer.h"

struct fuzz_part {
    char letter;
    /* Aborts on a fault. Returns whether the input was accepted, as each seed must be. */
    bool (*check)(struct grid_bytes input);
    void (*sow)(void);
    struct fuzz_part *next;
};

#define FUZZ_PART(letter, check, sow)                            \
    __attribute__((constructor)) static void add_##check(void)   \
    {                                                            \
        static struct fuzz_part part = {(letter), check, (sow)}; \
        fuzz_add(&part);                                         \
    }

void fuzz_add(struct fuzz_part *part);

/* For a part's `sow`. The last also frees the buffer. */
void fuzz_seed(struct grid_bytes input);
void fuzz_seed_text(const char *text);
void fuzz_seed_buffer(struct grid_buffer *input);

/* Aborts with the last error unless the status is GRID_OK. */
void fuzz_must(enum grid_status status);

/* A folder under TMPDIR that lasts as long as the process. */
const char *fuzz_folder(void);

/* The path of a file there that holds these bytes, until the next call. */
const char *fuzz_file(struct grid_bytes bytes);

/* For the drivers. */
bool fuzz_check(struct grid_bytes input);
void fuzz_each_seed(void (*on_seed)(struct grid_bytes input));
