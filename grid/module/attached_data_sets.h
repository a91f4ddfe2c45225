/* The data sets that go with a task, as text: NAME@HASH for each, with commas between. */
#pragma once

#include "manifest.h"
#include "signature.h"

enum { GRID_ATTACHMENTS_MAX = 8 };

struct grid_attachment {
    char name[GRID_NAME_MAX + 1];
    struct grid_hash hash;
};

struct grid_attachments {
    char text[GRID_ATTACHMENTS_MAX * (GRID_NAME_MAX + 2 * GRID_HASH_SIZE + 2)];
};

/* Takes the next one off the text. False at its end, or if it is malformed. */
bool grid_attachment_next(const char **rest, struct grid_attachment *attachment);

/* Appends their hashes. */
void grid_attachments_list(const char *text, struct grid_buffer *hashes);

/* What a module has seen of its data sets, as bits: one for each that it has looked up, by its
 * place in the text, and this one if it has looked for a name that is not there. */
enum { GRID_SEEN_ABSENCE = 1 << GRID_ATTACHMENTS_MAX, GRID_SEEN_ALL = 2 * GRID_SEEN_ABSENCE - 1 };

/* Whether it would have seen the same of the others. If so, *seen then refers to those. */
bool grid_attachments_carry_over(const char *text, const char *other, uint32_t *seen);

/* Whether they have the same names and contents, in any order. */
bool grid_attachments_equal(const char *text, const char *other);
