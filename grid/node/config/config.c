#include "config.h"

#include <openssl/ssl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/log.h"
#include "base/text.h"
#include "ring/launch.h"

enum { MEMORY_MIN = 16 << 20, TAG_MAX = 63, FILE_NAME_MAX = 32, GUARDED_MAX = 16 + GRID_TEXTS_MAX };

static uint64_t or_default(uint64_t value, uint64_t fallback)
{
    return value ? value : fallback;
}

/* Idle workers may take an eighth of the processes, since each may have a few threads. */
static uint64_t idle_worker_limit(uint64_t thread_count)
{
    struct rlimit threads;
    getrlimit(RLIMIT_NPROC, &threads);
    return GRID_MIN(threads.rlim_cur, thread_count) / 8;
}

/* The usable cores and memory are the machine's, or its control group's if those are less. The
 * shares of the memory leave some over, even if all are full at once. */
static void set_resources(struct grid_config *config, const struct grid_settings *settings)
{
    struct grid_cgroup_limits limits = grid_cgroup_read_limits("/proc/self");
    uint64_t cores = grid_core_count(), memory = grid_usable_memory(limits);
    struct grid_exec_settings *exec = &config->exec;
    struct grid_broker_settings *broker = &config->broker;
    exec->slots = or_default(settings->slots, GRID_MIN(cores, limits.core_count));
    exec->max_memory = or_default(settings->max_memory, memory);
    exec->memory =
        or_default(settings->memory, GRID_MIN(GRID_MIN(2ULL << 30, memory / 2), exec->max_memory));
    exec->idle_memory = or_default(settings->idle_memory, memory / 2);
    exec->max_idle = idle_worker_limit(limits.thread_count);
    config->max_buffered = or_default(settings->max_buffered, GRID_MIN(2ULL << 30, memory / 4));
    config->cache_size = or_default(settings->cache_size, GRID_MIN(256 << 20, memory / 16));
    config->object_memory = or_default(settings->object_memory, memory / 3);
    config->object_disk = or_default(settings->object_disk, 4 * memory);
    broker->backlog_size = or_default(settings->backlog_size, memory / 4);
    broker->volatile_size = or_default(settings->volatile_size, GRID_MIN(1 << 30, memory / 8));
    broker->space_size = or_default(settings->space_size, GRID_MIN(2ULL << 30, memory / 8));
}

static enum grid_status set_numbers(struct grid_config *config,
                                    const struct grid_settings *settings)
{
    struct grid_exec_settings *exec = &config->exec;
    set_resources(config, settings);
    exec->max_waiting = or_default(settings->max_waiting, 16 * exec->slots);
    exec->scratch_size = or_default(settings->scratch_size, 1 << 30);
    exec->start_timeout_ms = or_default(settings->start_timeout_ms, 10000);
    exec->idle_timeout_ms = or_default(settings->idle_timeout_ms, 30000);
    config->drain_timeout_ms = or_default(settings->drain_timeout_ms, 30000);
    config->cut_off_timeout_ms = or_default(settings->cut_off_timeout_ms, 15 * 60000ULL);
    config->data_idle_ms = or_default(settings->data_idle_ms, 3600000);
    config->etcd_log.size_limit = or_default(settings->store_size, 512 << 20);
    config->broker.results_ttl_ms = or_default(settings->results_ttl_ms, 24 * 3600000ULL);
    config->broker.results_size = or_default(settings->results_size, 2ULL << 30);
    if (exec->memory < MEMORY_MIN)
        return grid_fail(GRID_ERR_INVALID, "invalid --memory %s: a worker needs 16MiB at least",
                         grid_size_text(exec->memory).text);
    if (exec->slots > GRID_SLOTS_MAX)
        return grid_fail(GRID_ERR_INVALID, "invalid --slots %llu: expected %d at most",
                         (unsigned long long)exec->slots, GRID_SLOTS_MAX);
    return GRID_OK;
}

struct grid_path grid_config_path(const struct grid_config *config, const char *name)
{
    struct grid_path path;
    assert(strlen(name) < FILE_NAME_MAX);
    grid_path_format(&path, "%s/%s", config->data.text,
                     name); /* set_folders has checked the room */
    return path;
}

static enum grid_status set_folders(struct grid_config *config, const char *data)
{
    GRID_TRY(grid_folder_make(data, 0700));
    if (!realpath(data, config->data.text) || chmod(data, 0700) != 0)
        return grid_fail_errno("cannot use the data folder %s", data);
    GRID_TRY(grid_check_size("the data folder's path", strlen(config->data.text),
                             PATH_MAX - FILE_NAME_MAX - 1));
    config->scratch = grid_config_path(config, "scratch");
    config->objects = grid_config_path(config, "objects");
    GRID_TRY(grid_path_installed(&config->worker, GRID_WORKER_PATH));
    config->exec.scratch_folder = config->scratch.text;
    config->exec.worker_path = config->worker.text;
    return access(config->worker.text, X_OK) == 0
               ? GRID_OK
               : grid_fail_errno("cannot run %s", config->worker.text);
}

/* A place that tasks must not reach, or if `read_is_harmless` must not change. */
struct guarded {
    const char *path;
    const char *what;
    bool read_is_harmless;
};

static enum grid_status check_reach(const char *reach, bool writing, const struct guarded *guarded)
{
    for (; guarded->what; guarded++) {
        struct grid_path real;
        if (!guarded->path || !realpath(guarded->path, real.text) ||
            (guarded->read_is_harmless && !writing))
            continue;
        if (grid_path_within(real.text, reach) || grid_path_within(reach, real.text))
            return grid_fail(GRID_ERR_DENIED, "it would let tasks reach %s (%s)", real.text,
                             guarded->what);
    }
    return GRID_OK;
}

