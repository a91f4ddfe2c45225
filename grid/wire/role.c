#include "role.h"

static const struct {
    const char *name;
    unsigned rights;
} roles[] = {
    [GRID_ROLE_VIEWER] = {"viewer", GRID_RIGHT_LOOK},
    [GRID_ROLE_CLIENT] = {"client",
                          GRID_RIGHT_LOOK | GRID_RIGHT_USE | GRID_RIGHT_PUT | GRID_RIGHT_PUSH},
    [GRID_ROLE_ADMIN] = {"admin", GRID_RIGHT_LOOK | GRID_RIGHT_USE | GRID_RIGHT_PUT |
                                      GRID_RIGHT_PUSH | GRID_RIGHT_ADMIN | GRID_RIGHT_STOP},
    [GRID_ROLE_NODE] = {"node", GRID_RIGHT_LOOK | GRID_RIGHT_SERVE},
    [GRID_ROLE_COORDINATOR] = {"coordinator", GRID_RIGHT_LOOK | GRID_RIGHT_SERVE | GRID_RIGHT_PUT |
                                                  GRID_RIGHT_PUSH | GRID_RIGHT_STOP},
    [GRID_ROLE_TASK] = {"task", GRID_RIGHT_LOOK | GRID_RIGHT_USE | GRID_RIGHT_PUT},
    [GRID_ROLE_LOCAL] = {"local", GRID_RIGHT_LOOK | GRID_RIGHT_USE | GRID_RIGHT_STOP},
};

const char *grid_role_name(enum grid_role role)
{
    return roles[role].name;
}

enum grid_status grid_role_parse(const char *name, enum grid_role *role)
{
    for (*role = GRID_ROLE_VIEWER; *role < GRID_ROLE_TASK; ++*role)
        if (strcmp(name, roles[*role].name) == 0)
            return GRID_OK;
    return grid_fail(GRID_ERR_INVALID,
                     "unknown role '%s': expected viewer, client, admin, node or coordinator",
                     name);
}

bool grid_role_may(enum grid_role role, enum grid_right right)
{
    return roles[role].rights & right;
}

enum grid_status grid_role_check(enum grid_role role, enum grid_right right)
{
    if (grid_role_may(role, right))
        return GRID_OK;
    enum grid_role enough = GRID_ROLE_VIEWER;
    while (!grid_role_may(enough, right))
        enough++;
    return grid_fail(GRID_ERR_DENIED,
                     "the role '%s' may not do this: it takes a credential with the role '%s'",
                     roles[role].name, roles[enough].name);
}
