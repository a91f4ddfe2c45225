/* Data sets and standbys: the two lists of the registry whose entries are known by a name. */
#include "registry.h"

#include <stdlib.h>

#include "base/did_you_mean.h"
#include "base/text.h"
#include "wire/cbor.h"

#define NAMED_ENTRY(NUMBER, BYTES) BYTES(name) BYTES(hash) NUMBER(size) NUMBER(added_at)

struct stored_entry {
    GRID_MEMBERS(NAMED_ENTRY)
};

static struct grid_list *list_of(const struct grid_registry *registry, enum grid_record_kind kind)
{
    assert(kind == GRID_RECORD_DATA || kind == GRID_RECORD_STANDBY);
    return (struct grid_list *)(kind == GRID_RECORD_DATA ? &registry->data : &registry->standbys);
}

struct grid_named_entry *grid_named_entry_find(const struct grid_list *list, struct grid_bytes name)
{
    grid_list_each (entry, list, struct grid_named_entry, link)
        if (grid_bytes_are(name, entry->name))
            return entry;
    return NULL;
}

struct grid_named_entry *grid_data_entry(const struct grid_registry *registry,
                                         struct grid_bytes name)
{
    const struct grid_table *table = &registry->data_by_name;
    for (struct grid_table_entry *entry = grid_table_find(table, grid_table_key(table, name));
         entry; entry = grid_table_find_next(entry)) {
        struct grid_named_entry *data = GRID_OWNER(entry, struct grid_named_entry, entry);
        if (grid_bytes_are(name, data->name))
            return data;
    }
    return NULL;
}

static struct grid_named_entry *add(struct grid_registry *registry, struct grid_list *list,
                                    struct grid_bytes name)
{
    struct grid_named_entry *entry = malloc(sizeof *entry + name.size + 1);
    if (!entry)
        return NULL;
    grid_bytes_to_text(name, entry->name, name.size + 1);
    struct grid_list *after = list;
    grid_list_each (other, list, struct grid_named_entry, link)
        after = strcmp(other->name, entry->name) < 0 ? &other->link : after;
    grid_list_prepend(after, &entry->link);
    if (list == &registry->data)
        grid_table_add(&registry->data_by_name, &entry->entry,
                       grid_table_key(&registry->data_by_name, name));
    return entry;
}

enum grid_status grid_named_entry_replay(struct grid_registry *registry, struct grid_record record)
{
    struct stored_entry stored;
    struct grid_list *list = list_of(registry, grid_record_kind(record.id));
    if (record.body.size == 0) {
        grid_list_each (gone, list, struct grid_named_entry, link) {
            if (gone->record_id == record.id) {
                grid_list_remove(&gone->link);
                if (list == &registry->data)
                    grid_table_remove(&registry->data_by_name, &gone->entry);
                free(gone);
            }
        }
        return GRID_OK;
    }
    GRID_TRY(grid_record_read(record, GRID_LAYOUT(NAMED_ENTRY), &stored));
    if (stored.hash.size != sizeof(struct grid_hash))
        return grid_record_fail(record);
    struct grid_named_entry *entry = grid_named_entry_find(list, stored.name);
    if (!entry && !(entry = add(registry, list, stored.name)))
        return grid_fail_memory();
    entry->record_id = record.id;
    entry->size = stored.size;
    entry->added_at = stored.added_at;
    memcpy(&entry->hash, stored.hash.data, sizeof entry->hash);
    return GRID_OK;
}

enum grid_status grid_named_entry_plan_put(const struct grid_registry *registry,
                                           enum grid_record_kind kind, struct grid_bytes name,
                                           const struct grid_named_entry *model,
                                           struct grid_buffer *records)
{
    const struct grid_named_entry *old = grid_named_entry_find(list_of(registry, kind), name);
    grid_records_put(records,
                     old ? old->record_id : grid_record_id(kind, registry->last_serial + 1),
                     GRID_LAYOUT(NAMED_ENTRY),
                     &(struct stored_entry){
                         name, {&model->hash, sizeof model->hash}, model->size, model->added_at});
    return grid_buffer_status(records);
}

enum grid_status grid_data_check_name(struct grid_bytes name)
{
    if (grid_text_is_name(name, GRID_NAME_MAX, ".-"))
        return GRID_OK;
    return grid_fail(GRID_ERR_INVALID,
                     "invalid name '%.*s' for a data set: use up to %d letters, digits and _.-",
                     GRID_SHOW(name), GRID_NAME_MAX);
}

enum grid_status grid_data_need(const struct grid_registry *registry, struct grid_bytes name,
                                const struct grid_named_entry **found)
{
    struct grid_guess guess = {.wrong = name};
    GRID_TRY(grid_data_check_name(name));
    if ((*found = grid_data_entry(registry, name)))
        return GRID_OK;
    grid_list_each (other, &registry->data, struct grid_named_entry, link)
        grid_guess_offer(&guess, other->name);
    return grid_fail(GRID_ERR_NOT_FOUND, "there is no data set '%.*s': %s", GRID_SHOW(name),
                     grid_guess_text(&guess, "make it with grid data put"));
}

