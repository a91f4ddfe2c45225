/* Modules and their builds: replaying them, and finding one by name, version or hash. */
#include "registry.h"

#include <stdlib.h>

#include "base/did_you_mean.h"
#include "wire/packet.h"

#define BUILD(NUMBER, BYTES) \
    BYTES(hash)              \
    BYTES(architecture)      \
    NUMBER(size)             \
    NUMBER(pushed_at)        \
    NUMBER(flags) NUMBER(activation) NUMBER(percent) NUMBER(until) BYTES(signatures) BYTES(notes)

struct stored_build {
    GRID_MEMBERS(BUILD)
};

void grid_build_write(const struct grid_build *build, struct grid_buffer *records)
{
    assert(build->signature_count > 0 && build->signature_count <= GRID_SIGNATURES_MAX);
    struct stored_build stored = {
        .hash = {&build->hash, sizeof build->hash},
        .architecture = grid_bytes_text(build->architecture),
        .size = build->size,
        .pushed_at = build->pushed_at,
        .flags = build->flags,
        .activation = build->activation,
        .percent = build->terms.percent,
        .until = build->terms.until,
        .signatures = {build->signatures, build->signature_count * sizeof *build->signatures},
        .notes = grid_buffer_bytes(&build->manifest.notes)};
    grid_records_put(records, build->record_id, GRID_LAYOUT(BUILD), &stored);
}

struct grid_module *grid_module_find(const struct grid_registry *registry, struct grid_bytes name)
{
    const struct grid_table *table = &registry->modules_by_name;
    struct grid_module *module =
        grid_table_get(table, grid_table_key(table, name), struct grid_module, entry);
    while (module && !grid_bytes_are(name, module->name))
        module = grid_table_get_next(module, struct grid_module, entry);
    return module;
}

static uint64_t key_of(const struct grid_registry *registry, const struct grid_hash *hash)
{
    return grid_table_key(&registry->builds_by_hash, grid_bytes_of(hash, sizeof *hash));
}

struct grid_build *grid_build_find(const struct grid_registry *registry,
                                   const struct grid_hash *hash)
{
    struct grid_build *build =
        grid_table_get(&registry->builds_by_hash, key_of(registry, hash), struct grid_build, entry);
    while (build && !grid_hash_equal(&build->hash, hash))
        build = grid_table_get_next(build, struct grid_build, entry);
    return build;
}

static struct grid_module *add_module(struct grid_registry *registry, const char *name)
{
    struct grid_module *module = grid_module_find(registry, grid_bytes_text(name));
    if (module || !(module = malloc(sizeof *module)))
        return module;
    grid_bytes_to_text(grid_bytes_text(name), module->name, sizeof module->name);
    grid_list_init(&module->builds);
    struct grid_list *after = &registry->modules;
    grid_list_each (other, &registry->modules, struct grid_module, link)
        if (strcmp(other->name, name) < 0)
            after = &other->link;
    grid_list_prepend(after, &module->link);
    grid_table_add(&registry->modules_by_name, &module->entry,
                   grid_table_key(&registry->modules_by_name, grid_bytes_text(name)));
    return module;
}

static enum grid_status add_build(struct grid_registry *registry, const struct grid_hash *hash,
                                  struct grid_bytes notes, struct grid_build **added)
{
    struct grid_manifest manifest;
    GRID_TRY(grid_manifest_parse(notes, &manifest));
    struct grid_module *module = add_module(registry, manifest.name);
    struct grid_build *build = *added = module ? calloc(1, sizeof *build) : NULL;
    if (!build) {
        grid_manifest_fini(&manifest);
        return grid_fail_memory();
    }
    build->hash = *hash;
    build->manifest = manifest;

    struct grid_list *after = &module->builds;
    grid_list_each (other, &module->builds, struct grid_build, link) {
        if (grid_version_compare(other->manifest.version, manifest.version) < 0)
            break;
        after = &other->link;
    }
    grid_list_prepend(after, &build->link);
    grid_table_add(&registry->builds_by_hash, &build->entry, key_of(registry, hash));
    return GRID_OK;
}

enum grid_status grid_build_replay(struct grid_registry *registry, struct grid_record record)
{
    struct stored_build stored;
    struct grid_hash hash;
    GRID_TRY(grid_record_read(record, GRID_LAYOUT(BUILD), &stored));
    size_t signature_count = stored.signatures.size / sizeof(struct grid_signature);
    if (!grid_bytes_to_array(stored.hash, &hash, sizeof hash) || signature_count == 0 ||
        signature_count > GRID_SIGNATURES_MAX)
        return grid_record_fail(record);

