/* Reading the nodes' reports, and showing them as JSON or as tables. */
#pragma once

#include "cli.h"

/* Turns the outcome of a libgrid function that gives a report into JSON, and frees the reply. */
enum grid_status cli_decode(enum grid_status status, struct grid_reply **reply, json_t **report);

/* Calls such a function with these arguments. *report is the caller's, or NULL after a failure. */
#define cli_fetch(report, function, ...)                             \
    __extension__({                                                  \
        struct grid_reply *reply_;                                   \
        cli_decode(function(__VA_ARGS__, &reply_), &reply_, report); \
    })

/* Prints a report whole under --json, and else `rows` as a table of the named fields, or `if_none`
 * on stderr. */
enum grid_status cli_print_report(const struct cli *cli, json_t *report, json_t *rows,
                                  const char *fields, const char *if_none);
void cli_print_table(json_t *rows, const char *fields);

/* Prints an object whole under --json, and else the fields that it has, one a line. */
enum grid_status cli_print_fields(const struct cli *cli, json_t *report);

/* A field as plain text, escaped, with a list's items joined by commas. */
void cli_format_field(struct grid_buffer *out, json_t *object, const char *name);

#define cli_set_text(object, name, ...) json_object_set_new(object, name, json_sprintf(__VA_ARGS__))

/* Puts a number into words, in place. */
void cli_humanise(json_t *object, const char *from, const char *to,
                  struct grid_word (*format)(uint64_t));

/* A field that is a string, or "". */
const char *cli_text(const json_t *object, const char *name);

/* A field that is a count, or zero. */
uint64_t cli_number(const json_t *object, const char *name);

static inline bool cli_is_true(const json_t *object, const char *name)
{
    return json_is_true(json_object_get(object, name));
}

static inline bool cli_text_is(const json_t *object, const char *name, const char *text)
{
    return strcmp(cli_text(object, name), text) == 0;
}

/* Returns the array. Items that compare as equal keep their order. */
json_t *cli_sort(json_t *array, int (*compare)(const json_t *, const json_t *));

/* Declares `item` and visits each of a JSON array's. */
#define cli_each(item, array)                                                                    \
    for (json_t * item, *item##_all = (json_t *)(array), *item##_once = item##_all; item##_once; \
         item##_once = NULL)                                                                     \
        for (size_t item##_place = 0; (item = json_array_get(item##_all, item##_place));         \
             item##_place++)
