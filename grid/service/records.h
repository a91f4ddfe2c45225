/* What a service asks of the store: a list of puts and deletes of opaque records. */
#pragma once

#include "wire/codec.h"

/* A record's id holds its kind above a serial number, so a scan in order of id meets the kinds in
 * this order. The numbers are part of the store's format. */
enum grid_record_kind { GRID_RECORD_SIGNER = 1, GRID_RECORD_HOLDER = 2, GRID_RECORD_BUILD = 3 };

enum { GRID_RECORD_KIND_SHIFT = 56 };

static inline uint64_t grid_record_id(enum grid_record_kind kind, uint64_t serial)
{
    return (uint64_t)kind << GRID_RECORD_KIND_SHIFT | serial;
}

static inline enum grid_record_kind grid_record_kind(uint64_t id)
{
    return (enum grid_record_kind)(id >> GRID_RECORD_KIND_SHIFT);
}

static inline uint64_t grid_record_serial(uint64_t id)
{
    return id & ((1ULL << GRID_RECORD_KIND_SHIFT) - 1);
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

/* Adds a put whose body is a flat struct. */
void grid_records_put(struct grid_buffer *records, uint64_t id, const char *layout,
                      const void *fields);

static inline bool grid_records_next(struct grid_cursor *records, struct grid_record *record)
{
    if (records->left == 0)
        return false;
    grid_codec_get(records, "nb", record);
    return !records->failed;
}

/* Reads a body that is a flat struct, and fails with GRID_ERR_DAMAGED. */
enum grid_status grid_record_read(struct grid_record record, const char *layout, void *fields);
enum grid_status grid_record_fail(struct grid_record record);
