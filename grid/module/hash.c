#include "hash.h"

struct grid_digest grid_digest_of(struct grid_bytes file)
{
    struct grid_digest digest;
    crypto_generichash(digest.bytes, sizeof digest.bytes, file.data, file.size, NULL, 0);
    return digest;
}

void grid_hasher_begin(struct grid_hasher *hasher)
{
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, GRID_DIGEST_SIZE);
    memcpy(hasher->state, &state, sizeof state);
}

void grid_hasher_add(struct grid_hasher *hasher, struct grid_bytes bytes)
{
    crypto_generichash_state state;
    memcpy(&state, hasher->state, sizeof state);
    crypto_generichash_update(&state, bytes.data, bytes.size);
    memcpy(hasher->state, &state, sizeof state);
}

struct grid_hash grid_hasher_finish(struct grid_hasher *hasher)
{
    crypto_generichash_state state;
    struct grid_digest digest;
    memcpy(&state, hasher->state, sizeof state);
    crypto_generichash_final(&state, digest.bytes, sizeof digest.bytes);
    return grid_hash_of(&digest);
}

struct grid_hash grid_hash_of(const struct grid_digest *digest)
{
    struct grid_hash hash;
    memcpy(hash.bytes, digest->bytes, sizeof hash.bytes);
    return hash;
}

struct grid_hash_text grid_hash_text(const struct grid_hash *hash)
{
    struct grid_hash_text result;
    sodium_bin2hex(result.text, sizeof result.text, hash->bytes, sizeof hash->bytes);
    return result;
}

bool grid_hash_parse(struct grid_bytes text, struct grid_hash *hash)
{
    return text.size == 2 * sizeof hash->bytes &&
           sodium_hex2bin(hash->bytes, sizeof hash->bytes, text.data, text.size, NULL, NULL,
                          NULL) == 0;
}