    struct grid_build *build = grid_build_find(registry, &hash);
    if (!build)
        GRID_TRY(add_build(registry, &hash, stored.notes, &build));
    build->record_id = record.id;
    build->size = stored.size;
    build->pushed_at = stored.pushed_at;
    build->flags = stored.flags;
    build->activation = stored.activation;
    build->terms = (struct grid_canary_terms){stored.percent, stored.until};
    build->signature_count = signature_count;
    memcpy(build->signatures, stored.signatures.data, signature_count * sizeof *build->signatures);
    grid_bytes_to_text(stored.architecture, build->architecture, sizeof build->architecture);
    return GRID_OK;
}

struct grid_build *grid_module_active(const struct grid_module *module)
{
    grid_list_each (build, &module->builds, struct grid_build, link)
        if (build->flags & GRID_BUILD_ACTIVE)
            return build;
    return NULL;
}

struct grid_build *grid_module_canary(const struct grid_registry *registry,
                                      const struct grid_module *module)
{
    grid_list_each (build, &module->builds, struct grid_build, link)
        if ((build->flags & GRID_BUILD_CANARY) && grid_module_active(module) &&
            grid_build_check_trust(registry, build) == GRID_OK)
            return build;
    return NULL;
}

bool grid_module_present(const struct grid_module *module)
{
    grid_list_each (build, &module->builds, struct grid_build, link)
        if (!(build->flags & GRID_BUILD_REMOVED))
            return true;
    return false;
}

enum grid_status grid_module_need(const struct grid_registry *registry, struct grid_bytes name,
                                  const struct grid_module **module)
{
    *module = grid_module_find(registry, name);
    if (*module && grid_module_present(*module))
        return GRID_OK;
    GRID_TRY(grid_within(grid_module_check_name(name), "there is no such module"));
    struct grid_guess guess = {.wrong = name};
    grid_list_each (other, &registry->modules, struct grid_module, link)
        if (grid_module_present(other))
            grid_guess_offer(&guess, other->name);
    return grid_fail(GRID_ERR_NOT_FOUND, "there is no module '%.*s': %s", GRID_SHOW(name),
                     grid_guess_text(&guess, "push it, or see grid module list"));
}

enum grid_status grid_build_need(const struct grid_registry *registry, struct grid_bytes name,
                                 struct grid_bytes version, const struct grid_build **build)
{
    const struct grid_module *module;
    GRID_TRY(grid_module_need(registry, name, &module));
    if (version.size == 0) {
        *build = grid_module_active(module);
        return *build ? GRID_OK
                      : grid_fail(
                            GRID_ERR_NOT_FOUND,
                            "module %s has no active version: choose one with grid module activate",
                            module->name);
    }
    struct grid_hash hash;
    bool by_hash = grid_hash_parse(version, &hash);
    grid_list_each (candidate, &module->builds, struct grid_build, link) {
        *build = candidate;
        if (!(candidate->flags & GRID_BUILD_REMOVED) &&
            (by_hash ? grid_hash_equal(&hash, &candidate->hash)
                     : grid_bytes_are(version, candidate->manifest.version)))
            return GRID_OK;
    }
    return grid_fail(GRID_ERR_NOT_FOUND, "module %s has no version '%.*s': see grid module show %s",
                     module->name, GRID_SHOW(version), module->name);
}

enum grid_status grid_build_check_trust(const struct grid_registry *registry,
                                        const struct grid_build *build)
{
    for (size_t i = 0; i < build->signature_count; i++)
        if (grid_signer_check(registry, build->signatures[i].key_id, build->manifest.name, NULL) ==
            GRID_OK)
            return GRID_OK;
    grid_note_context("module %s %s may not run", build->manifest.name, build->manifest.version);
    return GRID_ERR_UNTRUSTED;
}

enum grid_status grid_task_name_parse(struct grid_bytes text, struct grid_task_name *name)
{
    const char *start = text.data;
    const char *dot = text.size ? memrchr(start, '.', text.size) : NULL;
    if (!dot || dot == start || text.size > GRID_TASK_NAME_MAX)
        return grid_fail(GRID_ERR_INVALID,
                         "invalid task '%.*s': expected MODULE.TASK or MODULE@VERSION.TASK",
                         GRID_SHOW(text));
    const char *at = memchr(start, '@', (size_t)(dot - start));
    name->module = grid_bytes_of(start, (size_t)((at ? at : dot) - start));
    name->version = at ? grid_bytes_of(at + 1, (size_t)(dot - at - 1)) : GRID_NO_BYTES;
    name->task = grid_bytes_from(text, (size_t)(dot - start) + 1);
    name->is_by_chance = at && grid_bytes_skip(&name->version, "~");
    if (at && name->version.size == 0)
        return grid_fail(GRID_ERR_INVALID, "invalid task '%.*s': expected a version after the @",
                         GRID_SHOW(text));
    return GRID_OK;
}
