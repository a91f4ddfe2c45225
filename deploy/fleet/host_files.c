/* The files that make a host's node: its settings, its credential, and what it needs for etcd. */
#include "fleet.h"

#include <sodium.h>

#include "base/options_ini.h"
#include "deploy/access/commands.h"

static enum grid_status add_ini(struct grid_settings *settings, struct fleet_request *request)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer text = {0};
    GRID_CLEANUP(grid_argv_fini) struct grid_argv words = {0};
    grid_options_write((struct grid_option_set){grid_settings_options, settings}, &words);
    char **word = grid_argv_array(&words);
    text.failed |= !word;
    grid_buffer_printf(&text, "# Written by grid deploy, which undoes any change here.\n");
    for (; word && *word; word++) {
        const char *name = *word + strlen("--"), *sign = strchrnul(name, '=');
        grid_ini_append(&text, grid_bytes_of(name, (size_t)(sign - name)),
                        *sign ? sign + 1 : "yes");
    }
    fleet_add_file(request, "node/" GRID_INI_NAME, grid_buffer_bytes(&text));
    return grid_buffer_status(&text);
}

static const char *const pem_names[] = {"etcd/ca.pem", "etcd/cert.pem", "etcd/key.pem"};

static bool uses_own_pems(const struct fleet *fleet, const struct fleet_host *host)
{
    return host->is_coordinator && !fleet->runs_etcd && fleet->defaults.settings.etcd_key;
}

enum grid_status fleet_add_settings(const struct fleet *fleet, const struct fleet_host *host,
                                    bool for_preflight, struct fleet_request *request)
{
    struct grid_settings settings = host->settings;
    struct grid_path listen, pems[GRID_COUNT(pem_names)];
    const char **pem_settings[] = {&settings.etcd_ca, &settings.etcd_cert, &settings.etcd_key};
    bool has_pems = !for_preflight &&
                    (uses_own_pems(fleet, host) || (fleet->runs_etcd && host->is_coordinator));
    for (size_t i = 0; i < GRID_COUNT(pems); i++) {
        GRID_TRY(grid_path_format(&pems[i], "%s/%s", cli_text(host->facts, "home"), pem_names[i]));
        *pem_settings[i] = has_pems ? pems[i].text : NULL;
    }
    if (for_preflight) {
        settings.listen = settings.discover = settings.store = NULL;
        settings.signers.count = 0;
        return add_ini(&settings, request);
    }
    GRID_TRY(grid_path_format(&listen, "%s:%s", fleet_interface(host), host->address.port));
    settings.listen = settings.listen ? settings.listen : listen.text;
    settings.advertise = host->address.text;
    settings.store = host->is_coordinator ? (const char *)fleet->store.memory : "sqlite";
    return add_ini(&settings, request);
}

const char *fleet_interface(const struct fleet_host *host)
{
    const char *name = host->address.host;
    if (strchr(name, ':'))
        return strcmp(name, "::1") == 0 ? "[::1]" : "[::]";
    return strcmp(name, "localhost") == 0  ? "127.0.0.1"
           : strncmp(name, "127.", 4) == 0 ? name
                                           : "0.0.0.0";
}

enum grid_status fleet_add_credential(const struct fleet *fleet, const struct fleet_host *host,
                                      struct fleet_request *request)
{
    static const char own[] = "node/" GRID_NODE_CREDENTIAL_NAME, join[] = "node/" GRID_JOIN_NAME;
    GRID_CLEANUP(grid_buffer_wipe) struct grid_buffer text = {0};
    GRID_TRY(grid_credential_write(&host->credential, &text));
    fleet_add_file(request, host == fleet->bootstrap ? own : join, grid_buffer_bytes(&text));
    fleet_add_file(request, host == fleet->bootstrap ? join : own, GRID_NO_BYTES);
    return GRID_OK;
}

void fleet_add_pems(struct fleet_request *request, struct grid_buffer pems[3])
{
    for (size_t i = 0; i < GRID_COUNT(pem_names); i++) {
        fleet_add_file(request, pem_names[i], grid_buffer_bytes(&pems[i]));
        grid_buffer_wipe(&pems[i]);
    }
}

static enum grid_status add_own_pems(const struct fleet *fleet, struct fleet_request *request)
{
    const struct grid_settings *given = &fleet->defaults.settings;
    const char *const paths[] = {given->etcd_ca, given->etcd_cert, given->etcd_key};
    for (size_t i = 0; i < GRID_COUNT(paths); i++) {
        GRID_CLEANUP(grid_buffer_wipe) struct grid_buffer pem = {0};
        struct grid_path path;
        if (!paths[i])
            return grid_fail(GRID_ERR_INVALID,
                             "TLS to etcd takes all of etcd-ca, etcd-cert and etcd-key");
        GRID_TRY(fleet_locate(fleet, paths[i], &path));
        GRID_TRY(grid_file_read(path.text, GRID_SMALL_FILE_MAX, &pem));
        fleet_add_file(request, pem_names[i], grid_buffer_bytes(&pem));
    }
    return GRID_OK;
}

/* The part that a node reads only as it starts. */
static enum grid_status add_startup_files(const struct fleet *fleet, const struct fleet_host *host,
                                          struct fleet_request *request)
{
    GRID_TRY(fleet_add_settings(fleet, host, false, request));
    return uses_own_pems(fleet, host) ? add_own_pems(fleet, request) : GRID_OK;
}

/* Of the signing key, only the public half leaves this machine. */
enum grid_status fleet_add_host_files(const struct fleet *fleet, const struct fleet_host *host,
                                      struct fleet_request *request)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer text = {0};
    GRID_TRY(add_startup_files(fleet, host, request));
    GRID_TRY(fleet_add_credential(fleet, host, request));
    if (host != fleet->bootstrap || fleet->adopts)
        return GRID_OK;
    GRID_TRY(cli_write_own_signer(&text));
    fleet_add_file(request, "node/" GRID_FIRST_SIGNER_NAME, grid_buffer_bytes(&text));
    return GRID_OK;
}

/* Frees the request. */
static struct grid_word digest_of(struct fleet_request *request)
{
    struct grid_word word;
    struct grid_digest digest = grid_digest_of(grid_buffer_bytes(&request->lines));
    sodium_bin2hex(word.text, sizeof word.text, digest.bytes, 12);
    grid_buffer_wipe(&request->lines);
    return word;
}

/* With SQLite, a node could not find its one coordinator at a new address without a restart. */
enum grid_status fleet_make_stamp(const struct fleet *fleet, const struct fleet_host *host,
                                  struct fleet_stamp *stamp)
{
    struct fleet_request request = {0};
    enum grid_status status = add_startup_files(fleet, host, &request);
    grid_buffer_append(&request.lines,
                       grid_bytes_of(host->credential.identity.serial, GRID_SERIAL_SIZE));
    if (fleet->bootstrap && fleet->coordinator_count == 1)
        fleet_add_word(&request, "%s", fleet->bootstrap->address.text);
    stamp->settings = digest_of(&request);
    if (status == GRID_OK && host->credential.key)
        status = fleet_add_credential(fleet, host, &request);
    stamp->credential = digest_of(&request);
    snprintf(stamp->release.text, sizeof stamp->release.text, "%.39s", fleet->release.text);
    return status;
}
