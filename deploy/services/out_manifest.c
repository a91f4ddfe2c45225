/* A record is the folder's path and then an entry for each result, each followed by a zero. An
 * entry is eight numbers and a path. Runs that share a folder append to the one record. */
#include "out_manifest.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "deploy/common/terminal.h"
#include "module/hash.h"

struct entry {
    struct cli_out_origin origin;
    int64_t inode, size, changed_ns;
    const char *below;
};

static struct entry entry_of(const char *below, const struct cli_out_origin *origin,
                             const struct stat *file)
{
    uint64_t changed_ns =
        (uint64_t)file->st_mtim.tv_sec * 1000000000 + (uint64_t)file->st_mtim.tv_nsec;
    return (struct entry){*origin, (int64_t)file->st_ino, file->st_size, (int64_t)changed_ns,
                          below};
}

static void write_entry(FILE *file, const struct entry *entry)
{
    const int64_t numbers[] = {entry->origin.first, entry->origin.last, entry->origin.source,
                               entry->origin.job,   entry->origin.item, entry->inode,
                               entry->size,         entry->changed_ns};
    for (size_t i = 0; i < GRID_COUNT(numbers); i++)
        fprintf(file, "%" PRId64 " ", numbers[i]);
    fprintf(file, "%s%c", entry->below, '\0');
}

static bool read_entry(char *text, struct entry *entry)
{
    int64_t *numbers[] = {&entry->origin.first, &entry->origin.last, &entry->origin.source,
                          &entry->origin.job,   &entry->origin.item, &entry->inode,
                          &entry->size,         &entry->changed_ns};
    for (size_t i = 0; i < GRID_COUNT(numbers); i++) {
        *numbers[i] = strtoll(text, &text, 10);
        if (*text++ != ' ')
            return false;
    }
    entry->below = text;
    return true;
}

static bool is_as_written(const struct cli_out_record *record, const struct entry *entry)
{
    struct grid_path path;
    struct stat file;
    if (grid_path_format(&path, "%s%s", record->folder.text, entry->below) != GRID_OK ||
        stat(path.text, &file) != 0)
        return false;
    struct entry now = entry_of(entry->below, &entry->origin, &file);
    return now.inode == entry->inode && now.size == entry->size &&
           now.changed_ns == entry->changed_ns;
}

static enum grid_status copy_what_stays(struct cli_out_record *record, FILE *draft,
                                        cli_out_review *review, void *context, bool *has_changed)
{
    enum grid_status status = GRID_OK;
    char *text = NULL;
    size_t capacity = 0;
    while (status == GRID_OK && getdelim(&text, &capacity, '\0', record->file) > 0) {
        struct entry entry;
        bool stays = false;
        if (strcmp(text, record->folder.text) == 0)
            continue;
        if (read_entry(text, &entry) && is_as_written(record, &entry))
            status = review(context, entry.below, &entry.origin, &stays);
        if (stays)
            write_entry(draft, &entry);
        *has_changed |= !stays;
    }
    free(text);
    return status;
}

static enum grid_status fail_record(const struct cli_out_record *record)
{
    return grid_fail_errno("cannot write %s", record->path.text);
}

/* It is replaced only if it has changed, since another run may be appending to it. */
static enum grid_status review_all(struct cli_out_record *record, cli_out_review *review,
                                   void *context)
{
    struct grid_path path;
    bool has_changed = false;
    GRID_TRY(grid_path_format(&path, "%s.%d", record->path.text, getpid()));
    FILE *draft = fopen(path.text, "ae");
    if (!draft)
        return fail_record(record);
    fprintf(draft, "%s%c", record->folder.text, '\0');
    enum grid_status status = copy_what_stays(record, draft, review, context, &has_changed);
    if (status == GRID_OK && has_changed &&
        (fflush(draft) != 0 || rename(path.text, record->path.text) != 0))
        status = fail_record(record);
    bool is_replaced = status == GRID_OK && has_changed;
    fclose(is_replaced ? record->file : draft);
    if (is_replaced)
        record->file = draft;
    else
        unlink(path.text);
    return status;
}

static bool has_lost_its_folder(const char *path)
{
    struct grid_path folder = {""};
    GRID_CLEANUP(grid_fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return read(fd, folder.text, sizeof folder.text - 1) > 0 && access(folder.text, F_OK) != 0 &&
           errno == ENOENT;
}

static void remove_useless(const char *records)
{
    struct grid_path path;
    DIR *listing = opendir(records);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (grid_path_format(&path, "%s/%s", records, entry->d_name) == GRID_OK &&
            has_lost_its_folder(path.text))
            unlink(path.text);
    if (listing)
        closedir(listing);
}

static enum grid_status open_file(struct cli_out_record *record)
{
    struct grid_path records;
    struct grid_digest digest = grid_digest_of(grid_bytes_text(record->folder.text));
    struct grid_hash hash = grid_hash_of(&digest);
    GRID_TRY(grid_path_in_home(&records, "results"));
    GRID_TRY(grid_folder_make(records.text, 0700));
    GRID_TRY(grid_path_format(&record->path, "%s/%s", records.text, grid_hash_text(&hash).text));
    bool is_new = access(record->path.text, F_OK) != 0;
    if (is_new)
        remove_useless(records.text);
    if (!(record->file = fopen(record->path.text, "a+e")))
        return fail_record(record);
    if (is_new)
        fprintf(record->file, "%s%c", record->folder.text, '\0');
    rewind(record->file);
    return GRID_OK;
}

/* A batch system may give a job no home that it can write to. */
enum grid_status cli_out_record_open(struct cli_out_record *record, const char *folder,
                                     cli_out_review *review, void *context)
{
    record->file = NULL;
    GRID_TRY(grid_path_format(&record->folder, "%s", folder));
    if (open_file(record) == GRID_OK)
        return review_all(record, review, context);
    cli_note("a later run will not know these results from other files: %s", grid_last_error());
    return GRID_OK;
}

void cli_out_record_close(struct cli_out_record *record)
{
    if (record->file)
        fclose(record->file);
}

enum grid_status cli_out_record_add(struct cli_out_record *record, const char *below,
                                    const struct cli_out_origin *origin, const struct stat *file)
{
    struct entry entry = entry_of(below, origin, file);
    if (!record->file)
        return GRID_OK;
    write_entry(record->file, &entry);
    return fflush(record->file) == 0 ? GRID_OK : fail_record(record);
}
