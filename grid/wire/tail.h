/* Tails: the tagged fields in which a packet, a reply or a record may end.
 *
 * A tail is a list of tags, each with its bytes. A field that is zero is left out, so whatever uses
 * no newer feature has no tail at all. A tag's low bit says whether a reader must know it. */
#pragma once

#include "codec.h"
#include "level.h"

/* clang-format off */

/* Columns: number, name, level, and whether it is needed. A tag never moves to another packet or
 * record, since a reader that knows it would then pass it over in silence. */
#define GRID_TAGS(X)                                                                               \
    X(1, RUN_LIMIT, 2, false) /* of a CALL: the milliseconds that it may run */                    \
    X(2, KEEP, 2, true)       /* of a JOB_SUBMIT and its record: how long its results last */      \
    X(3, PIN, 2, false)       /* of a DATA_PUT: the contents outlast their name for the session */ \
    X(4, ATTEMPT, 2, false)   /* of a RUN: the job, item and attempt that it is */                 \
    X(5, CALLER, 2, false)    /* of a RUN: whose turn it takes */                                  \
    X(6, MARK, 2, false)      /* of a SYNC's reply: how far the store in etcd has got */           \
    X(7, FORCE, 2, false)     /* of a NODE_FORGET: go on though a file would be lost */            \
    X(8, PAGE, 2, false)      /* of a SYNC's reply: more of the registry's log follows */          \
    X(9, READ, 2, false)      /* of a JOB_WATCH: one more than the results it has just read */     \
    X(10, FROM, 2, false)     /* of a listing: one more than where its page begins */              \
    X(11, SINCE, 2, false)    /* of a JOB_LIST: only those submitted within these milliseconds */  \
    X(12, NEXT, 2, false)     /* of a page: one more than where the next begins */                 \
    X(13, REQUEST, 2, false)  /* of a QUEUE_TAKE: the message to withdraw if it gives up */

#define GRID_TAG_(number, NAME, level, is_needed) GRID_TAG_##NAME = (number) << 1 | (is_needed),
enum grid_tag { GRID_TAGS(GRID_TAG_) };

/* clang-format on */

/* A tag that this release does not know counts as one of the next level. */
unsigned grid_tag_level(uint64_t tag);

void grid_tail_add(struct grid_buffer *tail, enum grid_tag tag, struct grid_bytes value);
void grid_tail_add_number(struct grid_buffer *tail, enum grid_tag tag, uint64_t number);

/* A tail of one number, which needs no allocation. It lasts until the end of the block. */
#define GRID_NUMBER_TAIL(tag, number) \
    grid_tail_put_number((uint8_t[GRID_NUMBER_TAIL_MAX]){0}, tag, number)

enum { GRID_NUMBER_TAIL_MAX = 3 * GRID_VARINT_MAX };

struct grid_bytes grid_tail_put_number(uint8_t room[GRID_NUMBER_TAIL_MAX], enum grid_tag tag,
                                       uint64_t number);

/* Empty, or zero, if it is absent. */
struct grid_bytes grid_tail_find(struct grid_bytes tail, enum grid_tag tag);
uint64_t grid_tail_number(struct grid_bytes tail, enum grid_tag tag);

/* Whether it is a list of fields, in rising order of their tags. */
bool grid_tail_is_sound(struct grid_bytes tail);

/* The least level at which it can be read: that of its latest needed tag. */
unsigned grid_tail_level(struct grid_bytes tail);

/* Takes out, in place, the fields that are above a level. Returns the size that is left. */
size_t grid_tail_trim(void *tail, size_t size, unsigned level);
