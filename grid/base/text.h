/* Users' text: showing it safely, and tidying it. */
#pragma once

#include "buffer.h"

#define GRID_BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Appends text with control characters and broken UTF-8 written as \xNN, so that it cannot steer
 * a terminal or forge a log line. The ASCII controls in `keep` pass as they are. */
void grid_text_escape(struct grid_buffer *out, struct grid_bytes text, const char *keep);

/* Prints "PROGRAM: MESSAGE" on stderr, escaped. Further lines of the message are indented, so that
 * none can pass for a message of its own. */
void grid_complain(const char *program, const char *message);

/* Without the spaces and tabs at either end. */
struct grid_bytes grid_text_trim(struct grid_bytes text);

/* Whether it is 1 to `limit` letters, digits, underscores and characters of `extra`, and starts
 * with none of the last. */
bool grid_text_is_name(struct grid_bytes text, size_t limit, const char *extra);
