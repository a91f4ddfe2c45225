/* Secret keys in minisign's format, and signing with them. Only the CLI uses this. */
#pragma once

#include "signature.h"

/* Lives in guarded memory that is never swapped out. */
struct grid_secret_key;

enum grid_status grid_secret_key_generate(struct grid_secret_key **key);

/* Reads a key file's text. If the key is locked, unlock it before any other use. */
enum grid_status grid_secret_key_parse(struct grid_bytes text, struct grid_secret_key **key);
bool grid_secret_key_locked(const struct grid_secret_key *key);

/* Locking and unlocking run scrypt as minisign does: some seconds, and 1 GiB. A wrong passphrase
 * gives GRID_ERR_DENIED and leaves the key good only for freeing. */
enum grid_status grid_secret_key_lock(struct grid_secret_key *key, struct grid_bytes passphrase);
enum grid_status grid_secret_key_unlock(struct grid_secret_key *key, struct grid_bytes passphrase);

void grid_secret_key_write(const struct grid_secret_key *key, struct grid_buffer *out);
struct grid_public_key grid_secret_key_public(const struct grid_secret_key *key);

/* Appends the text of a signature file. `comment` must be one line. */
void grid_secret_key_sign(const struct grid_secret_key *key, struct grid_bytes file,
                          const char *comment, struct grid_buffer *out);

void grid_secret_key_free(struct grid_secret_key *key);
