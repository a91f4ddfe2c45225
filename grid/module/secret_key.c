#include "secret_key.h"

#include <sodium.h>
#include <stdio.h>

#include "base/cursor.h"

/* The file's bytes as they lie. Every member is made of bytes, so there is no padding. */
struct grid_secret_key {
    uint8_t algorithm[2]; /* "Ed" */
    uint8_t masking[2];   /* "Sc" while scrypt masks the sealed part, else zeros */
    uint8_t checking[2];  /* "B2" */
    uint8_t salt[crypto_pwhash_scryptsalsa208sha256_SALTBYTES];
    uint8_t work_limit[8], memory_limit[8];
    struct sealed {
        uint8_t id[8];
        uint8_t secret[crypto_sign_SECRETKEYBYTES];
        uint8_t checksum[crypto_generichash_BYTES];
    } sealed;
};

/* What minisign writes, and so also the most that a key file may ask of us. */
static const uint64_t work_limit = crypto_pwhash_scryptsalsa208sha256_OPSLIMIT_SENSITIVE;
static const uint64_t memory_limit = crypto_pwhash_scryptsalsa208sha256_MEMLIMIT_SENSITIVE;

static uint64_t number(const uint8_t bytes[8])
{
    struct grid_cursor cursor = grid_cursor_over(grid_bytes_of(bytes, 8));
    return grid_cursor_fixed(&cursor, 8);
}

static void compute_checksum(const struct grid_secret_key *key, uint8_t *checksum)
{
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, sizeof key->sealed.checksum);
    crypto_generichash_update(&state, key->algorithm, sizeof key->algorithm);
    crypto_generichash_update(&state, key->sealed.id, sizeof key->sealed.id);
    crypto_generichash_update(&state, key->sealed.secret, sizeof key->sealed.secret);
    crypto_generichash_final(&state, checksum, sizeof key->sealed.checksum);
}

static bool checksum_holds(const struct grid_secret_key *key)
{
    uint8_t checksum[sizeof key->sealed.checksum];
    compute_checksum(key, checksum);
    return sodium_memcmp(checksum, key->sealed.checksum, sizeof checksum) == 0;
}

enum grid_status grid_secret_key_generate(struct grid_secret_key **key)
{
    struct grid_secret_key *made = *key = sodium_malloc(sizeof *made);
    if (!made)
        return grid_fail_memory();
    *made = (struct grid_secret_key){.algorithm = {'E', 'd'}, .checking = {'B', '2'}};
    uint8_t public_key[crypto_sign_PUBLICKEYBYTES];
    randombytes_buf(made->sealed.id, sizeof made->sealed.id);
    crypto_sign_keypair(public_key, made->sealed.secret);
    compute_checksum(made, made->sealed.checksum);
    return GRID_OK;
}

/* With a public half that is not its own, it would make signatures that nothing verifies. */
static bool halves_match(const struct grid_secret_key *key)
{
    uint8_t public_key[crypto_sign_PUBLICKEYBYTES], secret[crypto_sign_SECRETKEYBYTES];
    crypto_sign_seed_keypair(public_key, secret, key->sealed.secret);
    bool match = sodium_memcmp(secret, key->sealed.secret, sizeof secret) == 0;
    sodium_memzero(secret, sizeof secret);
    return match;
}

static bool is_well_formed(const struct grid_secret_key *key)
{
    if (memcmp(key->algorithm, "Ed", 2) != 0 || memcmp(key->checking, "B2", 2) != 0)
        return false;
    if (grid_secret_key_locked(key))
        return number(key->work_limit) <= work_limit && number(key->memory_limit) <= memory_limit;
    /* minisign -G -W leaves the checksum zero. */
    return sodium_is_zero(key->masking, sizeof key->masking) && halves_match(key) &&
           (sodium_is_zero(key->sealed.checksum, sizeof key->sealed.checksum) ||
            checksum_holds(key));
}

