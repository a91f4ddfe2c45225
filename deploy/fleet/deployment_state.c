/* The deployment's folder: its keys, and what an inventory cannot say, which is where the store is
 * and which hosts it used to have. */
#include "fleet.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/options_ini.h"
#include "deploy/access/authority.h"
#include "deploy/access/commands.h"

#define STATE_NAME "applied.json"

enum grid_status fleet_path(const struct fleet *fleet, const char *name, struct grid_path *path)
{
    return grid_path_format(path, "%s/%s", fleet->folder.text, name);
}

const json_t *fleet_applied_host(const struct fleet *fleet, const struct fleet_host *host)
{
    return json_object_get(json_object_get(fleet->applied, "hosts"), host->name);
}

static enum grid_status add_removed(struct fleet *fleet, const char *name, const json_t *applied)
{
    struct fleet_host *host = calloc(1, sizeof *host);
    if (!host || !(host->name = grid_options_keep(&fleet->strings, grid_bytes_text(name)))) {
        free(host);
        return grid_fail_memory();
    }
    host->entry =
        (struct fleet_entry){.ssh = cli_text(applied, "ssh"),
                             .folder = json_string_value(json_object_get(applied, "folder")),
                             .user = json_string_value(json_object_get(applied, "user"))};
    host->is_local = strcmp(host->entry.ssh, "local") == 0;
    host->is_coordinator = cli_is_true(applied, "coordinator");
    host->action = FLEET_REMOVE;
    host->reason = "no longer listed";
    grid_address_split(grid_bytes_text(cli_text(applied, "address")), &host->address);
    grid_list_append(&fleet->removed, &host->link);
    return GRID_OK;
}

/* A cluster that begins on this machine is the one of grid up. */
static void choose_bootstrap_host(struct fleet *fleet)
{
    fleet->bootstrap = GRID_OWNER(fleet->hosts.next, struct fleet_host, link);
    fleet_each (host, &fleet->hosts)
        if (host->is_coordinator &&
            (!fleet->bootstrap->is_coordinator || (host->is_local && !fleet->bootstrap->is_local)))
            fleet->bootstrap = host;
    fleet->adopts = fleet->bootstrap->is_local;
    json_object_set_new(fleet->applied, "founder", json_string(fleet->bootstrap->name));
    json_object_set_new(fleet->applied, "adopts", json_boolean(fleet->adopts));
}

enum grid_status fleet_find_folder(struct fleet *fleet)
{
    struct grid_path path, home;
    GRID_TRY(grid_path_in_home(&home, "clusters"));
    bool is_relative = home.text[0] != '/' && getcwd(path.text, sizeof path.text);
    GRID_TRY(grid_path_format(&fleet->folder, "%s%s%s/%s", is_relative ? path.text : "",
                              is_relative ? "/" : "", home.text, fleet->name));
    return fleet_path(fleet, CLI_AUTHORITY_NAME, &fleet->authority);
}

/* The lock is held until this process ends. */
enum grid_status fleet_lock(const struct fleet *fleet)
{
    GRID_TRY(grid_folder_make(fleet->folder.text, 0700));
    int lock = open(fleet->folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0)
        return grid_fail_errno("cannot open %s", fleet->folder.text);
    if (flock(lock, LOCK_EX | LOCK_NB) != 0)
        return grid_fail(GRID_ERR_CONFLICT, "another grid deploy is at work on '%s'", fleet->name);
    return GRID_OK;
}

enum grid_status fleet_load_state(struct fleet *fleet)
{
    struct grid_path path;
    grid_list_init(&fleet->removed);
    GRID_TRY(fleet_path(fleet, STATE_NAME, &path));
    fleet->applied = access(path.text, F_OK) == 0 ? json_load_file(path.text, 0, NULL)
                                                  : json_pack("{sis{}}", "format", 1, "hosts");
    json_t *hosts = json_object_get(fleet->applied, "hosts");
    if (!hosts || cli_number(fleet->applied, "format") != 1)
        return grid_fail(GRID_ERR_DAMAGED, "%s is damaged, or from a later release", path.text);
    for (void *at = json_object_iter(hosts); at; at = json_object_iter_next(hosts, at))
        if (!fleet_find(&fleet->hosts, json_object_iter_key(at)))
            GRID_TRY(add_removed(fleet, json_object_iter_key(at), json_object_iter_value(at)));

    fleet->adopts = cli_is_true(fleet->applied, "adopts");
    fleet->bootstrap = fleet_find(&fleet->hosts, cli_text(fleet->applied, "founder"));
    if (fleet->bootstrap && !fleet->bootstrap->is_coordinator)
        fleet->bootstrap = NULL;
    if (!*cli_text(fleet->applied, "founder") ||
        (!fleet->bootstrap && !fleet->adopts && !*cli_text(fleet->applied, "store")))
        choose_bootstrap_host(fleet);
    return GRID_OK;
}

static enum grid_status save(const struct fleet *fleet)
{
    struct grid_path path;
    GRID_TRY(fleet_path(fleet, STATE_NAME, &path));
    char *text = json_dumps(fleet->applied, JSON_INDENT(2));
    enum grid_status status =
        text ? grid_file_save(path.text, grid_bytes_text(text), 0600, GRID_SAVE_REPLACE)
             : grid_fail_memory();
    free(text);
    return status;
}

enum grid_status fleet_save_host(struct fleet *fleet, const struct fleet_host *host)
{
    json_object_set_new(json_object_get(fleet->applied, "hosts"), host->name,
                        json_pack("{ssss*ss*sssb}", "ssh",
                                  host->is_local ? "local" : host->entry.ssh, "folder",
                                  host->entry.folder, "user", host->entry.user, "address",
                                  host->address.text, "coordinator", host->is_coordinator));
    return save(fleet);
}

enum grid_status fleet_save_removal(struct fleet *fleet, const struct fleet_host *host)
{
    json_object_del(json_object_get(fleet->applied, "hosts"), host->name);
    return save(fleet);
}

enum grid_status fleet_save_store(struct fleet *fleet)
{
    json_object_set_new(fleet->applied, "store", json_string(grid_buffer_text(&fleet->store)));
    json_object_set_new(fleet->applied, "runs_etcd", json_boolean(fleet->runs_etcd));
    return save(fleet);
}

static enum grid_status share_own_authority(const char *path)
{
    struct grid_path own;
    GRID_CLEANUP(grid_fd_close) int lock = -1;
    GRID_TRY(cli_prepare_home(&lock));
    GRID_TRY(grid_path_in_home(&own, CLI_AUTHORITY_NAME));
    if (access(own.text, F_OK) != 0)
        return grid_fail_errno("the cluster of grid up cannot be adopted without its CA, %s",
                               own.text);
    return access(path, F_OK) == 0 || symlink("../../" CLI_AUTHORITY_NAME, path) == 0
               ? GRID_OK
               : grid_fail_errno("cannot make %s", path);
}

enum grid_status fleet_init_state(struct fleet *fleet)
{
    const char *path = fleet->authority.text;
    GRID_TRY(fleet->adopts ? share_own_authority(path) : cli_authority_make(path));
    return save(fleet);
}
