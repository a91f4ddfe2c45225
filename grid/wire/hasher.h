/* The hash of bytes that come in pieces: the first half of their BLAKE2b-512. */
#pragma once

#include <openssl/types.h>

#include "base/bytes.h"
#include "base/status.h"

enum { GRID_HASH_SIZE = 32 };

struct grid_hash {
    uint8_t bytes[GRID_HASH_SIZE];
};

/* A zeroed one has been given nothing. */
struct grid_hasher {
    EVP_MD_CTX *context;
    bool failed;
};

void grid_hasher_add(struct grid_hasher *hasher, struct grid_bytes bytes);

/* Both leave it zeroed. */
enum grid_status grid_hasher_finish(struct grid_hasher *hasher, struct grid_hash *hash);
void grid_hasher_fini(struct grid_hasher *hasher);
