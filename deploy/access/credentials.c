/* grid access: credentials. */
#include "commands.h"

#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "authority.h"
#include "base/text.h"

enum { DEFAULT_LIFETIME_S = 365 * 86400 };

static enum grid_status add_address(struct grid_credential *credential, const char *host,
                                    const char *port)
{
    char text[sizeof(struct grid_address)];
    if (credential->address_count == GRID_CREDENTIAL_ADDRESS_MAX)
        return grid_fail(GRID_ERR_INVALID, "a credential holds %d addresses at most",
                         GRID_CREDENTIAL_ADDRESS_MAX);
    snprintf(text, sizeof text, "%s%s%s", host, *port ? ":" : "", port);
    return grid_address_parse(grid_bytes_text(text),
                              &credential->addresses[credential->address_count++]);
}

/* Those that may coordinate are the machines that stay. A node that listens everywhere can also be
 * found from here by loopback. */
static enum grid_status add_node_addresses(struct grid_credential *credential, const json_t *nodes)
{
    struct grid_address address;
    if (!grid_address_split(grid_bytes_text(cli_text(json_array_get(nodes, 0), "listen")),
                            &address))
        return grid_fail(GRID_ERR_CONFLICT,
                         "the node does not listen on TCP: restart it with grid up --listen "
                         "HOST:PORT, or say where it will be with --address");
    for (size_t i = 0;
         i < json_array_size(nodes) && credential->address_count < GRID_CREDENTIAL_ADDRESS_MAX - 1;
         i++)
        if (*cli_text(json_array_get(nodes, i), "store") || i == 0)
            GRID_TRY(add_address(credential, cli_text(json_array_get(nodes, i), "address"), ""));
    if (strcmp(address.host, "0.0.0.0") != 0 && strcmp(address.host, "::") != 0)
        return GRID_OK;
    cli_note("the credential names this machine as %s; if others know it otherwise, use --address",
             credential->addresses[0].host);
    return add_address(credential, "localhost", address.port);
}

static enum grid_status choose_addresses(struct cli *cli, struct grid_credential *credential)
{
    json_auto_t *report = NULL;
    for (size_t i = 0; i < cli->addresses.count; i++)
        GRID_TRY(cli_misuse(cli, add_address(credential, cli->addresses.items[i], "")));
    if (credential->address_count > 0)
        return GRID_OK;
    GRID_TRY(cli_fetch(&report, grid_cluster_status, cli->client));
    return add_node_addresses(credential, json_object_get(report, "nodes"));
}

static enum grid_status check_request(const struct cli *cli, enum grid_role *role)
{
    if (!grid_text_is_name(grid_bytes_text(cli->args[0]), GRID_PRINCIPAL_NAME_MAX, ".-@"))
        return grid_fail(GRID_ERR_INVALID,
                         "invalid name '%s': use up to %d letters, digits and _.-@", cli->args[0],
                         GRID_PRINCIPAL_NAME_MAX);
    if (!cli->role)
        return grid_fail(GRID_ERR_INVALID,
                         "--role is missing: give viewer, client, admin, node or coordinator");
    return grid_role_parse(cli->role, role);
}

static enum grid_status check_one_cluster(const char *credential_path, const char *authority_path)
{
    GRID_CLEANUP(grid_credential_fini) struct grid_credential credential = {0}, authority = {0};
    uint8_t ids[2][GRID_CLUSTER_ID_SIZE];
    GRID_TRY(grid_credential_load(credential_path, &credential));
    GRID_TRY(cli_authority_load(authority_path, &authority));
    grid_credential_derive(&credential, "", ids[0]);
    grid_credential_derive(&authority, "", ids[1]);
    if (memcmp(ids[0], ids[1], sizeof ids[0]) == 0)
        return GRID_OK;
    return grid_fail(
        GRID_ERR_CONFLICT,
        "%s is for another cluster than the CA at %s: run this where that cluster's CA is",
        credential_path, authority_path);
}

enum grid_status cli_find_authority(const struct cli *cli, struct grid_path *path)
{
    struct grid_path real;
    const char *credential = cli_credential_path(cli);
    if (!credential || !realpath(credential, real.text) ||
        grid_path_format(path, "%s/" CLI_AUTHORITY_NAME, dirname(real.text)) != GRID_OK ||
        access(path->text, F_OK) != 0)
        GRID_TRY(grid_path_in_home(path, CLI_AUTHORITY_NAME));
    return credential ? check_one_cluster(credential, path->text) : GRID_OK;
}

enum grid_status cli_record_credential(struct grid_client *client,
                                       const struct grid_credential *credential)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer text = {0};
    GRID_TRY(grid_pem_write(&text, credential->certificate, NULL));
    GRID_TRY(grid_pem_write(&text, credential->bridge, NULL));
    return grid_access_add(client, grid_buffer_bytes(&text));
}

/* It is recorded before it is printed, so that none exists that could not be revoked. */
enum grid_status cli_access_issue(struct cli *cli)
{
    GRID_CLEANUP(grid_credential_fini) struct grid_credential credential = {0};
    GRID_CLEANUP(grid_buffer_wipe) struct grid_buffer text = {0};
    struct grid_path authority;
    enum grid_role role;
    uint64_t lifetime_s = cli->expires_ms ? cli->expires_ms / 1000 + 1 : DEFAULT_LIFETIME_S;
    GRID_TRY(cli_misuse(cli, check_request(cli, &role)));
    GRID_TRY(choose_addresses(cli, &credential));
    GRID_TRY(cli_find_authority(cli, &authority));
    GRID_TRY(cli_authority_issue(authority.text, cli->args[0], role, lifetime_s, &credential));
    GRID_TRY(cli_record_credential(cli->client, &credential));
    GRID_TRY(grid_credential_write(&credential, &text));

    struct stat out;
    if (fstat(STDOUT_FILENO, &out) == 0 && S_ISREG(out.st_mode))
        fchmod(STDOUT_FILENO, 0600); /* the shell made the file, most likely readable by all */
    return grid_fd_write(STDOUT_FILENO, "the credential", grid_buffer_bytes(&text));
}

enum grid_status cli_access_list(struct cli *cli)
{
    json_auto_t *report = NULL;
    GRID_TRY(cli_fetch(&report, grid_access_list, cli->client));
    return cli_print_report(cli, report, report, "name role state expires ca",
                            "no credentials: make one with grid access issue");
}

enum grid_status cli_access_revoke(struct cli *cli)
{
    json_auto_t *report = NULL;
    GRID_TRY(cli_fetch(&report, grid_access_list, cli->client));
    size_t count = 0;
    cli_each (principal, report)
        count += cli_text_is(principal, "name", cli->args[0]);
    if (count > 0)
        GRID_TRY(
            cli_confirm(cli, "this revokes %zu credential%s of '%s', and closes %s connections",
                        count, count == 1 ? "" : "s", cli->args[0], count == 1 ? "its" : "their"));
    GRID_TRY(grid_access_revoke(cli->client, cli->args[0]));
    cli_note_unreached(cli);
    return GRID_OK;
}
