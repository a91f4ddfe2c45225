/* The credentials that have been issued, and which are revoked. */
#include "registry.h"

#include <stdlib.h>

#include "base/did_you_mean.h"

#define PRINCIPAL(NUMBER, BYTES) \
    BYTES(serial) BYTES(name) NUMBER(role) NUMBER(expires_at) NUMBER(generation) NUMBER(revoked)

struct stored_principal {
    GRID_MEMBERS(PRINCIPAL)
};

static uint64_t key_of(const struct grid_registry *registry, const struct grid_identity *identity)
{
    return grid_table_key(&registry->principals_by_serial,
                          grid_bytes_of(identity->serial, sizeof identity->serial));
}

struct grid_principal *grid_principal_find(const struct grid_registry *registry,
                                           const struct grid_identity *identity)
{
    struct grid_principal *principal = grid_table_get(
        &registry->principals_by_serial, key_of(registry, identity), struct grid_principal, entry);
    while (principal && memcmp(principal->identity.serial, identity->serial, GRID_SERIAL_SIZE) != 0)
        principal = grid_table_get_next(principal, struct grid_principal, entry);
    return principal;
}

enum grid_status grid_principal_replay(struct grid_registry *registry, struct grid_record record)
{
    struct stored_principal stored;
    GRID_TRY(grid_record_read(record, GRID_LAYOUT(PRINCIPAL), &stored));
    struct grid_identity identity = {.role = (enum grid_role)stored.role,
                                     .expires_at = stored.expires_at,
                                     .generation = stored.generation};
    if (!grid_bytes_to_array(stored.serial, identity.serial, sizeof identity.serial) ||
        !grid_bytes_to_text(stored.name, identity.name, sizeof identity.name) ||
        stored.role >= GRID_ROLE_TASK)
        return grid_record_fail(record);

    struct grid_principal *principal = grid_principal_find(registry, &identity);
    if (!principal) {
        if (!(principal = malloc(sizeof *principal)))
            return grid_fail_memory();
        grid_list_append(&registry->principals, &principal->link);
        grid_table_add(&registry->principals_by_serial, &principal->entry,
                       key_of(registry, &identity));
    }
    principal->record_id = record.id;
    principal->identity = identity;
    principal->revoked = stored.revoked;
    return GRID_OK;
}

static void write_principal(uint64_t record_id, const struct grid_identity *identity, bool revoked,
                            struct grid_buffer *records)
{
    struct stored_principal stored = {.serial = {identity->serial, sizeof identity->serial},
                                      .name = grid_bytes_text(identity->name),
                                      .role = identity->role,
                                      .expires_at = identity->expires_at,
                                      .generation = identity->generation,
                                      .revoked = revoked};
    grid_records_put(records, record_id, GRID_LAYOUT(PRINCIPAL), &stored);
}

enum grid_status grid_principal_check(const struct grid_registry *registry,
                                      const struct grid_identity *identity, uint64_t now)
{
    const struct grid_principal *principal = grid_principal_find(registry, identity);
    if (principal && principal->revoked)
        return grid_fail(GRID_ERR_DENIED,
                         "the credential '%s' is revoked: get a new one with grid access issue",
                         identity->name);
    /* A renewal also holds for the connections that are open. */
    return principal && now < principal->identity.expires_at
               ? GRID_OK
               : grid_identity_check_expiry(identity, now);
}

enum grid_status grid_principal_plan_add(const struct grid_registry *registry,
                                         const struct grid_identity *identity,
                                         struct grid_buffer *records)
{
    const struct grid_principal *known = grid_principal_find(registry, identity);
    if (known && known->revoked)
        return grid_principal_check(registry, identity, 0);
    if (!known || known->identity.expires_at != identity->expires_at ||
        known->identity.generation != identity->generation)
        write_principal(known ? known->record_id
                              : grid_record_id(GRID_RECORD_PRINCIPAL, registry->last_serial + 1),
                        identity, false, records);
    return grid_buffer_status(records);
}

enum grid_status grid_principal_plan_revoke(const struct grid_registry *registry,
                                            struct grid_bytes name, struct grid_buffer *records)
{
    struct grid_guess guess = {.wrong = name};
    bool found = false;
    grid_list_each (principal, &registry->principals, struct grid_principal, link) {
        if (grid_bytes_are(name, principal->identity.name)) {
            write_principal(principal->record_id, &principal->identity, true, records);
            found = true;
        } else {
            grid_guess_offer(&guess, principal->identity.name);
        }
    }
    if (!found)
        return grid_fail(GRID_ERR_NOT_FOUND, "no credential was issued to '%.*s': %s",
                         GRID_SHOW(name), grid_guess_text(&guess, "grid access list shows them"));
    return grid_buffer_status(records);
}

void grid_principals_carry_over(const struct grid_registry *current, struct grid_registry *restored,
                                struct grid_buffer *records)
{
    grid_list_each (principal, &current->principals, struct grid_principal, link) {
        const struct grid_principal *known = grid_principal_find(restored, &principal->identity);
        if (!known || principal->revoked ||
            principal->identity.expires_at != known->identity.expires_at)
            write_principal(known ? known->record_id
                                  : grid_record_id(GRID_RECORD_PRINCIPAL, ++restored->last_serial),
                            &principal->identity, principal->revoked || (known && known->revoked),
                            records);
    }
}
