#include "registry.h"

#include <stdlib.h>

enum grid_status grid_registry_new(const struct grid_public_key *pins, size_t pin_count,
                                   struct grid_registry **registry)
{
    struct grid_registry *made = *registry = malloc(sizeof *made);
    if (!made)
        return grid_fail_memory();
    *made = (struct grid_registry){.level = GRID_FIRST_LEVEL, .pins = pins, .pin_count = pin_count};
    grid_list_init(&made->signers);
    grid_list_init(&made->principals);
    grid_list_init(&made->modules);
    grid_list_init(&made->data);
    grid_list_init(&made->standbys);
    if (grid_table_init(&made->principals_by_serial) == GRID_OK &&
        grid_table_init(&made->modules_by_name) == GRID_OK &&
        grid_table_init(&made->data_by_name) == GRID_OK &&
        grid_table_init(&made->builds_by_hash) == GRID_OK)
        return GRID_OK;
    grid_registry_free(made);
    *registry = NULL;
    return GRID_ERR_NO_MEMORY;
}

void grid_registry_free(struct grid_registry *registry)
{
    if (!registry)
        return;
    grid_list_each (signer, &registry->signers, struct grid_signer, link)
        free(signer);
    grid_list_each (principal, &registry->principals, struct grid_principal, link)
        free(principal);
    grid_list_each (data, &registry->data, struct grid_named_entry, link)
        free(data);
    grid_list_each (standby, &registry->standbys, struct grid_named_entry, link)
        free(standby);
    grid_list_each (module, &registry->modules, struct grid_module, link) {
        grid_list_each (build, &module->builds, struct grid_build, link) {
            grid_manifest_fini(&build->manifest);
            free(build);
        }
        free(module);
    }
    grid_buffer_fini(&registry->audit.latest);
    grid_buffer_fini(&registry->audit.page_ids);
    grid_table_fini(&registry->principals_by_serial);
    grid_table_fini(&registry->modules_by_name);
    grid_table_fini(&registry->builds_by_hash);
    grid_table_fini(&registry->data_by_name);
    free(registry);
}

enum grid_status grid_registry_compact_log(const struct grid_registry *registry,
                                           struct grid_buffer *log)
{
    GRID_TRY(grid_records_compact(log, GRID_RECORD_AUDIT));
    grid_buffer_append(log, grid_buffer_bytes(&registry->audit.latest));
    return GRID_OK;
}

enum grid_status grid_registry_plan_level(unsigned level, struct grid_buffer *records)
{
    grid_records_put(records, grid_record_id(GRID_RECORD_LEVEL, level), "n", &(uint64_t){level});
    return grid_buffer_status(records);
}

static enum grid_status replay_level(struct grid_registry *registry, struct grid_record record)
{
    uint64_t level;
    GRID_TRY(grid_record_read(record, "n", &level));
    if (level != grid_record_serial(record.id) || level > GRID_LEVEL)
        return grid_record_fail(record);
    registry->level = GRID_MAX(registry->level, (unsigned)level);
    return GRID_OK;
}

enum grid_status grid_registry_replay(struct grid_registry *registry, struct grid_record record)
{
    registry->last_serial = GRID_MAX(registry->last_serial, grid_record_serial(record.id));
    switch (grid_record_kind(record.id)) {
    case GRID_RECORD_SIGNER:
        return grid_signer_replay(registry, record);
    case GRID_RECORD_PRINCIPAL:
        return grid_principal_replay(registry, record);
    case GRID_RECORD_BUILD:
        return grid_build_replay(registry, record);
    case GRID_RECORD_AUDIT:
        return grid_audit_replay(&registry->audit, record);
    case GRID_RECORD_LEVEL:
        return replay_level(registry, record);
    case GRID_RECORD_DATA:
    case GRID_RECORD_STANDBY:
        return grid_named_entry_replay(registry, record);
    default:
        return grid_record_fail(record);
    }
}

enum grid_status grid_registry_replay_all(struct grid_registry *registry, struct grid_bytes records)
{
    struct grid_cursor cursor = grid_cursor_over(records);
    for (struct grid_record record; grid_records_next(&cursor, &record);)
        GRID_TRY(grid_registry_replay(registry, record));
    return GRID_OK;
}