enum grid_status grid_secret_key_parse(struct grid_bytes text, struct grid_secret_key **key)
{
    *key = sodium_malloc(sizeof **key);
    if (!*key)
        return grid_fail_memory();
    struct grid_reader reader;
    grid_reader_init_bytes(&reader, text);
    bool read = grid_base64_read_line(&reader, (uint8_t *)*key, sizeof **key);
    grid_reader_fini(&reader);
    if (read && is_well_formed(*key))
        return GRID_OK;
    grid_secret_key_free(*key);
    *key = NULL;
    return grid_fail(GRID_ERR_INVALID, "not a secret key: expected the file that grid key new or "
                                       "minisign -G writes, undamaged, and not its .pub");
}

bool grid_secret_key_locked(const struct grid_secret_key *key)
{
    return memcmp(key->masking, "Sc", 2) == 0;
}

static enum grid_status toggle_mask(struct grid_secret_key *key, struct grid_bytes passphrase)
{
    uint8_t mask[sizeof key->sealed];
    if (crypto_pwhash_scryptsalsa208sha256(
            mask, sizeof mask, passphrase.size ? passphrase.data : "", passphrase.size, key->salt,
            number(key->work_limit), number(key->memory_limit)) != 0)
        return grid_fail(GRID_ERR_NO_MEMORY, "a key's passphrase takes 1GiB of memory to check");
    uint8_t *sealed = (uint8_t *)&key->sealed;
    for (size_t i = 0; i < sizeof mask; i++)
        sealed[i] ^= mask[i];
    sodium_memzero(mask, sizeof mask);
    memcpy(key->masking, grid_secret_key_locked(key) ? "\0" : "Sc", sizeof key->masking);
    return GRID_OK;
}

enum grid_status grid_secret_key_lock(struct grid_secret_key *key, struct grid_bytes passphrase)
{
    randombytes_buf(key->salt, sizeof key->salt);
    memcpy(key->work_limit, &work_limit, sizeof key->work_limit);
    memcpy(key->memory_limit, &memory_limit, sizeof key->memory_limit);
    return toggle_mask(key, passphrase);
}

enum grid_status grid_secret_key_unlock(struct grid_secret_key *key, struct grid_bytes passphrase)
{
    GRID_TRY(toggle_mask(key, passphrase));
    return checksum_holds(key) ? GRID_OK : grid_fail(GRID_ERR_DENIED, "wrong passphrase");
}

void grid_secret_key_write(const struct grid_secret_key *key, struct grid_buffer *out)
{
    grid_buffer_printf(out, "untrusted comment: minisign %ssecret key\n",
                       grid_secret_key_locked(key) ? "encrypted " : "");
    grid_base64_write_line(out, (const uint8_t *)key, sizeof *key);
}

struct grid_public_key grid_secret_key_public(const struct grid_secret_key *key)
{
    struct grid_public_key public_key = {.id = number(key->sealed.id)};
    crypto_sign_ed25519_sk_to_pk(public_key.bytes, key->sealed.secret);
    return public_key;
}

void grid_secret_key_sign(const struct grid_secret_key *key, struct grid_bytes file,
                          const char *comment, struct grid_buffer *out)
{
    struct grid_signature_file made = {.signature.key_id = number(key->sealed.id)};
    struct grid_digest digest = grid_digest_of(file);
    crypto_sign_detached(made.signature.bytes, NULL, digest.bytes, sizeof digest.bytes,
                         key->sealed.secret);
    snprintf(made.comment, sizeof made.comment, "%s", comment);
    uint8_t message[GRID_SIGNATURE_SIZE + sizeof made.comment];
    crypto_sign_detached(made.comment_signature, NULL, message,
                         grid_signature_comment_message(&made, message), key->sealed.secret);

    uint8_t first[2 + sizeof made.signature] = {'E', 'D'};
    memcpy(first + 2, &made.signature, sizeof made.signature);
    grid_buffer_printf(out, "untrusted comment: signature from grid key %s\n",
                       grid_key_id_text(made.signature.key_id).text);
    grid_base64_write_line(out, first, sizeof first);
    grid_buffer_printf(out, "trusted comment: %s\n", made.comment);
    grid_base64_write_line(out, made.comment_signature, sizeof made.comment_signature);
}

void grid_secret_key_free(struct grid_secret_key *key)
{
    sodium_free(key);
}
