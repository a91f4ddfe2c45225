/* The audit log. An entry commits with the change that it describes, and is never deleted. Only the
 * latest page of entries is in memory, and the rest are read from the store. */
#pragma once

#include "service/common/records.h"

struct grid_registry;

enum { GRID_AUDIT_PAGE = 1000 };

/* Only the coordinator has replayed every entry. Other nodes are sent the latest. */
struct grid_audit {
    uint64_t count;              /* that have been replayed */
    struct grid_buffer latest;   /* a list of records */
    struct grid_buffer page_ids; /* of the first record of each page */
};

struct grid_audit_entry {
    const char *who, *action;
    char detail[400];
};

enum grid_status grid_audit_replay(struct grid_audit *audit, struct grid_record record);

enum grid_status grid_audit_plan(const struct grid_registry *registry,
                                 const struct grid_audit_entry *audit_entry, uint64_t now,
                                 struct grid_buffer *records);

/* Whether the latest `most` entries are all in memory. */
static inline bool grid_audit_holds(const struct grid_audit *audit, uint64_t most)
{
    return most <= GRID_AUDIT_PAGE || audit->count < GRID_AUDIT_PAGE;
}

/* The records of the latest `most` that are in memory, oldest first. */
struct grid_bytes grid_audit_latest(const struct grid_audit *audit, uint64_t most);

uint64_t grid_audit_page_id(const struct grid_audit *audit, uint64_t page);

/* Adds a row in CBOR for each of at most `most` records, from the one at the index `first`. */
void grid_audit_report(struct grid_bytes records, uint64_t first, uint64_t most,
                       struct grid_buffer *out);
