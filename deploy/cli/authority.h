/* The cluster's CA. Its key lies in the operator's GRID_HOME, and only this program reads it. */
#pragma once

#include "wire/credential.h"

/* Makes the CA, unless it exists. */
enum grid_status cli_authority_make(void);

/* Fills in all of a credential but its addresses. Even on failure it is for grid_credential_fini.
 */
enum grid_status cli_authority_issue(const char *name, enum grid_role role, uint64_t lifetime_s,
                                     struct grid_credential *credential);
