/* libc's generators start from one seed in every process, so workers would repeat each other. */
#pragma once

#include "base/status.h"

/* Gives rand, random and the drand48 family a random state. Seeding them still works as usual. */
enum grid_status grid_seed_generators(void);