bool grid_data_is_listed(const struct grid_registry *registry,
                         const struct grid_attachment *attachment)
{
    const struct grid_named_entry *data =
        grid_data_entry(registry, grid_bytes_text(attachment->name));
    return data && grid_hash_equal(&data->hash, &attachment->hash);
}

/* A module's file must not be read by calling it a data set. */
enum grid_status grid_data_find_hash(const struct grid_registry *registry, struct grid_bytes text,
                                     struct grid_bytes *name, struct grid_hash *hash)
{
    const struct grid_named_entry *entry;
    const char *at = text.size ? memchr(text.data, '@', text.size) : NULL;
    *name = grid_bytes_of(text.data, at ? (size_t)(at - (const char *)text.data) : text.size);
    if (at && !grid_hash_parse(grid_bytes_from(text, name->size + 1), hash))
        return grid_fail(GRID_ERR_INVALID, "invalid data set '%.*s': expected NAME or NAME@HASH",
                         GRID_SHOW(text));
    if (at && !grid_build_find(registry, hash))
        return grid_data_check_name(*name);
    GRID_TRY(grid_data_need(registry, *name, &entry));
    if (at && !grid_hash_equal(hash, &entry->hash))
        return grid_fail(GRID_ERR_NOT_FOUND, "there is no data set '%.*s'", GRID_SHOW(text));
    *hash = entry->hash;
    return GRID_OK;
}

static enum grid_status attach(const struct grid_registry *registry, struct grid_bytes text,
                               struct grid_attachments *pinned)
{
    struct grid_bytes name;
    struct grid_hash hash;
    struct grid_attachment earlier;
    size_t count = 0, size = strlen(pinned->text);
    GRID_TRY(grid_data_find_hash(registry, text, &name, &hash));
    for (const char *rest = pinned->text; grid_attachment_next(&rest, &earlier); count++)
        if (grid_bytes_are(name, earlier.name))
            return grid_fail(GRID_ERR_INVALID, "the data set '%s' is attached twice", earlier.name);
    if (count == GRID_ATTACHMENTS_MAX)
        return grid_fail(GRID_ERR_LIMIT, "a task may have %d data sets at most",
                         GRID_ATTACHMENTS_MAX);
    snprintf(pinned->text + size, sizeof pinned->text - size, "%s%.*s@%s", size ? "," : "",
             GRID_SHOW(name), grid_hash_text(&hash).text);
    return GRID_OK;
}

enum grid_status grid_data_pin(const struct grid_registry *registry, struct grid_bytes names,
                               struct grid_attachments *pinned)
{
    pinned->text[0] = '\0';
    while (names.size > 0) {
        const char *comma = memchr(names.data, ',', names.size);
        size_t size = comma ? (size_t)(comma - (const char *)names.data) : names.size;
        GRID_TRY(attach(registry, grid_text_trim(grid_bytes_of(names.data, size)), pinned));
        names = grid_bytes_from(names, size + (comma != NULL));
    }
    return GRID_OK;
}

void grid_report_data(const struct grid_registry *registry,
                      bool (*is_missing)(const void *context, const struct grid_hash *hash),
                      const void *context, struct grid_buffer *out)
{
    grid_cbor_begin_array(out);
    grid_list_each (entry, &registry->data, struct grid_named_entry, link) {
        grid_cbor_begin_object(out);
        grid_cbor_field_text(out, "name", entry->name);
        grid_cbor_field_u64(out, "size", entry->size);
        grid_cbor_field_text(out, "hash", grid_hash_text(&entry->hash).text);
        grid_cbor_field_text(out, "put", grid_time_text(entry->added_at).text);
        grid_cbor_field_bool(out, "missing", is_missing(context, &entry->hash));
        grid_cbor_end(out);
    }
    grid_cbor_end(out);
}

static void name_blob(const struct grid_registry *registry, const struct grid_hash *hash,
                      struct grid_buffer *text)
{
    size_t start = text->end;
    const struct grid_build *build = grid_build_find(registry, hash);
    if (build)
        grid_buffer_printf(text, ", the module %s %s", build->manifest.name,
                           build->manifest.version);
    grid_list_each (data, &registry->data, struct grid_named_entry, link)
        if (grid_hash_equal(&data->hash, hash))
            grid_buffer_printf(text, ", the data set %s", data->name);
    if (text->end == start)
        grid_buffer_printf(text, ", a job's data set %s", grid_hash_text(hash).text);
}

enum grid_status grid_fail_naming_blobs(const struct grid_registry *registry,
                                        enum grid_status status, const char *what,
                                        struct grid_bytes hashes)
{
    struct grid_buffer text = {0};
    for (size_t at = 0; at < hashes.size && text.end < GRID_MESSAGE_SIZE; at += GRID_HASH_SIZE)
        name_blob(registry, grid_bytes_from(hashes, at).data, &text);
    grid_fail(status, "%s:%s", what, text.end > 0 ? grid_buffer_text(&text) + 1 : "");
    grid_buffer_fini(&text);
    return status;
}
