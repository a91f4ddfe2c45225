/* A function's arguments, written as words, on a line or in a file. */
#pragma once

#include "scalar.h"

/* A task's input as a command gives it: a function's arguments, a word each, or a bytes task's one
 * word. With no word, those bytes or a lone structure are all of stdin. An array's word may name
 * a .npy file. Wrong words give GRID_ERR_INVALID. `limit` is on what is read. */
enum grid_status grid_input_gather(const char *signature, char *const *words, size_t count,
                                   size_t limit, struct grid_buffer *input);

/* They are separated by spaces, or in a file of several lines by tabs and line ends too. One line
 * with tabs is split at those alone, and keeps its empty cells. An argument in double quotes may
 * hold any of these, and "" in it is a quote. A function of one str takes all the text as it
 * stands: a line trimmed, a file untouched. So does a function of one structure, and JSON among
 * other arguments needs no quotes. `words` is working space. */
enum grid_status grid_arguments_read(struct grid_bytes text, bool is_file, const char *signature,
                                     struct grid_buffer *words, struct grid_buffer *encoded);
