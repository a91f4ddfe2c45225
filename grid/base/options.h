/* The one parser of options. A table describes the members of a struct, and from it come the
 * command line, the keys of an INI file and the help. */
#pragma once

#include <stdio.h>

#include "status.h"

enum { GRID_TEXTS_MAX = 64 };

/* The values of an option that may be repeated. */
struct grid_texts {
    const char *items[GRID_TEXTS_MAX];
    size_t count;
};

enum grid_option_kind {
    GRID_OPTION_FLAG,     /* bool */
    GRID_OPTION_TEXT,     /* const char * */
    GRID_OPTION_TEXTS,    /* struct grid_texts */
    GRID_OPTION_COUNT,    /* uint64_t, above zero */
    GRID_OPTION_DURATION, /* uint64_t milliseconds, above zero */
    GRID_OPTION_SIZE      /* uint64_t bytes, above zero */
};

/* A table ends with a row that has no name. Since no number is zero, zero means "not given". */
struct grid_option {
    const char *name;
    enum grid_option_kind kind;
    size_t offset;
    const char *value_name;
    const char *help;
    char letter;
};

/* A table and the struct that it fills. A list of them ends with one that has no table. */
struct grid_option_set {
    const struct grid_option *options;
    void *values;
};

struct grid_arguments {
    char **items;
    size_t count;
    size_t plain_count; /* how many stood before a "--" */
};

/* Options may stand anywhere before a "--", and a negative number is an argument. The arguments
 * are gathered at the front of `words`, into which the values point too. */
enum grid_status grid_options_parse(const struct grid_option_set *sets, char **words, size_t count,
                                    struct grid_arguments *arguments);

/* Sets one option. For a flag, `text` is a word such as "yes", or NULL. */
enum grid_status grid_option_assign(const struct grid_option *option, void *values,
                                    const char *text);

bool grid_option_given(const struct grid_option *option, const void *values);

/* Fails naming the nearest options, each written after `dashes`. */
enum grid_status grid_option_find(const struct grid_option_set *sets, struct grid_bytes name,
                                  const char *dashes, const struct grid_option **option,
                                  void **values);

/* Adds words to a list of arguments that would set the given options again. */
struct grid_argv;
void grid_options_write(struct grid_option_set set, struct grid_argv *argv);

void grid_options_print_help(const struct grid_option *options, FILE *out);
