/* Hashing bounds the speed of a large transfer. OpenSSL's BLAKE2b is plain C, which on recent AMD
 * processors is twice as fast as the vector code that libsodium picks. */
#include "hasher.h"

#include <openssl/evp.h>
#include <pthread.h>

static EVP_MD *blake2b;

/* From a library context of its own, since the application's may be set to allow only FIPS. */
static void fetch_blake2b(void)
{
    static OSSL_LIB_CTX *library;
    if ((library = OSSL_LIB_CTX_new()))
        blake2b = EVP_MD_fetch(library, "BLAKE2B-512", NULL);
}

static bool begin(struct grid_hasher *hasher)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fetch_blake2b);
    hasher->context = blake2b ? EVP_MD_CTX_new() : NULL;
    return hasher->context && EVP_DigestInit_ex(hasher->context, blake2b, NULL);
}

void grid_hasher_add(struct grid_hasher *hasher, struct grid_bytes bytes)
{
    hasher->failed = hasher->failed || (!hasher->context && !begin(hasher)) ||
                     !EVP_DigestUpdate(hasher->context, bytes.data, bytes.size);
}

enum grid_status grid_hasher_finish(struct grid_hasher *hasher, struct grid_hash *hash)
{
    uint8_t digest[EVP_MAX_MD_SIZE] = {0};
    grid_hasher_add(hasher, GRID_NO_BYTES);
    bool is_done = !hasher->failed && EVP_DigestFinal_ex(hasher->context, digest, NULL);
    grid_hasher_fini(hasher);
    memcpy(hash->bytes, digest, sizeof hash->bytes);
    return is_done ? GRID_OK : grid_fail_memory();
}

void grid_hasher_fini(struct grid_hasher *hasher)
{
    EVP_MD_CTX_free(hasher->context);
    *hasher = (struct grid_hasher){0};
}
