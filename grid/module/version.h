/* Semantic versions: MAJOR.MINOR.PATCH, then an optional -PRERELEASE and +BUILD. */
#pragma once

#include <stdbool.h>

enum { GRID_VERSION_MAX = 63 };

bool grid_version_valid(const char *version);

/* Orders two valid versions by precedence, in which the build part has no say. */
int grid_version_compare(const char *a, const char *b);
