/* Reading the arguments and options that several commands share. */
#pragma once

#include "cli.h"

enum grid_status cli_read_priority(struct cli *cli, int *priority);
enum grid_status cli_read_id(struct cli *cli, const char *text, uint64_t *id);

/* The most that is read as the input of one direct call, which has no limit but the memory. */
size_t cli_call_input_limit(void);

/* The arguments from this place on, as a function of this signature takes them. With "" it is the
 * one argument, or if there is none all of stdin. */
enum grid_status cli_read_input(struct cli *cli, const char *signature, size_t place, size_t limit,
                                struct grid_buffer *input);

/* Sets cli->data. */
enum grid_status cli_join_data(struct cli *cli);
