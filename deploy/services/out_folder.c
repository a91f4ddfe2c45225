#include "out_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/list.h"
#include "deploy/common/terminal.h"
#include "module/hash.h"

struct written {
    struct grid_table_entry entry; /* by its path */
    uint64_t label_key;
};

/* A line's number says nothing of which item it is: in a rerun of failures, line 1 is another. */
static bool names_by_line(const struct cli_out_folder *folder)
{
    return folder->items->kind == CLI_LINES || folder->items->kind == CLI_TABLE;
}

static enum grid_status fail_earlier(const char *path)
{
    return grid_fail(GRID_ERR_CONFLICT, "%s holds an earlier result: name another --out", path);
}

/* A listed path is mirrored below --out, and cannot climb out of it. */
static void add_path_below(struct grid_buffer *path, struct grid_bytes rest)
{
    while (rest.size > 0) {
        const char *slash = memchr(rest.data, '/', rest.size);
        struct grid_bytes part = {rest.data,
                                  slash ? (size_t)(slash - (const char *)rest.data) : rest.size};
        rest = grid_bytes_from(rest, part.size + (slash != NULL));
        if (grid_bytes_are(part, ".."))
            grid_buffer_printf(path, "/_parent_");
        else if (part.size > 0 && !grid_bytes_are(part, "."))
            grid_buffer_printf(path, "/%.*s", GRID_SHOW(part));
    }
}

static enum grid_status name_file(const struct cli_out_folder *folder, const struct cli_item *item,
                                  struct grid_path *path)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer below = {0};
    if (cli_items_are_files(folder->items) || folder->items->kind == CLI_RANGE)
        add_path_below(&below, cli_label_below_folder(item->label));
    else
        grid_buffer_printf(&below, "/%" PRIu64, item->number);
    return grid_path_format(path, "%s%s", folder->path, grid_buffer_text(&below));
}

static const char *part_below(const struct cli_out_folder *folder, const struct grid_path *path)
{
    return path->text + strlen(folder->path);
}

static void make_parents(struct grid_path *path)
{
    char *slash = strrchr(path->text, '/');
    *slash = '\0';
    grid_folder_make(path->text, 0777);
    *slash = '/';
}

/* Those that are empty, and longer than `size`. */
static void remove_parents(struct grid_path *path, size_t size)
{
    for (char *slash; (slash = strrchr(path->text + size, '/')) && slash > path->text + size;) {
        *slash = '\0';
        if (rmdir(path->text) != 0)
            return;
    }
}

/* Stale results */

/* Whether a file is there which is none of the run's inputs. */
static enum grid_status find_non_input(struct cli_out_folder *folder, const char *path,
                                       bool *is_non_input)
{
    struct stat file;
    bool is_input = true;
    if (stat(path, &file) == 0 && S_ISREG(file.st_mode))
        GRID_TRY(cli_items_find_input(folder->items, &file, &is_input));
    *is_non_input = !is_input;
    return GRID_OK;
}

static int move(const struct grid_path *path, struct grid_path *target)
{
    if (rename(path->text, target->text) == 0)
        return 0;
    make_parents(target);
    return rename(path->text, target->text);
}

static enum grid_status move_to_stale(struct cli_out_folder *folder, struct grid_path *path)
{
    struct grid_path target;
    bool is_non_input;
    GRID_TRY(grid_path_format(&target, "%s%s", folder->stale.text, part_below(folder, path)));
    GRID_TRY(find_non_input(folder, target.text, &is_non_input));
    if (!is_non_input && access(target.text, F_OK) == 0)
        return fail_earlier(path->text);
    if (move(path, &target) != 0 && errno != ENOENT) /* another run was first */
        return grid_fail_errno("cannot move the earlier result %s to %s", path->text, target.text);
    remove_parents(path, strlen(folder->path));
    if (!folder->has_moved)
        cli_items_leave_out_folder(folder->items, folder->stale.text);
    folder->has_moved = true;
    return GRID_OK;
}

static enum grid_status remove_from_stale(struct cli_out_folder *folder, const char *below)
{
    struct grid_path path;
    bool is_non_input = false;
    if (grid_path_format(&path, "%s%s", folder->stale.text, below) == GRID_OK)
        GRID_TRY(find_non_input(folder, path.text, &is_non_input));
    if (is_non_input && unlink(path.text) == 0)
        remove_parents(&path, strlen(folder->stale.text));
    return GRID_OK;
}

