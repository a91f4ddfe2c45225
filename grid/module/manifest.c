#include "manifest.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/did_you_mean.h"
#include "base/text.h"
#include "wire/scalar.h"
#include "wire/tail.h"

#define STORED_LAYOUT "nb"

struct stored_note {
    uint64_t type;
    struct grid_bytes body;
};

struct note {
    uint64_t type;
    uint64_t number;
    const char *signature;
    const char *text;
};

void grid_manifest_add_note(struct grid_buffer *notes, uint64_t type, struct grid_bytes body)
{
    grid_codec_append(notes, STORED_LAYOUT, &(struct stored_note){type, body});
}

static const char *terminated(struct grid_bytes bytes)
{
    return bytes.size > 0 && memchr(bytes.data, 0, bytes.size) ? bytes.data : NULL;
}

static enum grid_status next_note(struct grid_cursor *cursor, struct note *note)
{
    struct stored_note stored;
    grid_codec_get(cursor, STORED_LAYOUT, &stored);
    struct grid_cursor body = grid_cursor_over(stored.body);
    note->type = stored.type;
    note->number = grid_cursor_fixed(&body, 8);
    note->signature = terminated(grid_cursor_take(&body, GRID_NOTE_SIGNATURE_SIZE));
    note->text = terminated(grid_cursor_take(&body, body.left));
    if (cursor->failed || !note->signature || !note->text)
        return grid_fail(GRID_ERR_MODULE, "its manifest is malformed: rebuild it with this SDK");
    return GRID_OK;
}

enum grid_status grid_module_check_name(struct grid_bytes name)
{
    if (grid_text_is_name(name, GRID_NAME_MAX, "-"))
        return GRID_OK;
    return grid_fail(GRID_ERR_INVALID,
                     "invalid module name '%.*s': use up to %d letters, digits, '_' and '-'",
                     GRID_SHOW(name), GRID_NAME_MAX);
}

static enum grid_status read_label(struct grid_manifest *manifest, const struct note *note)
{
    if (note->type != GRID_NOTE_MODULE)
        return GRID_OK;
    if (note->number != GRID_ABI_VERSION)
        return grid_fail(GRID_ERR_MODULE,
                         "it was built with an SDK of module ABI %" PRIu64 ", and this release "
                         "runs ABI %d: rebuild it with this SDK, or upgrade the node",
                         note->number, GRID_ABI_VERSION);
    if (manifest->version)
        return grid_fail(GRID_ERR_MODULE, "it has GRID_MODULE twice: keep one");

    struct grid_bytes name = {note->text, strcspn(note->text, "@")};
    GRID_TRY(grid_module_check_name(name));
    grid_bytes_to_text(name, manifest->name, sizeof manifest->name);
    manifest->version = note->text + name.size + (note->text[name.size] == '@');
    if (!grid_version_valid(manifest->version))
        return grid_fail(GRID_ERR_MODULE,
                         "invalid version '%s' in GRID_MODULE: expected one such as 1.0.0",
                         manifest->version);
    return GRID_OK;
}

static enum grid_status read_task(struct grid_manifest *manifest, const struct note *note)
{
    if (note->type != GRID_NOTE_TASK)
        return GRID_OK;
    if (!grid_text_is_name(grid_bytes_text(note->text), GRID_NAME_MAX, ""))
        return grid_fail(GRID_ERR_MODULE,
                         "invalid task name '%s': use up to %d letters, digits and '_'", note->text,
                         GRID_NAME_MAX);
    if (note->signature[0] && !grid_signature_valid(note->signature))
        return grid_fail(GRID_ERR_MODULE, "task %s has types that this release does not know",
                         note->text);
    if (strchr(note->signature, GRID_NDARRAY))
        manifest->level = GRID_MAX(manifest->level, 2);
    if (grid_manifest_find(manifest, grid_bytes_text(note->text)))
        return grid_fail(GRID_ERR_MODULE, "task %s is declared twice", note->text);
    if (manifest->task_count == GRID_TASK_COUNT_MAX)
        return grid_fail(GRID_ERR_LIMIT, "it has over %d tasks", GRID_TASK_COUNT_MAX);

