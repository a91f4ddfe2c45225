/* Disk space that is held back in a file, and given up bit by bit so that takes, acks and results
 * can still be committed when the disk is full. Every call blocks. */
#pragma once

#include "base/status.h"

struct grid_reserve {
    int fd;
    uint64_t size, full_size;
};

enum grid_status grid_reserve_open(struct grid_reserve *reserve, const char *folder);

/* Gives up what it takes for the disk to have `size` bytes free, or all that it has. Returns what
 * is free then. */
uint64_t grid_reserve_yield(struct grid_reserve *reserve, uint64_t size);

/* Grows back as far as it can. Returns how many bytes of new data the disk then has room for. */
uint64_t grid_reserve_restock(struct grid_reserve *reserve);
