/* Roles, and what each may ask for. */
#pragma once

#include "base/status.h"

/* The numbers are part of the store's format. */
enum grid_role {
    GRID_ROLE_VIEWER,
    GRID_ROLE_CLIENT,
    GRID_ROLE_ADMIN,
    GRID_ROLE_NODE,
    GRID_ROLE_COORDINATOR,
    GRID_ROLE_TASK, /* no credential names this one, or the next */
    GRID_ROLE_LOCAL /* the owner of a node that joined, at its Unix socket */
};

enum grid_right {
    GRID_RIGHT_LOOK = 1,
    GRID_RIGHT_USE = 2,
    GRID_RIGHT_PUSH = 4,
    GRID_RIGHT_ADMIN = 8,
    GRID_RIGHT_SERVE = 16,
    GRID_RIGHT_STOP = 32,
    GRID_RIGHT_PUT = 64, /* a new data set; replacing one takes GRID_RIGHT_PUSH */
    GRID_RIGHT_USE_OR_SERVE = GRID_RIGHT_USE | GRID_RIGHT_SERVE
};

const char *grid_role_name(enum grid_role role);
enum grid_status grid_role_parse(const char *name, enum grid_role *role);
bool grid_role_may(enum grid_role role, enum grid_right right);

/* Fails with GRID_ERR_DENIED, naming a role that would do. */
enum grid_status grid_role_check(enum grid_role role, enum grid_right right);
