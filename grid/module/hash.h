/* The hashes that name modules and other blobs. */
#pragma once

#include <sodium.h>

#include "base/bytes.h"
#include "wire/hasher.h"

enum { GRID_DIGEST_SIZE = 64 };

/* A file's BLAKE2b-512, which is what gets signed. Its first half is the file's hash. */
struct grid_digest {
    uint8_t bytes[GRID_DIGEST_SIZE];
};

struct grid_hash_text {
    char text[2 * GRID_HASH_SIZE + 1];
};

struct grid_digest grid_digest_of(struct grid_bytes file);
struct grid_hash grid_hash_of(const struct grid_digest *digest);
struct grid_hash_text grid_hash_text(const struct grid_hash *hash);
bool grid_hash_parse(struct grid_bytes text, struct grid_hash *hash);

static inline bool grid_hash_equal(const struct grid_hash *a, const struct grid_hash *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}
