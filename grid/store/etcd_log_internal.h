/* What the two halves of the log in etcd share. */
#pragma once

#include "etcd_log.h"

#define GRID_LOG_START "log/"
#define GRID_LOG_END "log0"
#define GRID_COPY_KEY "copy"

enum { GRID_ENTRY_PIECE_SIZE = 256 << 10 };

/* etcd_log.c */

struct grid_etcd_key grid_etcd_log_key(uint64_t volume, uint64_t number);

/* Frees the records. */
enum grid_status grid_etcd_log_append(struct grid_etcd_log *etcd_log, struct grid_buffer *records);

/* Also looks for entries that the head does not cover, unless it knows of some. */
enum grid_status grid_etcd_log_write_head(struct grid_etcd_log *etcd_log);

/* etcd_log_compaction.c */

/* What an entry of this size takes of etcd's quota, at most. */
uint64_t grid_entry_cost(uint64_t size);

/* Two steps that look for dead entries, and what to call once they have been done. */
void grid_compaction_plan_search(const struct grid_etcd_log *etcd_log,
                                 struct grid_etcd_step steps[2]);
void grid_compaction_note_search(struct grid_etcd_log *etcd_log, size_t first_step);

/* At a takeover, with the value of GRID_COPY_KEY. */
void grid_compaction_resume(struct grid_etcd_log *etcd_log, struct grid_bytes value);

/* Before and after a commit that writes so many bytes. */
enum grid_status grid_compaction_make_room(struct grid_etcd_log *etcd_log,
                                           struct grid_database *mirror, uint64_t size);
enum grid_status grid_compaction_step(struct grid_etcd_log *etcd_log, struct grid_database *mirror,
                                      uint64_t size);
