/* A module in this process: its manifest, the libraries that it carries, and what it exports. */
#pragma once

#include "module/manifest.h"

struct grid_image {
    struct grid_manifest manifest;

    void (**entries)(void); /* one a task of the manifest */
    grid_init_hook *init;
    grid_teardown_hook *teardown;
    void (*set_thread_count)(int count);        /* OpenMP's, if the module uses it */
    void *cout, *(*flush_stream)(void *stream); /* libstdc++'s, likewise */
};

/* Reads the manifest of the module at `fd`, and opens what it carries from GRID_LIBRARY_FD on. It
 * runs none of the module, and must come before confinement, which forbids new memory files. */
enum grid_status grid_image_open(struct grid_image *image, int fd);

/* Loads the same file, which runs its constructors, and finds what it exports. */
enum grid_status grid_image_load(struct grid_image *image, const char *path);

/* Writes out what it has printed through C's streams and C++'s. */
void grid_image_flush(const struct grid_image *image);
