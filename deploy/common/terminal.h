/* Dealing with the person at the terminal: notes, questions and Ctrl-C. */
#pragma once

#include <signal.h>

#include "cli.h"

/* A line on stderr, escaped. */
void cli_note(const char *format, ...) GRID_PRINTF(1, 2);

/* On a terminal, unless there is --yes, it fails if the user does not want to go ahead. */
enum grid_status cli_ask_to_go_ahead(const struct cli *cli);

/* Says what a destructive command will affect, and asks first. */
#define cli_confirm(cli, ...) (cli_note(__VA_ARGS__), cli_ask_to_go_ahead(cli))

/* Reads a line from the terminal without showing it. */
enum grid_status cli_ask_secret(const char *prompt, struct grid_buffer *secret);

/* From here on, Ctrl-C or a closed pipe only sets a flag and interrupts a system call, so that
 * remote work can be cancelled first. A second Ctrl-C is fatal. */
void cli_catch_interruptions(void);

/* The signal that was caught, or zero. */
int cli_interruption(void);

/* Ends the process by that signal, which is how a shell knows to stop a loop. */
void cli_die_if_interrupted(void);

/* Sleeps until the client has something to do, `input_fd` is readable or a tenth of a second has
 * passed, and then steps the client. `input_fd` may be -1. */
void cli_wait(struct grid_client *client, int input_fd);

/* A callback for what a task prints. It goes to stderr, escaped if that is a terminal. */
void cli_pass_output(void *unused, struct grid_bytes text);

/* Writes to stdout, escaped if that is a terminal. */
enum grid_status cli_print_text(struct grid_bytes text);

/* The same for what a buffer holds, which it empties. */
enum grid_status cli_print_buffer(struct grid_buffer *text);

/* A result stays as it is, but the prompt after it gets a line of its own. */
void cli_end_result(struct grid_bytes result);
