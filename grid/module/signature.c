#include "signature.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/cursor.h"
#include "base/file.h"
#include "base/text.h"

bool grid_base64_read_line(struct grid_reader *reader, uint8_t *bytes, size_t size)
{
    struct grid_bytes line;
    do
        line = grid_reader_field(reader);
    while (grid_bytes_skip(&line, "untrusted comment:"));
    size_t decoded;
    return line.size > 0 &&
           sodium_base642bin(bytes, size, line.data, line.size, NULL, &decoded, NULL,
                             sodium_base64_VARIANT_ORIGINAL) == 0 &&
           decoded == size;
}

void grid_base64_write_line(struct grid_buffer *out, const uint8_t *bytes, size_t size)
{
    size_t room_size = sodium_base64_encoded_len(size, sodium_base64_VARIANT_ORIGINAL);
    char *room = (char *)grid_buffer_reserve(out, room_size);
    if (!room)
        return;
    sodium_bin2base64(room, room_size, bytes, size, sodium_base64_VARIANT_ORIGINAL);
    room[room_size - 1] = '\n';
    grid_buffer_commit(out, room_size);
}

enum grid_status grid_public_key_parse(struct grid_bytes text, struct grid_public_key *key)
{
    uint8_t bytes[2 + sizeof *key] = {0};
    struct grid_reader reader;
    grid_reader_init_bytes(&reader, text);
    bool read = grid_base64_read_line(&reader, bytes, sizeof bytes);
    grid_reader_fini(&reader);

    struct grid_cursor cursor = grid_cursor_over(grid_bytes_of(bytes, sizeof bytes));
    if (!read || !grid_bytes_are(grid_cursor_take(&cursor, 2), "Ed"))
        return grid_fail(GRID_ERR_INVALID, "not a public key: expected the UTF-8 text of the .pub "
                                           "file that grid key new or minisign -G writes");
    grid_cursor_copy(&cursor, key, sizeof *key);
    return GRID_OK;
}

enum grid_status grid_public_key_load(const char *path, struct grid_public_key *key)
{
    struct grid_buffer text = {0};
    enum grid_status status = grid_file_read(path, GRID_SMALL_FILE_MAX, &text);
    if (status == GRID_OK)
        status = grid_within(grid_public_key_parse(grid_buffer_bytes(&text), key), "%s", path);
    grid_buffer_wipe(&text); /* it may be the secret key, by mistake */
    return status;
}

void grid_public_key_write(const struct grid_public_key *key, struct grid_buffer *out)
{
    uint8_t bytes[2 + sizeof *key] = {'E', 'd'};
    memcpy(bytes + 2, key, sizeof *key);
    grid_buffer_printf(out, "untrusted comment: minisign public key %s\n",
                       grid_key_id_text(key->id).text);
    grid_base64_write_line(out, bytes, sizeof bytes);
}

struct grid_word grid_key_id_text(uint64_t id)
{
    struct grid_word word;
    snprintf(word.text, sizeof word.text, "%016" PRIX64, id);
    return word;
}

enum grid_status grid_key_id_parse(struct grid_bytes text, uint64_t *id)
{
    char digits[17];
    if (!grid_bytes_to_text(text, digits, sizeof digits) || text.size == 0 ||
        strspn(digits, "0123456789abcdefABCDEF") != text.size)
        return grid_fail(
            GRID_ERR_INVALID,
            "invalid key id '%.*s': expected hex digits, as grid trust list shows them",
            GRID_SHOW(text));
    *id = strtoull(digits, NULL, 16);
    return GRID_OK;
}

/* The comment is signed, so its spaces must stay as they are. */
static bool read_comment(struct grid_reader *reader, struct grid_signature_file *file)
{
    struct grid_bytes line;
    while (grid_reader_line(reader, &line) == GRID_OK)
        if (grid_text_trim(line).size > 0)
            return grid_bytes_skip(&line, "trusted comment: ") &&
                   grid_bytes_to_text(line, file->comment, sizeof file->comment);
    return false;
}

enum grid_status grid_signature_parse(struct grid_bytes text, struct grid_signature_file *file)
{
    uint8_t bytes[2 + sizeof file->signature] = {0};
    struct grid_reader reader;
    grid_reader_init_bytes(&reader, text);
    bool read = grid_base64_read_line(&reader, bytes, sizeof bytes) &&
                read_comment(&reader, file) &&
                grid_base64_read_line(&reader, file->comment_signature, GRID_SIGNATURE_SIZE);
    grid_reader_fini(&reader);

    struct grid_cursor cursor = grid_cursor_over(grid_bytes_of(bytes, sizeof bytes));
    struct grid_bytes algorithm = grid_cursor_take(&cursor, 2);
    if (!read || !grid_bytes_are(algorithm, "ED"))
        return grid_fail(GRID_ERR_UNTRUSTED, "the signature is %s: sign the module with grid sign",
                         text.size == 0                            ? "missing"
                         : read && grid_bytes_are(algorithm, "Ed") ? "in minisign's legacy format"
                                                                   : "malformed");
    grid_cursor_copy(&cursor, &file->signature, sizeof file->signature);
    return GRID_OK;
}

bool grid_signature_holds(const struct grid_signature *signature, const struct grid_public_key *key,
                          const struct grid_digest *digest)
{
    return signature->key_id == key->id &&
           crypto_sign_verify_detached(signature->bytes, digest->bytes, sizeof digest->bytes,
                                       key->bytes) == 0;
}

size_t grid_signature_comment_message(const struct grid_signature_file *file, uint8_t *message)
{
    size_t size = strlen(file->comment);
    memcpy(message, file->signature.bytes, GRID_SIGNATURE_SIZE);
    memcpy(message + GRID_SIGNATURE_SIZE, file->comment, size);
    return GRID_SIGNATURE_SIZE + size;
}

enum grid_status grid_signature_verify(const struct grid_signature_file *file,
                                       const struct grid_public_key *key,
                                       const struct grid_digest *digest)
{
    uint8_t message[GRID_SIGNATURE_SIZE + sizeof file->comment];
    size_t size = grid_signature_comment_message(file, message);
    if (!grid_signature_holds(&file->signature, key, digest))
        return grid_fail(GRID_ERR_UNTRUSTED,
                         "the signature by key %s does not match: the module changed after it was "
                         "signed, so check it and sign it again",
                         grid_key_id_text(key->id).text);
    if (crypto_sign_verify_detached(file->comment_signature, message, size, key->bytes) != 0)
        return grid_fail(GRID_ERR_UNTRUSTED,
                         "the signature's trusted comment was altered: sign the module again");
    return GRID_OK;
}
