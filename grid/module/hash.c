#include "hash.h"

struct grid_digest grid_digest_of(struct grid_bytes file)
{
    struct grid_digest digest;
    crypto_generichash(digest.bytes, sizeof digest.bytes, file.data, file.size, NULL, 0);
    return digest;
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
