/* How a job keeps its table, so that any client can print that beside the results.
 *
 * The labels of the items, joined, are the table's text. A table that does not fit them, as when a
 * row is too wide, is instead a data set that has no name left and that only the job holds on to.
 */
#pragma once

#include "map_input.h"
#include "module/hash.h"

/* A batch's note tells grid job wait how to print its results. */
#define CLI_NOTE_LINES "grid submit --lines"
#define CLI_NOTE_FILES "grid submit --files"
#define CLI_NOTE_TABLE "grid submit --table" /* and what table_job.c adds */

/* A zeroed one is empty. */
struct cli_table_copy {
    FILE *file;
    struct grid_hasher hasher;
    uint64_t last_number; /* of the row last seen, or zero */
    size_t widest_size;   /* of a label */
    char data_name[32];   /* empty if the labels will do */
    struct grid_buffer label, note, data;
};

/* It takes two passes, since a batch's data sets are named before its first item. The first reads
 * all the items, and adds each to a copy. */
enum grid_status cli_table_copy_add(struct cli_table_copy *copy, const struct cli_items *items);

/* Sets the note and data of the job, and starts the items again, from the copy. */
enum grid_status cli_table_copy_finish(struct cli_table_copy *copy, struct cli *cli,
                                       struct cli_items *items, struct grid_job_options *options);

/* In the second pass: the label of the item last taken. */
enum grid_status cli_table_copy_label(struct cli_table_copy *copy, const struct cli_items *items,
                                      const char **label);

/* Once the batch is open, or has failed to: it leaves the data set to the job. */
void cli_table_copy_unlist(const struct cli_table_copy *copy, struct grid_client *client);

void cli_table_copy_fini(struct cli_table_copy *copy);

/* Makes `items` the rows of a job whose note starts with CLI_NOTE_TABLE. */
enum grid_status cli_table_job_open(struct cli_items *items, struct grid_client *client,
                                    const struct grid_job_status *job);

/* Takes the row of the job's next result. */
enum grid_status cli_table_job_next(struct cli_items *items, const char *label,
                                    struct cli_item *item);
