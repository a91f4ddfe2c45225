/* What a service asks of the store: a list of puts, deletes and reads of opaque records. */
#pragma once

#include <assert.h>

#include "wire/tail.h"

/* A record's id holds its kind above a serial number, so a scan in order of id meets the kinds in
 * this order. The numbers are part of the store's format. Messages come last because SQLite adds
 * rows fastest at the end of a table. A new kind, like a tail on a record, may be written only once
 * the store has that level. */
enum grid_record_kind {
    GRID_RECORD_BODY = 0, /* a large message's; read only when needed, and so not scanned */
    GRID_RECORD_SIGNER = 1,
    GRID_RECORD_PRINCIPAL = 2,
    GRID_RECORD_BUILD = 3,
    GRID_RECORD_DATA = 4,
    GRID_RECORD_STANDBY = 5,
    GRID_RECORD_AUDIT = 6,
    GRID_RECORD_LEVEL = 7,     /* its serial is a level that has been used, from the second on */
    GRID_RECORD_COUNTERS = 16, /* from here on they are the broker's */
    GRID_RECORD_QUEUE = 20,
    GRID_RECORD_KEY = 24,
    GRID_RECORD_CLIENT = 28,
    GRID_RECORD_JOB = 32,
    GRID_RECORD_LOG = 36,
    GRID_RECORD_STATE = 40,
    GRID_RECORD_TUPLE = 60,
    GRID_RECORD_TUPLE_STATE = 64,
    GRID_RECORD_MESSAGE = 100
};

enum { GRID_RECORD_KIND_SHIFT = 56 };

static inline uint64_t grid_record_id(enum grid_record_kind kind, uint64_t serial)
{
    return (uint64_t)kind << GRID_RECORD_KIND_SHIFT | serial;
}

static inline enum grid_record_kind grid_record_kind(uint64_t id)
{
    return (enum grid_record_kind)(id >> GRID_RECORD_KIND_SHIFT);
}

#define GRID_FIRST_SCANNED_ID grid_record_id(GRID_RECORD_SIGNER, 0)

static inline bool grid_record_is_registry(uint64_t id)
{
    return id >= GRID_FIRST_SCANNED_ID && grid_record_kind(id) < GRID_RECORD_COUNTERS;
}

static inline uint64_t grid_record_serial(uint64_t id)
{
    return id & ((1ULL << GRID_RECORD_KIND_SHIFT) - 1);
}

/* The level that a store has at least, once it holds this record. */
static inline unsigned grid_record_level(uint64_t id)
{
    return grid_record_kind(id) == GRID_RECORD_LEVEL ? (uint8_t)id : GRID_FIRST_LEVEL;
}

/* No record is empty, so an empty body stands for a delete. */
struct grid_record {
    uint64_t id;
    struct grid_bytes body;
};

static inline void grid_records_add(struct grid_buffer *records, struct grid_record record)
{
    grid_codec_append(records, "nb", &record);
}

static inline void grid_records_delete(struct grid_buffer *records, uint64_t id)
{
    grid_records_add(records, (struct grid_record){id, GRID_NO_BYTES});
}

/* A read sees the puts and deletes before it in the list, and no later one. */
#define GRID_RECORD_READ (1ULL << 63)

static inline void grid_records_read(struct grid_buffer *records, uint64_t id)
{
    grid_records_delete(records, id | GRID_RECORD_READ);
}

/* Adds a put whose body is a flat struct. Its size is not known until it is written, so it gets a
 * varint padded to four bytes. */
GRID_UNROLLED void grid_records_put(struct grid_buffer *records, uint64_t id, const char *layout,
                                    const void *fields)
{
    enum { SIZE_BYTES = 4 };
    uint8_t *start = grid_buffer_reserve(records, grid_codec_bound("n", &id) + SIZE_BYTES +
                                                      grid_codec_bound(layout, fields));
    if (!start)
        return;
    uint8_t *size_at = grid_codec_put(start, "n", &id);
    uint8_t *end = grid_codec_put(size_at + SIZE_BYTES, layout, fields);
    size_t size = (size_t)(end - size_at) - SIZE_BYTES;
    assert(size < 1 << 7 * SIZE_BYTES);
    for (int i = 0; i < SIZE_BYTES; i++)
        size_at[i] = (uint8_t)((size >> 7 * i & 0x7f) | (i < SIZE_BYTES - 1 ? 0x80 : 0));
    grid_buffer_commit(records, (size_t)(end - start));
}

static inline bool grid_records_next(struct grid_cursor *records, struct grid_record *record)
{
    return grid_codec_next(records, "nb", record);
}

/* A tail of a later level must not be skipped, since it might hold a revocation. */
static inline bool grid_record_tail_is_sound(struct grid_bytes tail)
{
    return grid_tail_is_sound(tail) && grid_tail_level(tail) <= GRID_LEVEL;
}

enum grid_status grid_record_fail(struct grid_record record);

/* Reads a body that is a flat struct, and fails with GRID_ERR_DAMAGED. */
GRID_UNROLLED enum grid_status grid_record_read(struct grid_record record, const char *layout,
                                                void *fields)
{
    return grid_codec_decode(record.body, layout, fields) ? GRID_OK : grid_record_fail(record);
}

/* Reduces a list of puts and deletes to the last put of each live id, and leaves out one kind. */
enum grid_status grid_records_compact(struct grid_buffer *records, enum grid_record_kind dropped);
