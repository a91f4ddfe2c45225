/* grid init: what a new cluster needs in GRID_HOME. The keys lie outside the node's data. Each is
 * made only while the node lacks what comes of it, so an operator can take them offline. */
#include "commands.h"

#include <unistd.h>

#include "authority.h"

enum { NODE_LIFETIME_S = 10 * 365 * 86400 };

static enum grid_status make_node_credential(const char *path)
{
    GRID_CLEANUP(grid_credential_fini) struct grid_credential credential = {0};
    struct grid_path authority;
    GRID_TRY(grid_path_in_home(&authority, CLI_AUTHORITY_NAME));
    GRID_TRY(cli_authority_make(authority.text));
    GRID_TRY(cli_authority_issue(authority.text, "local-node", GRID_ROLE_COORDINATOR,
                                 NODE_LIFETIME_S, &credential));
    return cli_credential_save(&credential, path);
}

enum grid_status cli_write_own_signer(struct grid_buffer *out)
{
    struct grid_path secret_path, public_path;
    struct grid_public_key key;
    GRID_TRY(grid_path_in_home(&secret_path, CLI_SIGNING_KEY_NAME));
    GRID_TRY(grid_path_in_home(&public_path, CLI_SIGNING_KEY_NAME ".pub"));
    if (access(public_path.text, F_OK) != 0)
        GRID_TRY(cli_make_key(secret_path.text, GRID_NO_BYTES, &key.id));
    GRID_TRY(grid_public_key_load(public_path.text, &key));
    grid_public_key_write(&key, out);
    return grid_buffer_status(out);
}

static enum grid_status make_first_signer(const char *path)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer text = {0};
    struct grid_path secret_path;
    GRID_TRY(grid_path_in_home(&secret_path, CLI_SIGNING_KEY_NAME));
    GRID_TRY(cli_write_own_signer(&text));
    GRID_TRY(grid_file_save(path, grid_buffer_bytes(&text), 0644, GRID_SAVE_NEW));
    cli_note("a new cluster, which trusts your signing key %s", secret_path.text);
    return GRID_OK;
}

static enum grid_status make_if_missing(const char *name,
                                        enum grid_status (*make)(const char *path))
{
    struct grid_path path;
    GRID_TRY(grid_path_in_home(&path, name));
    return access(path.text, F_OK) == 0 ? GRID_OK : make(path.text);
}

enum grid_status cli_prepare_home(int *lock)
{
    struct grid_path data, path;
    GRID_TRY(grid_path_in_home(&data, "node"));
    GRID_TRY(grid_folder_make(data.text, 0700));
    GRID_TRY(grid_path_in_home(&path, "node/init.lock"));
    GRID_TRY(grid_file_lock(path.text, true, lock));
    GRID_TRY(grid_path_in_home(&path, "node/" GRID_JOIN_NAME));
    if (access(path.text, F_OK) == 0) /* it needs no CA and no key */
        return GRID_OK;
    GRID_TRY(make_if_missing("node/" GRID_NODE_CREDENTIAL_NAME, make_node_credential));
    return make_if_missing("node/" GRID_FIRST_SIGNER_NAME, make_first_signer);
}

/* The lock is held until this process ends, so that two at once make one set of keys and one node.
 */
enum grid_status cli_init(struct cli *cli)
{
    (void)cli;
    return cli_prepare_home(&(int){-1});
}