bool cli_out_folder_holds(const struct cli_out_folder *folder, uint64_t index)
{
    return index < grid_buffer_size(&folder->held) && folder->held.memory[index];
}

static enum grid_status note_held(struct grid_buffer *held, uint32_t index)
{
    while (grid_buffer_size(held) <= index && !held->failed)
        grid_buffer_append(held, grid_bytes_of("", 1));
    GRID_TRY(grid_buffer_status(held));
    held->memory[index] = true;
    return GRID_OK;
}

/* A job's own results stay, as the grid may have them no longer. Ranges that share no number are
 * parts of one piece of work. */
static enum grid_status review(void *context, const char *below,
                               const struct cli_out_origin *earlier, bool *stays)
{
    struct cli_out_folder *folder = context;
    struct grid_path path;
    bool is_stale = false;
    if ((*stays = earlier->job && earlier->job == folder->origin.job))
        return note_held(&folder->held, (uint32_t)earlier->item);
    GRID_TRY(grid_path_format(&path, "%s%s", folder->path, below));
    if (names_by_line(folder) && earlier->source != folder->origin.source)
        return fail_earlier(path.text);
    if (!folder->adds && earlier->first <= folder->origin.last &&
        earlier->last >= folder->origin.first)
        GRID_TRY(find_non_input(folder, path.text, &is_stale));
    *stays = !is_stale;
    folder->has_earlier |= *stays;
    return is_stale ? move_to_stale(folder, &path) : GRID_OK;
}

/* It is beside the folder, if a file can be moved there. */
static enum grid_status name_stale(struct cli_out_folder *folder, const char *canonical)
{
    struct grid_path parent;
    struct stat own, above;
    GRID_TRY(grid_path_format(&parent, "%s/..", canonical));
    bool is_beside = stat(canonical, &own) == 0 && stat(parent.text, &above) == 0 &&
                     own.st_dev == above.st_dev && access(parent.text, W_OK) == 0;
    return grid_path_format(&folder->stale, "%s%s.stale", canonical, is_beside ? "" : "/");
}

static struct cli_out_origin origin_of(const struct cli_out_folder *folder, const struct cli *cli)
{
    const struct cli_items *items = folder->items;
    struct cli_out_origin origin = {cli->range ? items->next : INT64_MIN,
                                    cli->range ? items->last : INT64_MAX,
                                    .job = folder->origin.job};
    if (names_by_line(folder)) {
        struct grid_digest digest = grid_digest_of(grid_bytes_text(items->name));
        memcpy(&origin.source, digest.bytes, sizeof origin.source);
    }
    return origin;
}

enum grid_status cli_out_folder_open(struct cli_out_folder *folder, const struct cli *cli,
                                     struct cli_items *items)
{
    struct grid_path canonical;
    folder->path = cli->out;
    folder->items = items;
    folder->origin = origin_of(folder, cli);
    folder->adds = cli->files && items->kind == CLI_FILE_LIST;
    GRID_TRY(grid_table_init(&folder->written));
    if (!realpath(cli->out, canonical.text))
        return grid_fail_errno("cannot write to %s", cli->out);
    GRID_TRY(name_stale(folder, canonical.text));
    cli_items_leave_out_folder(items, folder->stale.text);
    return cli_out_record_open(&folder->record, canonical.text, review, folder);
}

void cli_out_folder_close(struct cli_out_folder *folder)
{
    if (folder->has_moved && rmdir(folder->stale.text) != 0)
        cli_note("earlier results were moved to %s", folder->stale.text);
    for (size_t i = 0; i < folder->written.size; i++)
        for (struct grid_table_entry *entry = folder->written.buckets[i], *next; entry;
             entry = next) {
            next = entry->next;
            free(GRID_OWNER(entry, struct written, entry));
        }
    grid_table_fini(&folder->written);
    grid_buffer_fini(&folder->held);
    cli_out_record_close(&folder->record);
}

