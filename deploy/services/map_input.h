/* Where a map's items come from: lines, a table, a range, blocks or files. */
#pragma once

#include <fts.h>
#include <sys/stat.h>

#include "base/line_reader.h"
#include "deploy/common/cli.h"
#include "deploy/csv/table.h"

/* What it points to is valid until the next item is taken. */
struct cli_item {
    struct grid_bytes input;
    struct grid_bytes label; /* what a rerun would be given: the line, row, number or path */
    uint64_t number;         /* of the line, row or block, from 1 */
    uint64_t position;       /* how far through the total it ends */
    enum grid_status status; /* a failure of this item alone, with the last error */
};

enum cli_items_kind { CLI_LINES, CLI_TABLE, CLI_RANGE, CLI_BLOCKS, CLI_FOLDER, CLI_FILE_LIST };

struct cli_items {
    enum cli_items_kind kind;
    const char *name;      /* of the file or folder, for messages */
    const char *signature; /* of the task */
    size_t limit;          /* on the size of an item */
    uint64_t total;        /* in the unit of `position`; zero if not known */
    uint64_t count;
    bool has_callers_labels; /* of a batch, to which a program may have given any */

    struct grid_reader reader;
    struct cli_table table;
    size_t block_size;
    int64_t next, last;
    bool ended;
    FTS *walk;
    struct stat outputs[5]; /* which the walk leaves out */
    size_t output_count;

    /* The files that are items, for --out to spare. Until they are all there, `note_rest` is set,
     * and adds the others. */
    struct grid_buffer listed;
    enum grid_status (*note_rest)(struct cli_items *items);
    uint64_t give_up_ms; /* on the rest of a list, once the map has stopped */

    struct grid_buffer label, contents, words, encoded;
};

static inline bool cli_items_are_files(const struct cli_items *items)
{
    return items->kind == CLI_FOLDER || items->kind == CLI_FILE_LIST;
}

/* Takes the source from the options. Even on failure it is for closing. */
enum grid_status cli_items_open(struct cli_items *items, struct cli *cli, const char *signature,
                                size_t limit);
void cli_items_close(struct cli_items *items);

/* Keeps the command's own output, once that exists, from being its input. It fails if it is the
 * very file that the items are read from. */
enum grid_status cli_items_leave_out(struct cli_items *items, const struct cli *cli);

/* The same for one more folder, if it exists. */
void cli_items_leave_out_folder(struct cli_items *items, const char *path);

/* Returns GRID_ERR_EMPTY at the end, and GRID_ERR_PENDING while items->reader.fd has nothing to
 * read. For a function, the input is its encoded arguments. */
enum grid_status cli_items_next(struct cli_items *items, struct cli_item *item);

void cli_items_note_listed(struct cli_items *items, struct grid_bytes line);

/* Whether this file is one of the items, or the one that they are read from. The first call waits
 * for the rest of a list, and ends the life of the last item. */
enum grid_status cli_items_find_input(struct cli_items *items, const struct stat *file,
                                      bool *is_input);

/* For a list whose map has stopped: reads the rest, though from a pipe only what comes promptly. */
enum grid_status cli_items_stop(struct cli_items *items);

/* After that, takes each path that was not reached. The item has no input. */
bool cli_items_skip(struct cli_items *items, struct cli_item *item);

/* Sleeps until there is something to read, or for a tenth of a second, and says which. */
bool cli_items_await(const struct cli_items *items);

/* A file's label marks with "/./" where the folder of --files ends, as rsync's paths do, so that a
 * rerun from a list puts its results in the same places. This gives the part after the mark. */
struct grid_bytes cli_label_below_folder(struct grid_bytes label);

/* The label as people would write it, escaped. */
void cli_label_show(const struct cli_items *items, struct grid_bytes label,
                    struct grid_buffer *out);
