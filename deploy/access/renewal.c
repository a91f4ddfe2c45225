/* grid access renew, replace-ca and retire-ca, and the warnings before a credential expires. */
#include "commands.h"

#include <openssl/x509.h>
#include <time.h>

#include "authority.h"

static enum grid_status renew(struct cli *cli, const char *authority, const char *path)
{
    GRID_CLEANUP(grid_credential_fini) struct grid_credential credential = {0};
    uint64_t lifetime_s = cli->expires_ms ? cli->expires_ms / 1000 + 1 : 0;
    GRID_TRY(grid_credential_load(path, &credential));
    GRID_TRY(grid_within(cli_authority_renew(authority, lifetime_s, &credential), "%s", path));
    GRID_TRY(cli_credential_save(&credential, path));

    /* Only now, since the file may be the one that connects, and may have expired. */
    enum grid_status status = cli_connect(cli);
    if (status == GRID_OK)
        status = cli_record_credential(cli->client, &credential);
    GRID_TRY(grid_within(status, "%s is rewritten, but the grid has not recorded that", path));
    cli_note("renewed '%s', role %s, until %s", credential.identity.name,
             grid_role_name(credential.identity.role),
             grid_time_text(credential.identity.expires_at).text);
    return GRID_OK;
}

enum grid_status cli_access_renew(struct cli *cli)
{
    struct grid_path authority;
    GRID_TRY(cli_find_authority(cli, &authority));
    for (size_t i = 0; i < cli->arg_count; i++)
        GRID_TRY(renew(cli, authority.text, cli->args[i]));
    return GRID_OK;
}

enum grid_status cli_access_replace_ca(struct cli *cli)
{
    struct grid_path authority;
    GRID_TRY(cli_find_authority(cli, &authority));
    GRID_TRY(cli_confirm(cli, "this puts a new CA in %s, and destroys the old one's key",
                         authority.text));
    GRID_TRY(cli_authority_replace(authority.text));
    cli_note("both CAs are trusted for now. Renew every credential, with grid access renew or grid "
             "deploy apply, and then run grid access retire-ca");
    return GRID_OK;
}

/* A node that has not been renewed could not be afterwards, and would be cut off from the rest. */
static enum grid_status check_nodes(struct cli *cli, uint64_t generation)
{
    json_auto_t *report = NULL;
    enum grid_status status = cli_fetch(&report, grid_cluster_status, cli->client);
    cli_each (node, json_object_get(report, "nodes"))
        if (cli_number(node, "ca") && cli_number(node, "ca") != generation)
            status = grid_fail(GRID_ERR_CONFLICT,
                               "the node at %s still has the old CA: renew its credential first",
                               cli_text(node, "address"));
    return status;
}

static enum grid_status confirm_retirement(struct cli *cli, uint64_t generation)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer names = {0};
    json_auto_t *principals = NULL;
    GRID_TRY(cli_fetch(&principals, grid_access_list, cli->client));
    cli_each (principal, principals)
        if (cli_text_is(principal, "state", "valid") && cli_number(principal, "ca") != generation)
            grid_buffer_printf(&names, "%s%s", names.end ? ", " : "", cli_text(principal, "name"));
    if (names.end == 0)
        return GRID_OK;
    if (!cli->force)
        return grid_fail(GRID_ERR_CONFLICT,
                         "these have not been renewed, and would be shut out for good: %s. Renew "
                         "or revoke them first, or add --force",
                         grid_buffer_text(&names));
    return cli_confirm(cli, "these have not been renewed, and will be shut out: %s",
                       grid_buffer_text(&names));
}

enum grid_status cli_access_retire_ca(struct cli *cli)
{
    struct grid_path path;
    GRID_CLEANUP(grid_credential_fini) struct grid_credential authority = {0};
    GRID_TRY(cli_find_authority(cli, &path));
    GRID_TRY(cli_authority_load(path.text, &authority));
    uint64_t generation = grid_authority_generation(X509_get_subject_name(authority.authority));
    GRID_TRY(check_nodes(cli, generation));
    GRID_TRY(confirm_retirement(cli, generation));
    GRID_TRY(cli_authority_retire(path.text));
    cli_note("each node refuses the old CA once its credential has been renewed again");
    return GRID_OK;
}

static void check_expiry(uint64_t expires_at, const char *whose, const char *name,
                         cli_warning *warn)
{
    enum { NOTICE_S = 30 * 86400 };
    if (expires_at && expires_at < (uint64_t)time(NULL) + NOTICE_S)
        warn("the credential %s '%s' expires at %s: extend it with grid access renew or grid "
             "deploy apply",
             whose, name, grid_time_text(expires_at).text);
}

/* Only an admin is told of other people's. */
void cli_warn_of_expiry(struct cli *cli, const json_t *nodes, cli_warning *warn)
{
    GRID_CLEANUP(grid_credential_fini) struct grid_credential own = {0};
    json_auto_t *principals = NULL;
    const char *path = cli_credential_path(cli);
    cli_each (node, nodes)
        check_expiry(cli_number(node, "credential_expires"), "of the node at",
                     cli_text(node, "address"), warn);
    if (cli_fetch(&principals, grid_access_list, cli->client) != GRID_OK && path &&
        grid_credential_load(path, &own) == GRID_OK)
        check_expiry(own.identity.expires_at, "issued to", own.identity.name, warn);
    cli_each (principal, principals)
        if (cli_text_is(principal, "state", "valid"))
            check_expiry(cli_number(principal, "expires_at"), "issued to",
                         cli_text(principal, "name"), warn);
}
