/* Which cluster a node is part of: its credential, and where the store is. */
#include "config.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define STORE_URL_NAME "store.url"

static bool has_file(const struct grid_config *config, const char *name)
{
    return access(grid_config_path(config, name).text, F_OK) == 0;
}

static enum grid_status load(struct grid_config *config, const char *path)
{
    GRID_TRY(grid_path_format(&config->credential_path, "%s", path));
    grid_file_has_changed(path, &config->credential_stamp);
    return grid_credential_load(path, &config->credential);
}

static enum grid_status load_joined(struct grid_config *config, const char *path)
{
    const struct grid_credential *credential = &config->credential;
    config->has_joined = true;
    GRID_TRY(load(config, path));
    if (!grid_role_may(credential->identity.role, GRID_RIGHT_SERVE))
        return grid_fail(GRID_ERR_DENIED,
                         "%s has the role '%s', which cannot join: issue one with --role node",
                         path, grid_role_name(credential->identity.role));
    if (!config->listens)
        return grid_fail(GRID_ERR_INVALID,
                         "a node that joins by %s needs --listen HOST:PORT, where "
                         "the others will reach it",
                         path);
    return GRID_OK;
}

/* Without TCP a credential is optional, and serves only to check those that admins record. */
static enum grid_status load_credential(struct grid_config *config, const char *join,
                                        const char *own)
{
    struct grid_path joined = grid_config_path(config, GRID_JOIN_NAME);
    struct grid_path usual = grid_config_path(config, GRID_NODE_CREDENTIAL_NAME);
    if (join || (!own && has_file(config, GRID_JOIN_NAME)))
        return load_joined(config, join ? join : joined.text);
    enum grid_status status = load(config, own ? own : usual.text);
    if (status == GRID_ERR_NOT_FOUND && !own)
        return config->listens
                   ? grid_within(status,
                                 "--listen needs the node's credential, which grid init makes")
                   : GRID_OK;
    GRID_TRY(status);
    if (config->listens && config->credential.identity.role == GRID_ROLE_NODE)
        return grid_fail(GRID_ERR_DENIED, "a credential with the role 'node' is for --join");
    return GRID_OK;
}

static enum grid_status check_joining(const struct grid_config *config,
                                      const struct grid_settings *settings)
{
    if (!settings->join || settings->force || has_file(config, GRID_JOIN_NAME) ||
        !(has_file(config, GRID_DATABASE_NAME) || has_file(config, GRID_MIRROR_NAME)))
        return GRID_OK;
    return grid_fail(GRID_ERR_CONFLICT,
                     "the node in %s has a store of its own, whose modules, queues and jobs would "
                     "be out of use once it has joined: use another GRID_HOME, or add --force",
                     config->data.text);
}

static enum grid_status set_recovery(struct grid_config *config, const char *source)
{
    if (!source)
        return GRID_OK;
    if (strcmp(source, "mirror") != 0 && strcmp(source, "etcd") != 0)
        return grid_fail(GRID_ERR_INVALID, "invalid --recover '%s': expected mirror or etcd",
                         source);
    if (!config->has_etcd)
        return grid_fail(GRID_ERR_INVALID, "--recover is for a node whose --store is etcd");
    config->etcd_log.recovery =
        strcmp(source, "etcd") == 0 ? GRID_RECOVER_ETCD : GRID_RECOVER_MIRROR;
    return GRID_OK;
}

static enum grid_status set_store(struct grid_config *config, const struct grid_settings *settings)
{
    struct grid_path path = grid_config_path(config, STORE_URL_NAME);
    enum grid_status status =
        grid_file_read(path.text, GRID_SMALL_FILE_MAX, &config->remembered_url);
    GRID_TRY(status == GRID_ERR_NOT_FOUND ? GRID_OK : status);
    const char *remembered = grid_buffer_text(&config->remembered_url);
    config->store_url = settings->store ? settings->store : *remembered ? remembered : "sqlite";
    config->has_etcd = strcmp(config->store_url, "sqlite") != 0;
    config->owns_store = !config->has_etcd && !config->has_joined;
    GRID_TRY(set_recovery(config, settings->recover));
    if (!config->has_etcd)
        return GRID_OK;
    GRID_TRY(grid_etcd_configure(&config->etcd_log.etcd, config->store_url, settings->etcd_ca,
                                 settings->etcd_cert, settings->etcd_key));
    if (!config->credential.authority || config->credential.identity.role != GRID_ROLE_COORDINATOR)
        return grid_fail(GRID_ERR_DENIED, "only a credential with the role 'coordinator' may use "
                                          "etcd: issue one, or leave --store out");
    if (!settings->etcd_key && settings->allow_network)
        return grid_fail(GRID_ERR_DENIED, "with --allow-network a task could reach etcd, which has "
                                          "no TLS: give --etcd-ca, --etcd-cert and --etcd-key");
    config->etcd_log.may_found = !config->has_joined;
    config->etcd_log.has_used_etcd = *remembered && !config->has_joined;
    grid_credential_derive(&config->credential, "store", config->etcd_log.cluster);
    return GRID_OK;
}

enum grid_status grid_config_set_cluster(struct grid_config *config,
                                         const struct grid_settings *settings,
                                         const char *credential)
{
    config->listens = settings->listen != NULL;
    config->advertise = settings->advertise;
    config->discover = settings->discover;
    if (config->listens)
        GRID_TRY(grid_address_parse(grid_bytes_text(settings->listen), &config->listen));
    else if (config->advertise || config->discover)
        return grid_fail(GRID_ERR_INVALID, "--%s needs --listen",
                         config->advertise ? "advertise" : "discover");
    GRID_TRY(load_credential(config, settings->join, credential));
    GRID_TRY(check_joining(config, settings));
    if (config->listens)
        GRID_TRY(grid_identity_check_expiry(&config->credential.identity, (uint64_t)time(NULL)));
    return set_store(config, settings);
}

static enum grid_status save_if_changed(const struct grid_config *config, const char *name,
                                        struct grid_bytes bytes)
{
    struct grid_path path = grid_config_path(config, name);
    struct grid_buffer old = {0};
    grid_file_read(path.text, GRID_SMALL_FILE_MAX, &old);
    bool is_same = grid_bytes_equal(bytes, grid_buffer_bytes(&old));
    grid_buffer_wipe(&old);
    return is_same ? GRID_OK : grid_file_save(path.text, bytes, 0600, GRID_SAVE_REPLACE);
}

/* Even if it is the same, the file is to count as written later than the INI file. */
enum grid_status grid_config_remember_settings(const struct grid_config *config)
{
    utimensat(AT_FDCWD, grid_config_path(config, GRID_REMEMBERED_NAME).text, NULL, 0);
    return save_if_changed(config, GRID_REMEMBERED_NAME, config->remembered_settings);
}

enum grid_status grid_config_remember(const struct grid_config *config,
                                      const struct grid_credential *credential)
{
    struct grid_buffer text = {0};
    GRID_TRY(save_if_changed(config, STORE_URL_NAME,
                             grid_bytes_text(config->has_etcd ? config->store_url : "")));
    if (config->owns_store) /* it has moved back, and may move to an empty etcd again */
        unlink(grid_config_path(config, GRID_MARK_NAME).text);
    if (!config->has_joined)
        return GRID_OK;
    enum grid_status status = grid_credential_write(credential, &text);
    if (status == GRID_OK)
        status = save_if_changed(config, GRID_JOIN_NAME, grid_buffer_bytes(&text));
    grid_buffer_wipe(&text);
    return status;
}