static enum grid_status add_grant(struct grid_texts *grants, const char *path, bool writing,
                                  const struct guarded *guarded)
{
    static const struct guarded kernel[] = {
        {"/proc", "other processes", false},     {"/dev", "the disks", false},
        {"/sys", "the kernel's settings", true}, {"/usr", "the system's programs", true},
        {"/etc", "the system's settings", true}, {0}};
    char *real = realpath(path, NULL);
    if (!real)
        return grid_fail_errno("cannot find it");
    grants->items[grants->count++] = real;
    GRID_TRY(check_reach(real, writing, guarded));
    return grid_path_within(real, "/dev/shm") ? GRID_OK : check_reach(real, writing, kernel);
}

static enum grid_status set_grants(struct grid_config *config, const struct grid_settings *settings,
                                   const char *credential, const char *ini)
{
    struct grid_path home = {""}, programs, libraries, worker;
    grid_path_in_home(&home, "");
    GRID_TRY(grid_path_installed(&programs, "bin"));
    GRID_TRY(grid_path_installed(&libraries, "lib"));
    GRID_TRY(grid_path_installed(&worker, "libexec"));
    struct guarded guarded[GUARDED_MAX] = {{config->data.text, "the node's data", false},
                                           {home.text, "the keys in GRID_HOME", false},
                                           {credential, "the node's credential", false},
                                           {settings->join, "the node's credential", false},
                                           {settings->etcd_key, "the key for etcd", false},
                                           {settings->etcd_ca, "the CA of etcd", true},
                                           {ini, "the node's settings", true},
                                           {programs.text, "the grid's programs", true},
                                           {libraries.text, "the grid's programs", true},
                                           {worker.text, "the grid's programs", true}};
    struct guarded *pins = guarded;
    while (pins->what)
        pins++;
    for (size_t i = 0; i < settings->signers.count; i++)
        pins[i] = (struct guarded){settings->signers.items[i], "a key of --signer", true};
    for (const char *const *path = grid_system_paths; *path; path++) {
        struct grid_path real;
        if (realpath(*path, real.text))
            GRID_TRY(grid_within(check_reach(real.text, false, guarded),
                                 "keep the grid's files out of %s, which every task may read",
                                 *path));
    }
    for (size_t i = 0; i < settings->allow_read.count; i++)
        GRID_TRY(grid_within(
            add_grant(&config->exec.read_grants, settings->allow_read.items[i], false, guarded),
            "invalid --allow-read '%s'", settings->allow_read.items[i]));
    for (size_t i = 0; i < settings->allow_write.count; i++)
        GRID_TRY(grid_within(
            add_grant(&config->exec.write_grants, settings->allow_write.items[i], true, guarded),
            "invalid --allow-write '%s'", settings->allow_write.items[i]));
    return GRID_OK;
}

static enum grid_status set_confinement(struct grid_config *config,
                                        const struct grid_settings *settings)
{
    config->exec.no_sandbox = settings->no_sandbox;
    config->exec.allow_network = settings->allow_network;
    config->exec.tags = settings->tags;
    for (size_t i = 0; i < settings->tags.count; i++)
        if (!grid_text_is_name(grid_bytes_text(settings->tags.items[i]), TAG_MAX, ".-=:"))
            return grid_fail(GRID_ERR_INVALID,
                             "invalid --tag '%s': use one word of letters, digits and _.-=:, and "
                             "repeat it for more",
                             settings->tags.items[i]);
    if (!settings->no_sandbox && grid_landlock_version() == 0)
        return grid_fail(
            GRID_ERR_SYSTEM,
            "this kernel has no Landlock (Linux 5.13 or later, enabled at boot), so tasks "
            "cannot be confined. To run them with all of this user's access, add --no-sandbox");
    for (; config->pin_count < settings->signers.count; config->pin_count++)
        GRID_TRY(grid_public_key_load(settings->signers.items[config->pin_count],
                                      &config->pins[config->pin_count]));
    return GRID_OK;
}

enum grid_status grid_config_init(struct grid_config *config, const struct grid_settings *settings,
                                  const char *data, const char *credential, const char *ini)
{
    *config = (struct grid_config){0};
    if (settings->log_level)
        GRID_TRY(grid_log_set_level(settings->log_level));
    if (settings->log_format)
        GRID_TRY(grid_log_set_format(settings->log_format));
    GRID_TRY(set_numbers(config, settings));
    GRID_TRY(set_confinement(config, settings));
    GRID_TRY(set_folders(config, data));
    GRID_TRY(set_grants(config, settings, credential, ini));
    GRID_TRY(grid_config_set_cluster(config, settings, credential));
    /* A node that joins leaves alone what its folder holds of a cluster of its own. */
    config->blobs = grid_config_path(config, config->has_joined ? "copies" : "blobs");
    config->exec.blob_folder = config->blobs.text;
    return GRID_OK;
}

static void free_texts(const struct grid_texts *texts)
{
    for (size_t i = 0; i < texts->count; i++)
        free((void *)texts->items[i]);
}

void grid_config_fini(struct grid_config *config)
{
    free_texts(&config->exec.read_grants);
    free_texts(&config->exec.write_grants);
    grid_credential_fini(&config->credential);
    grid_buffer_fini(&config->remembered_url);
    SSL_CTX_free(config->etcd_log.etcd.target.tls);
}
