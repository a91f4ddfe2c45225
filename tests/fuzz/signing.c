/* The files of keys and signatures. */
#include "fuzz.h"

#include "module/secret_key.h"

#define MODULE grid_bytes_text("a module")
#define COMMENT " timestamp:1\tfile:m.so"

/* The same in every run, so that a saved input keeps its meaning. Like minisign's own key without a
 * passphrase, it has no checksum to get past. */
static void write_own_key(struct grid_buffer *out)
{
    uint8_t bytes[158] = "Ed\0\0B2", public_key[crypto_sign_PUBLICKEYBYTES];
    enum { ID_AT = 54, SECRET_AT = 62 };
    bytes[ID_AT] = 7;
    crypto_sign_seed_keypair(public_key, bytes + SECRET_AT, (uint8_t[crypto_sign_SEEDBYTES]){1});
    grid_buffer_printf(out, "untrusted comment: a key\r\n");
    grid_base64_write_line(out, bytes, sizeof bytes);
}

static const struct grid_secret_key *own_key(void)
{
    static struct grid_secret_key *key;
    if (!key) {
        struct grid_buffer text = {0};
        write_own_key(&text);
        fuzz_must(grid_secret_key_parse(grid_buffer_bytes(&text), &key));
        grid_buffer_fini(&text);
    }
    return key;
}

static bool check_public(struct grid_bytes input)
{
    struct grid_public_key key, again;
    struct grid_buffer text = {0};
    uint64_t id;
    if (grid_public_key_parse(input, &key) != GRID_OK)
        return false;
    grid_public_key_write(&key, &text);
    fuzz_must(grid_public_key_parse(grid_buffer_bytes(&text), &again));
    assert(memcmp(&key, &again, sizeof key) == 0);
    fuzz_must(grid_key_id_parse(grid_bytes_text(grid_key_id_text(key.id).text), &id));
    assert(id == key.id);
    grid_buffer_fini(&text);
    return true;
}

static void sow_public(void)
{
    struct grid_buffer seed = {0};
    struct grid_public_key key = grid_secret_key_public(own_key());
    grid_public_key_write(&key, &seed);
    fuzz_seed_buffer(&seed);
}

/* A key that is accepted signs what its public half verifies. Unlocking is too slow to try. */
static bool check_secret(struct grid_bytes input)
{
    struct grid_secret_key *key;
    if (grid_secret_key_parse(input, &key) != GRID_OK)
        return false;
    if (!grid_secret_key_locked(key)) {
        struct grid_buffer text = {0};
        struct grid_signature_file file;
        struct grid_public_key public_key = grid_secret_key_public(key);
        struct grid_digest digest = grid_digest_of(MODULE);
        grid_secret_key_sign(key, MODULE, COMMENT, &text);
        fuzz_must(grid_signature_parse(grid_buffer_bytes(&text), &file));
        fuzz_must(grid_signature_verify(&file, &public_key, &digest));
        grid_buffer_fini(&text);
    }
    grid_secret_key_free(key);
    return true;
}

static void sow_secret(void)
{
    struct grid_buffer seed = {0};
    write_own_key(&seed);
    fuzz_seed_buffer(&seed);
}

/* Only the one signature that the key has made may verify, and only for its own module. */
static bool check_signature(struct grid_bytes input)
{
    struct grid_signature_file file;
    struct grid_public_key key = grid_secret_key_public(own_key());
    struct grid_digest digest = grid_digest_of(MODULE), other = grid_digest_of(input);
    if (grid_signature_parse(input, &file) != GRID_OK ||
        grid_signature_verify(&file, &key, &digest) != GRID_OK)
        return false;
    assert(file.signature.key_id == key.id && strcmp(file.comment, COMMENT) == 0);
    assert(!grid_signature_holds(&file.signature, &key, &other));
    return true;
}

static void sow_signature(void)
{
    struct grid_buffer seed = {0};
    grid_secret_key_sign(own_key(), MODULE, COMMENT, &seed);
    fuzz_seed_buffer(&seed);
}

FUZZ_PART('p', check_public, sow_public)
FUZZ_PART('k', check_secret, sow_secret)
FUZZ_PART('s', check_signature, sow_signature)
