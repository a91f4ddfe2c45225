/* Workers' scratch folders. The kernel caps each file; the sum is measured from here, since a real
 * quota would take privileges that a node does not have. */
#include "internal.h"

#include <dirent.h>
#include <errno.h>
#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "base/units.h"

enum { BLOCK_SIZE = 512, ENTRY_COST = 4096 };

struct grid_scratch {
    struct grid_errand errand;
    struct grid_errands *janitor;
    struct grid_worker *worker; /* NULL once released */
    bool on_errand;
    pid_t pid;
    uint64_t limit, used;
    uint64_t used_before, served_count; /* as of the audit before */
    struct grid_path path;
};

enum grid_status grid_scratch_new(struct grid_worker *worker, struct grid_scratch **scratch)
{
    struct grid_exec *exec = worker->pool->exec;
    struct grid_scratch *made = *scratch = calloc(1, sizeof *made);
    if (!made)
        return grid_fail_memory();
    made->janitor = &exec->janitor;
    made->worker = worker;
    made->limit = exec->settings->scratch_size;
    return grid_path_format(&made->path, "%s/%" PRIu64, exec->settings->scratch_folder,
                            exec->started_count);
}

const char *grid_scratch_path(const struct grid_scratch *scratch)
{
    return scratch->path.text;
}

static uint64_t cost(const struct stat *info)
{
    return GRID_MAX((uint64_t)info->st_blocks * BLOCK_SIZE, ENTRY_COST);
}

/* A file that is open but deleted, as from tmpfile(), takes room too. */
static void measure_deleted(struct grid_scratch *scratch, dev_t device)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", scratch->pid);
    DIR *fds = opendir(path);
    if (!fds)
        return;
    struct stat info;
    for (const struct dirent *entry; (entry = readdir(fds));)
        if (fstatat(dirfd(fds), entry->d_name, &info, 0) == 0 && S_ISREG(info.st_mode) &&
            info.st_nlink == 0 && info.st_dev == device)
            scratch->used += cost(&info);
    closedir(fds);
}

static enum grid_status measure(struct grid_errand *errand)
{
    struct grid_scratch *scratch = GRID_OWNER(errand, struct grid_scratch, errand);
    FTS *walk = fts_open((char *[]){scratch->path.text, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!walk)
        return grid_fail_errno("cannot measure %s", scratch->path.text);
    scratch->used = 0;
    for (FTSENT *entry; scratch->used <= GRID_MAX(scratch->limit, scratch->used_before) &&
                        (entry = fts_read(walk));) {
        if (entry->fts_level == FTS_ROOTLEVEL && entry->fts_info == FTS_D)
            measure_deleted(scratch, entry->fts_statp->st_dev);
        else if (entry->fts_errno == EACCES) /* it could hide anything in there */
            scratch->used += GRID_MAX(scratch->limit, scratch->used_before) + 1;
        else if (entry->fts_info == FTS_F || entry->fts_info == FTS_D)
            scratch->used += cost(entry->fts_statp);
    }
    fts_close(walk);
    return GRID_OK;
}

static enum grid_status remove_folder(struct grid_errand *errand)
{
    return grid_folder_remove(GRID_OWNER(errand, struct grid_scratch, errand)->path.text);
}

static void on_removed(struct grid_errand *errand, enum grid_status status)
{
    if (status != GRID_OK)
        grid_log(GRID_LOG_WARN, "%s", grid_last_error());
    free(GRID_OWNER(errand, struct grid_scratch, errand));
}

/* The running task is killed only if it is the one that wrote too much. If an earlier one may have,
 * the worker retires after this task instead. */
static void judge(struct grid_scratch *scratch)
{
    struct grid_worker *worker = scratch->worker;
    bool same_task = worker->served_count == scratch->served_count;
    if (scratch->used > scratch->limit && same_task && scratch->used > scratch->used_before) {
        grid_worker_kill(worker, GRID_ERR_LIMIT,
                         "was killed: its worker's scratch folder grew past the limit of %s (the "
                         "node's --scratch-size)",
                         grid_size_text(scratch->limit).text);
    } else if (scratch->used > scratch->limit && !worker->leaving) {
        worker->single_use = true;
        worker->busy ? grid_worker_take_back(worker, 1) : grid_worker_retire(worker);
    }
    scratch->served_count = worker->served_count;
    scratch->used_before = scratch->used;
}

static void on_measured(struct grid_errand *errand, enum grid_status status)
{
    struct grid_scratch *scratch = GRID_OWNER(errand, struct grid_scratch, errand);
    scratch->on_errand = false;
    if (!scratch->worker)
        grid_scratch_release(scratch);
    else if (status == GRID_OK)
        judge(scratch);
}

void grid_scratch_audit(struct grid_scratch *scratch)
{
    if (scratch->on_errand)
        return;
    scratch->on_errand = true;
    scratch->pid = scratch->worker->child.pid;
    scratch->errand.work = measure;
    scratch->errand.on_done = on_measured;
    grid_errands_add(scratch->janitor, &scratch->errand);
}

void grid_scratch_release(struct grid_scratch *scratch)
{
    scratch->worker = NULL;
    if (scratch->on_errand)
        return;
    scratch->errand.work = remove_folder;
    scratch->errand.on_done = on_removed;
    grid_errands_add(scratch->janitor, &scratch->errand);
}
