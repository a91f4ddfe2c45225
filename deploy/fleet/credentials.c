/* The credentials of the hosts, and of the admin that deploy itself is. Each has a file in the
 * deployment's folder, so that a deploy which is interrupted issues none twice. */
#include "fleet.h"

#include <openssl/x509.h>
#include <sodium.h>
#include <time.h>
#include <unistd.h>

#include "deploy/access/authority.h"
#include "deploy/access/commands.h"
#include "deploy/operate/health.h"

enum { LIFETIME_S = 2 * 365 * 86400 };

static struct grid_credential admin;

struct principal_name {
    char text[GRID_PRINCIPAL_NAME_MAX + 1];
};

/* It has the role in it, as a revocation is of all that has one name. */
static struct principal_name name_of(const struct fleet_host *host, bool as_coordinator)
{
    struct principal_name name;
    snprintf(name.text, sizeof name.text, "%s@%s", as_coordinator ? "coordinator" : "node",
             host->name);
    return name;
}

static enum grid_status locate(const struct fleet *fleet, const char *name, struct grid_path *path)
{
    return grid_path_format(path, "%s/%s.credential", fleet->folder.text, name);
}

struct grid_word fleet_id(const struct fleet *fleet)
{
    GRID_CLEANUP(grid_credential_fini) struct grid_credential authority = {0};
    struct grid_word word = {""};
    uint8_t id[GRID_CLUSTER_ID_SIZE];
    if (cli_authority_load(fleet->authority.text, &authority) == GRID_OK) {
        grid_credential_derive(&authority, fleet->name, id);
        sodium_bin2hex(word.text, sizeof word.text, id, sizeof id);
    }
    return word;
}

static void address_to_coordinators(const struct fleet *fleet, struct grid_credential *credential)
{
    credential->address_count = 0;
    fleet_each (host, &fleet->hosts)
        if (host->is_coordinator && host->address.text[0] &&
            credential->address_count < GRID_CREDENTIAL_ADDRESS_MAX)
            credential->addresses[credential->address_count++] = host->address;
}

static enum grid_status load(const struct fleet *fleet, const char *name,
                             struct grid_credential *credential)
{
    struct grid_path path;
    GRID_TRY(locate(fleet, name, &path));
    enum grid_status status = grid_credential_load(path.text, credential);
    address_to_coordinators(fleet, credential);
    return status == GRID_ERR_NOT_FOUND ? GRID_OK : status;
}

enum grid_status fleet_load_credentials(struct fleet *fleet)
{
    fleet_each (host, &fleet->hosts)
        GRID_TRY(load(fleet, name_of(host, host->is_coordinator).text, &host->credential));
    return load(fleet, FLEET_ADMIN, &admin);
}

bool fleet_needs_renewal(const struct fleet *fleet, const struct grid_credential *credential)
{
    GRID_CLEANUP(grid_credential_fini) struct grid_credential authority = {0};
    return !credential->key || cli_authority_load(fleet->authority.text, &authority) != GRID_OK ||
           X509_cmp(authority.authority, credential->authority) != 0 ||
           !authority.bridge != !credential->bridge ||
           credential->identity.expires_at <= (uint64_t)time(NULL) + LIFETIME_S / 2;
}

/* One that cannot be renewed, since its CA is retired, is issued anew. */
static enum grid_status provide(const struct fleet *fleet, const char *name, enum grid_role role,
                                struct grid_credential *credential)
{
    struct grid_path path;
    GRID_TRY(locate(fleet, name, &path));
    if (!credential->key ||
        (fleet_needs_renewal(fleet, credential) &&
         cli_authority_renew(fleet->authority.text, LIFETIME_S, credential) != GRID_OK)) {
        grid_credential_fini(credential);
        GRID_TRY(cli_authority_issue(fleet->authority.text, name, role, LIFETIME_S, credential));
    }
    address_to_coordinators(fleet, credential);
    return cli_credential_save(credential, path.text);
}

static enum grid_status provide_for(const struct fleet *fleet, struct fleet_host *host)
{
    return provide(fleet, name_of(host, host->is_coordinator).text,
                   host->is_coordinator ? GRID_ROLE_COORDINATOR : GRID_ROLE_NODE,
                   &host->credential);
}

/* If the grid is up it learns of each now, which shows any that an admin has revoked. */
enum grid_status fleet_provide_credentials(struct fleet *fleet)
{
    json_auto_t *nodes = NULL;
    bool is_running = false;
    GRID_TRY(provide(fleet, FLEET_ADMIN, GRID_ROLE_ADMIN, &admin));
    fleet_each (host, &fleet->hosts)
        is_running |= host->is_coordinator && fleet_is_true(host, "running") &&
                      *cli_text(host->facts, "cluster");
    if (is_running && fleet_fetch_nodes(fleet, &nodes) == GRID_ERR_DENIED) {
        grid_credential_fini(&admin);
        GRID_TRY(provide(fleet, FLEET_ADMIN, GRID_ROLE_ADMIN, &admin));
        fleet_fetch_nodes(fleet, &nodes);
    }
    fleet_each (host, &fleet->hosts) {
        GRID_TRY(provide_for(fleet, host));
        if (cli_find_coordinator(nodes) &&
            cli_record_credential(fleet->cli->client, &host->credential) == GRID_ERR_DENIED) {
            grid_credential_fini(&host->credential);
            GRID_TRY(provide_for(fleet, host));
        }
    }
    return GRID_OK;
}

static enum grid_status record(struct fleet *fleet, const void *credential)
{
    return cli_record_credential(fleet->cli->client, credential);
}

enum grid_status fleet_record_credentials(struct fleet *fleet, const struct fleet_host *host)
{
    GRID_TRY(fleet_retry(fleet, record, &admin));
    return fleet_retry(fleet, record, &host->credential);
}

static enum grid_status revoke_name(struct fleet *fleet, const void *name)
{
    enum grid_status status = grid_access_revoke(fleet->cli->client, name);
    return status == GRID_ERR_NOT_FOUND ? GRID_OK : status;
}

enum grid_status fleet_revoke_stale(struct fleet *fleet, const struct fleet_host *host)
{
    struct grid_path path;
    for (int as_coordinator = 0; as_coordinator < 2; as_coordinator++) {
        struct principal_name name = name_of(host, as_coordinator);
        GRID_TRY(locate(fleet, name.text, &path));
        if ((host->action != FLEET_REMOVE && as_coordinator == host->is_coordinator) ||
            access(path.text, F_OK) != 0)
            continue;
        GRID_TRY(fleet_retry(fleet, revoke_name, name.text));
        unlink(path.text);
    }
    return GRID_OK;
}
