/* The trust list. */
#include "registry.h"

#include <stdlib.h>

#define SIGNER(NUMBER, BYTES) \
    NUMBER(key_id) BYTES(key) BYTES(prefix) NUMBER(added_at) NUMBER(revoked)

struct stored_signer {
    GRID_MEMBERS(SIGNER)
};

static struct grid_signer *find(const struct grid_registry *registry, uint64_t key_id)
{
    grid_list_each (signer, &registry->signers, struct grid_signer, link)
        if (signer->key.id == key_id)
            return signer;
    return NULL;
}

enum grid_status grid_signer_replay(struct grid_registry *registry, struct grid_record record)
{
    struct stored_signer stored;
    GRID_TRY(grid_record_read(record, GRID_LAYOUT(SIGNER), &stored));
    struct grid_signer replayed = {.record_id = record.id,
                                   .key.id = stored.key_id,
                                   .added_at = stored.added_at,
                                   .revoked = stored.revoked};
    if (!grid_bytes_to_array(stored.key, replayed.key.bytes, sizeof replayed.key.bytes) ||
        !grid_bytes_to_text(stored.prefix, replayed.prefix, sizeof replayed.prefix))
        return grid_record_fail(record);

    struct grid_signer *signer = find(registry, stored.key_id);
    if (!signer) {
        if (!(signer = malloc(sizeof *signer)))
            return grid_fail_memory();
        grid_list_append(&registry->signers, &signer->link);
    }
    replayed.link = signer->link;
    *signer = replayed;
    return GRID_OK;
}

static enum grid_status write_signer(const struct grid_signer *signer, struct grid_buffer *records)
{
    struct stored_signer stored = {.key_id = signer->key.id,
                                   .key = {signer->key.bytes, sizeof signer->key.bytes},
                                   .prefix = grid_bytes_text(signer->prefix),
                                   .added_at = signer->added_at,
                                   .revoked = signer->revoked};
    grid_records_put(records, signer->record_id, GRID_LAYOUT(SIGNER), &stored);
    return grid_buffer_status(records);
}

static bool is_pinned(const struct grid_registry *registry, const struct grid_public_key *key)
{
    for (size_t i = 0; i < registry->pin_count; i++)
        if (memcmp(&registry->pins[i], key, sizeof *key) == 0)
            return true;
    return false;
}

enum grid_status grid_signer_check(const struct grid_registry *registry, uint64_t key_id,
                                   const char *module, const struct grid_public_key **key)
{
    const struct grid_signer *signer = find(registry, key_id);
    if (!signer)
        return grid_fail(GRID_ERR_UNTRUSTED,
                         "key %s is not trusted: an admin can add it with grid trust add KEY.pub",
                         grid_key_id_text(key_id).text);
    if (signer->revoked)
        return grid_fail(GRID_ERR_UNTRUSTED, "key %s is revoked: sign with a trusted key and push",
                         grid_key_id_text(key_id).text);
    if (registry->pin_count > 0 && !is_pinned(registry, &signer->key))
        return grid_fail(
            GRID_ERR_UNTRUSTED,
            "key %s is not trusted by this node, which is pinned to others by --signer",
            grid_key_id_text(key_id).text);
    if (module && strncmp(module, signer->prefix, strlen(signer->prefix)) != 0)
        return grid_fail(GRID_ERR_UNTRUSTED,
                         "key %s is trusted only for names with the prefix '%s', and not for '%s'",
                         grid_key_id_text(key_id).text, signer->prefix, module);
    if (key)
        *key = &signer->key;
    return GRID_OK;
}

enum grid_status grid_signer_plan_add(const struct grid_registry *registry,
                                      const struct grid_public_key *key, struct grid_bytes prefix,
                                      uint64_t now, struct grid_buffer *records)
{
    if (prefix.size > 0)
        GRID_TRY(grid_within(grid_module_check_name(prefix), "a prefix is the start of a name"));
    const struct grid_signer *known = find(registry, key->id);
    if (known && (known->revoked || memcmp(&known->key, key, sizeof *key) != 0))
        return grid_fail(GRID_ERR_CONFLICT, "key %s %s: make another with grid key new",
                         grid_key_id_text(key->id).text,
                         known->revoked ? "was revoked for good" : "has the id of a different key");

    struct grid_signer signer = {.record_id =
                                     grid_record_id(GRID_RECORD_SIGNER, registry->last_serial + 1),
                                 .key = *key,
                                 .added_at = now};
    if (known)
        signer = *known;
    grid_bytes_to_text(prefix, signer.prefix, sizeof signer.prefix);
    return write_signer(&signer, records);
}

enum grid_status grid_signer_plan_revoke(const struct grid_registry *registry, uint64_t key_id,
                                         struct grid_buffer *records)
{
    const struct grid_signer *known = find(registry, key_id);
    if (!known)
        return grid_fail(GRID_ERR_NOT_FOUND, "there is no key %s: grid trust list shows them",
                         grid_key_id_text(key_id).text);
    struct grid_signer signer = *known;
    signer.revoked = true;
    return write_signer(&signer, records);
}

void grid_signers_carry_over(const struct grid_registry *current, struct grid_registry *restored,
                             struct grid_buffer *records)
{
    grid_list_each (signer, &current->signers, struct grid_signer, link) {
        const struct grid_signer *known = find(restored, signer->key.id);
        struct grid_signer carried = *signer;
        carried.record_id =
            known ? known->record_id : grid_record_id(GRID_RECORD_SIGNER, ++restored->last_serial);
        if (signer->revoked)
            write_signer(&carried, records);
    }
}
