/* Public keys and signatures in minisign's format. */
#pragma once

#include "base/buffer.h"
#include "base/line_reader.h"
#include "base/units.h"
#include "hash.h"

enum { GRID_SIGNATURE_SIZE = 64 };

struct grid_public_key {
    uint64_t id;
    uint8_t bytes[32];
};

/* Takes a key file's text, or its second line alone. */
enum grid_status grid_public_key_parse(struct grid_bytes text, struct grid_public_key *key);
enum grid_status grid_public_key_load(const char *path, struct grid_public_key *key);
void grid_public_key_write(const struct grid_public_key *key, struct grid_buffer *out);

/* Sixteen hex digits. Reading also takes fewer, since minisign drops leading zeros. */
struct grid_word grid_key_id_text(uint64_t id);
enum grid_status grid_key_id_parse(struct grid_bytes text, uint64_t *id);

/* The part of a signature file that vouches for the digest. Stored as it lies. */
struct grid_signature {
    uint64_t key_id;
    uint8_t bytes[GRID_SIGNATURE_SIZE];
};

struct grid_signature_file {
    struct grid_signature signature;
    char comment[1024];
    uint8_t comment_signature[GRID_SIGNATURE_SIZE];
};

enum grid_status grid_signature_parse(struct grid_bytes text, struct grid_signature_file *file);

bool grid_signature_holds(const struct grid_signature *signature, const struct grid_public_key *key,
                          const struct grid_digest *digest);

/* Checks both of the file's signatures, and fails with GRID_ERR_UNTRUSTED. */
enum grid_status grid_signature_verify(const struct grid_signature_file *file,
                                       const struct grid_public_key *key,
                                       const struct grid_digest *digest);

/* What the comment's signature covers. Returns its size. */
size_t grid_signature_comment_message(const struct grid_signature_file *file, uint8_t *message);

/* Minisign's lines of base64. Reading skips untrusted comments, and wants `size` bytes. */
bool grid_base64_read_line(struct grid_reader *reader, uint8_t *bytes, size_t size);
void grid_base64_write_line(struct grid_buffer *out, const uint8_t *bytes, size_t size);