    struct grid_manifest_task *tasks =
        reallocarray(manifest->tasks, manifest->task_count + 1, sizeof *tasks);
    if (!tasks)
        return grid_fail_memory();
    manifest->tasks = tasks;
    size_t at = manifest->task_count++;
    for (; at > 0 && strcmp(tasks[at - 1].name, note->text) > 0; at--)
        tasks[at] = tasks[at - 1];
    tasks[at] = (struct grid_manifest_task){.name = note->text,
                                            .signature = note->signature,
                                            .flags = (unsigned)note->number,
                                            .slots = 1};
    return GRID_OK;
}

static enum grid_status read_task_setting(struct grid_manifest *manifest, const struct note *note)
{
    const struct grid_manifest_task *found;
    GRID_TRY(grid_within(grid_manifest_need(manifest, grid_bytes_text(note->text), &found),
                         "a GRID_TASK_ setting names no task"));
    struct grid_manifest_task *task = &manifest->tasks[found - manifest->tasks];
    if (note->type == GRID_NOTE_FLAGS)
        task->flags |= (unsigned)note->number;
    else if (note->type == GRID_NOTE_TIMEOUT)
        task->timeout_ms = note->number;
    else if (note->number >= 1 && note->number <= GRID_ALL_SLOTS)
        task->slots = (unsigned)note->number;
    else
        return grid_fail(GRID_ERR_MODULE, "task %s must fill at least one slot", task->name);
    return GRID_OK;
}

static enum grid_status add_need(struct grid_texts *texts, const char *text, bool is_path)
{
    if (is_path && text[0] != '/')
        return grid_fail(GRID_ERR_MODULE, "it needs the path '%s', which must be absolute", text);
    if (texts->count == GRID_TEXTS_MAX)
        return grid_fail(GRID_ERR_LIMIT, "it has over %d needs of one kind", GRID_TEXTS_MAX);
    texts->items[texts->count++] = text;
    return GRID_OK;
}

/* The note itself came with the second level. A later kind of note raises the level likewise. */
static enum grid_status read_level(struct grid_manifest *manifest, uint64_t level)
{
    if (grid_level_check(level, GRID_LEVEL, "the node") != GRID_OK)
        return GRID_ERR_MODULE;
    manifest->level = GRID_MAX(manifest->level, GRID_MAX((unsigned)level, 2));
    return GRID_OK;
}

static enum grid_status read_need(struct grid_manifest *manifest, const struct note *note)
{
    switch (note->type) {
    case GRID_NOTE_MODULE:
    case GRID_NOTE_TASK:
        return GRID_OK;
    case GRID_NOTE_FLAGS:
    case GRID_NOTE_SLOTS:
    case GRID_NOTE_TIMEOUT:
        return read_task_setting(manifest, note);
    case GRID_NOTE_MEMORY:
        manifest->memory = GRID_MAX(manifest->memory, note->number);
        return GRID_OK;
    case GRID_NOTE_STACK:
        manifest->stack = GRID_MAX(manifest->stack, note->number);
        return GRID_OK;
    case GRID_NOTE_LEVEL:
        return read_level(manifest, note->number);
    case GRID_NOTE_NETWORK:
        manifest->network = true;
        return GRID_OK;
    case GRID_NOTE_READ:
        return add_need(&manifest->reads, note->text, true);
    case GRID_NOTE_WRITE:
        return add_need(&manifest->writes, note->text, true);
    case GRID_NOTE_TAG:
        return add_need(&manifest->tags, note->text, false);
    default: /* a need that we cannot read is one that we cannot meet */
        return grid_fail(GRID_ERR_MODULE,
                         "its manifest has a note (%#" PRIx64
                         ") from a newer SDK: upgrade the node",
                         note->type);
    }
}