enum grid_status cli_out_folder_skip(struct cli_out_folder *folder, const struct cli_item *item)
{
    struct grid_path path;
    bool is_stale = false;
    if (name_file(folder, item, &path) == GRID_OK &&
        !grid_table_find(&folder->written,
                         grid_table_key(&folder->written, grid_bytes_text(path.text))))
        GRID_TRY(find_non_input(folder, path.text, &is_stale));
    if (!is_stale)
        return GRID_OK;
    return names_by_line(folder) ? fail_earlier(path.text) : move_to_stale(folder, &path);
}

/* New results */

static enum grid_status check_not_input(struct cli_items *items, const struct cli_item *item,
                                        const char *path)
{
    struct grid_path input;
    struct stat source, target;
    bool is_input;
    if (stat(path, &target) != 0)
        return GRID_OK;
    if (grid_bytes_to_text(item->label, input.text, sizeof input.text) &&
        stat(input.text, &source) == 0 && source.st_dev == target.st_dev &&
        source.st_ino == target.st_ino)
        return grid_fail(GRID_ERR_CONFLICT,
                         "the result would overwrite its input, %s: name another --out", path);
    GRID_TRY(cli_items_find_input(items, &target, &is_input));
    if (is_input)
        return grid_fail(GRID_ERR_CONFLICT,
                         "the result of %.*s would overwrite another input, %s: name another --out",
                         GRID_SHOW(item->label), path);
    return GRID_OK;
}

/* Listed paths such as /a/x and a/x lead to one result file. A path that is listed twice may. */
static enum grid_status claim(struct grid_table *table, const struct cli_item *item,
                              const char *path)
{
    uint64_t key = grid_table_key(table, grid_bytes_text(path)),
             label_key = grid_table_key(table, item->label);
    struct grid_table_entry *earlier = grid_table_find(table, key);
    if (earlier && GRID_OWNER(earlier, struct written, entry)->label_key != label_key)
        return grid_fail(GRID_ERR_CONFLICT,
                         "the result of %.*s would overwrite another item's, in %s",
                         GRID_SHOW(item->label), path);
    if (earlier)
        return GRID_OK;
    struct written *written = malloc(sizeof *written);
    if (!written)
        return grid_fail_memory();
    written->label_key = label_key;
    grid_table_add(table, &written->entry, key);
    return GRID_OK;
}

static int create(struct grid_path *path, bool replace)
{
    const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | (replace ? O_TRUNC : O_EXCL);
    int fd = open(path->text, flags, 0666);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    make_parents(path);
    return open(path->text, flags, 0666);
}

static enum grid_status write_file(struct cli_out_folder *folder, struct grid_path *path,
                                   struct grid_bytes result)
{
    struct stat file;
    int fd = create(path, !names_by_line(folder));
    if (fd < 0)
        return errno == EEXIST ? fail_earlier(path->text)
                               : grid_fail_errno("cannot write %s", path->text);
    enum grid_status status = grid_fd_write(fd, path->text, result);
    if ((close(fd) != 0 || stat(path->text, &file) != 0) && status == GRID_OK)
        status = grid_fail_errno("cannot write %s", path->text);
    if (status == GRID_OK)
        return cli_out_record_add(&folder->record, part_below(folder, path), &folder->origin,
                                  &file);
    unlink(path->text); /* half a result must not pass for a whole one */
    return status;
}

/* A signal must not leave half a result, or one that the record does not know. */
static enum grid_status write_whole(struct cli_out_folder *folder, struct grid_path *path,
                                    struct grid_bytes result)
{
    sigset_t ending, before;
    sigemptyset(&ending);
    sigaddset(&ending, SIGHUP);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &ending, &before);
    enum grid_status status = write_file(folder, path, result);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}

enum grid_status cli_out_folder_write(struct cli_out_folder *folder, const struct cli_item *item,
                                      struct grid_bytes result)
{
    struct grid_path path;
    GRID_TRY(name_file(folder, item, &path));
    if (cli_items_are_files(folder->items))
        GRID_TRY(check_not_input(folder->items, item, path.text));
    if (folder->items->kind == CLI_FILE_LIST || folder->items->has_callers_labels)
        GRID_TRY(claim(&folder->written, item, path.text));
    if (cli_out_folder_holds(folder, (uint64_t)folder->origin.item))
        return GRID_OK;
    GRID_TRY(write_whole(folder, &path, result));
    return folder->has_moved && !names_by_line(folder)
               ? remove_from_stale(folder, part_below(folder, &path))
               : GRID_OK;
}
