/* The commands that manage keys and credentials, and the parts of them that others use. */
#pragma once

#include "deploy/common/command.h"
#include "module/signature.h"
#include "wire/credential.h"

extern const struct cli_command cli_init_commands[], cli_signing_commands[], cli_access_commands[];

/* credentials.c */
cli_run cli_access_issue, cli_access_list, cli_access_revoke;

/* The CA beside the credential that is in use, as grid deploy leaves it, or else GRID_HOME's.
 * It fails if that is not the CA of the credential's cluster. */
enum grid_status cli_find_authority(const struct cli *cli, struct grid_path *path);
enum grid_status cli_record_credential(struct grid_client *client,
                                       const struct grid_credential *credential);

/* init.c */
cli_run cli_init;

/* Does grid init, and leaves GRID_HOME locked by *lock. */
enum grid_status cli_prepare_home(int *lock);

/* Appends the public half of the user's signing key, which it makes if there is none. */
enum grid_status cli_write_own_signer(struct grid_buffer *out);

/* renewal.c */
cli_run cli_access_renew, cli_access_replace_ca, cli_access_retire_ca;

/* Warns of the credentials that will soon expire. */
typedef void cli_warning(const char *format, ...) GRID_PRINTF(1, 2);
void cli_warn_of_expiry(struct cli *cli, const json_t *nodes, cli_warning *warn);

/* signing_keys.c */
cli_run cli_key_new, cli_sign;

#define CLI_SIGNING_KEY_NAME "signing.key"

/* Writes PATH and PATH.pub, and sets *id. */
enum grid_status cli_make_key(const char *path, struct grid_bytes passphrase, uint64_t *id);

/* Signs with the key of --key, or else the user's own. `name` goes into the signature's comment. */
enum grid_status cli_sign_bytes(const struct cli *cli, struct grid_bytes module, const char *name,
                                struct grid_buffer *signature);

/* trust.c */
cli_run cli_trust_add, cli_trust_list, cli_trust_revoke;

/* After a revocation: names the nodes that may not know of it. */
void cli_note_unreached(const struct cli *cli);
