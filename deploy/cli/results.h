/* Where a map's results and failures go. */
#pragma once

#include "base/table.h"
#include "items.h"

struct cli_results {
    const struct cli *cli;
    struct cli_items *items;
    struct grid_buffer pending, text; /* for stdout; working space */
    struct grid_table written;        /* the files below --out, where two items may name one */
    int failures_fd;
};

/* Appends "line 7 ('x')", or the like. */
void cli_item_name(const struct cli_items *items, const struct cli_item *item,
                   struct grid_buffer *out);

/* Even on failure it is for closing. */
enum grid_status cli_results_open(struct cli_results *results, struct cli *cli,
                                  struct cli_items *items);
void cli_results_close(struct cli_results *results);

/* A failure of these three ends the map. Only an item's label and number are used. */
enum grid_status cli_results_add(struct cli_results *results, const struct cli_item *item,
                                 struct grid_bytes result);
enum grid_status cli_results_add_failure(struct cli_results *results, const struct cli_item *item,
                                         struct grid_bytes message);
enum grid_status cli_results_flush(struct cli_results *results);