static enum grid_status visit(struct grid_manifest *manifest,
                              enum grid_status (*read)(struct grid_manifest *, const struct note *))
{
    struct grid_cursor cursor = grid_cursor_over(grid_buffer_bytes(&manifest->notes));
    while (cursor.left > 0) {
        struct note note;
        GRID_TRY(next_note(&cursor, &note));
        GRID_TRY(read(manifest, &note));
    }
    return GRID_OK;
}

/* The linker leaves notes in any order, hence one pass for each kind that others depend on. */
static enum grid_status parse(struct grid_manifest *manifest, struct grid_bytes notes)
{
    GRID_TRY(grid_check_size("the manifest", notes.size, GRID_NOTES_SIZE_MAX));
    grid_buffer_append(&manifest->notes, notes);
    GRID_TRY(grid_buffer_status(&manifest->notes));
    GRID_TRY(visit(manifest, read_label));
    if (!manifest->version)
        return grid_fail(GRID_ERR_MODULE,
                         "it has no manifest: add GRID_MODULE(\"name\", \"1.0.0\")");
    GRID_TRY(visit(manifest, read_task));
    if (manifest->task_count == 0)
        return grid_fail(GRID_ERR_MODULE, "it has no tasks: declare one with GRID_TASK or "
                                          "GRID_FUNCTION, and link a static archive whole");
    return visit(manifest, read_need);
}

enum grid_status grid_manifest_parse(struct grid_bytes notes, struct grid_manifest *manifest)
{
    *manifest = (struct grid_manifest){.level = GRID_FIRST_LEVEL};
    enum grid_status status = parse(manifest, notes);
    if (status != GRID_OK)
        grid_manifest_fini(manifest);
    return status;
}

void grid_manifest_fini(struct grid_manifest *manifest)
{
    grid_buffer_fini(&manifest->notes);
    free(manifest->tasks);
    *manifest = (struct grid_manifest){0};
}

static int compare_name(const void *key, const void *element)
{
    const struct grid_bytes *name = key;
    const char *other = ((const struct grid_manifest_task *)element)->name;
    size_t size = strlen(other);
    int order = name->size ? memcmp(name->data, other, GRID_MIN(name->size, size)) : 0;
    return order ? order : (name->size > size) - (name->size < size);
}

const struct grid_manifest_task *grid_manifest_find(const struct grid_manifest *manifest,
                                                    struct grid_bytes name)
{
    if (!manifest->tasks)
        return NULL;
    return bsearch(&name, manifest->tasks, manifest->task_count, sizeof *manifest->tasks,
                   compare_name);
}

enum grid_status grid_manifest_need(const struct grid_manifest *manifest, struct grid_bytes name,
                                    const struct grid_manifest_task **task)
{
    enum { LISTED_MAX = 8 };
    *task = grid_manifest_find(manifest, name);
    if (*task)
        return GRID_OK;

    struct grid_guess guess = {.wrong = name};
    struct grid_buffer all = {0};
    for (size_t i = 0; i < manifest->task_count; i++) {
        grid_guess_offer(&guess, manifest->tasks[i].name);
        if (i <= LISTED_MAX)
            grid_buffer_printf(&all, "%s%s", i ? ", " : "it has ",
                               i < LISTED_MAX ? manifest->tasks[i].name : "and more");
    }
    grid_fail(GRID_ERR_NOT_FOUND, "module %s %s has no task '%.*s': %s", manifest->name,
              manifest->version, GRID_SHOW(name), grid_guess_text(&guess, grid_buffer_text(&all)));
    grid_buffer_fini(&all);
    return GRID_ERR_NOT_FOUND;
}

const struct grid_manifest_task *grid_manifest_find_like(const struct grid_manifest *manifest,
                                                         const struct grid_manifest_task *model)
{
    const struct grid_manifest_task *task =
        model ? grid_manifest_find(manifest, grid_bytes_text(model->name)) : NULL;
    return task && strcmp(task->signature, model->signature) == 0 ? task : NULL;
}
