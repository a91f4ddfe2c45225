#include "scratch_cleanup.h"

#include <fts.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/bytes.h"
#include "ring/scratch_size.h"

enum { ALLOWANCE_MAX = 1 << 20, ALLOWANCE_SHARE = 16 }; /* which also keeps measuring quick */

static int compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

static FTS *start_walk(const struct grid_leftovers *leftovers)
{
    return fts_open((char *[]){(char *)leftovers->folder, NULL},
                    FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
}

static enum grid_status keep(struct grid_leftovers *leftovers, const char *path)
{
    char *copy = strdup(path);
    if (copy && tsearch(copy, &leftovers->lasting, compare))
        return GRID_OK;
    free(copy);
    return grid_fail_memory();
}

enum grid_status grid_leftovers_init(struct grid_leftovers *leftovers, const char *folder,
                                     uint64_t cap)
{
    *leftovers = (struct grid_leftovers){
        .folder = folder, .allowance = GRID_MIN(ALLOWANCE_MAX, cap / ALLOWANCE_SHARE)};
    FTS *walk = start_walk(leftovers);
    if (!walk)
        return grid_fail_errno("cannot list %s", folder);
    enum grid_status status = grid_scratch_size(folder, getpid(), cap, &leftovers->lasting_size);
    for (FTSENT *entry; status == GRID_OK && (entry = fts_read(walk));)
        if (entry->fts_info != FTS_DP)
            status = keep(leftovers, entry->fts_path);
    fts_close(walk);
    return status;
}

void grid_leftovers_remove(struct grid_leftovers *leftovers)
{
    FTS *walk = start_walk(leftovers);
    if (!walk)
        return;
    for (FTSENT *entry; (entry = fts_read(walk));)
        if (entry->fts_info != FTS_D && !tfind(entry->fts_path, &leftovers->lasting, compare))
            remove(entry->fts_path);
    fts_close(walk);
    leftovers->may_exist = false;
}

static bool are_few(const struct grid_leftovers *leftovers)
{
    uint64_t size, most = leftovers->lasting_size + leftovers->allowance;
    return grid_scratch_size(leftovers->folder, getpid(), most, &size) == GRID_OK && size <= most;
}

bool grid_leftovers_limit(struct grid_leftovers *leftovers)
{
    leftovers->may_exist = true;
    if (are_few(leftovers))
        return true;
    grid_leftovers_remove(leftovers);
    return are_few(leftovers);
}
