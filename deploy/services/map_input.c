#include "map_input.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "deploy/common/progress.h"
#include "deploy/common/terminal.h"
#include "wire/arguments.h"

#define FOLDER_MARK "/./"

enum { GIVE_UP_MS = 1000 };

struct grid_bytes cli_label_below_folder(struct grid_bytes label)
{
    const char *mark = memmem(label.data, label.size, FOLDER_MARK, strlen(FOLDER_MARK));
    return mark ? grid_bytes_from(label,
                                  (size_t)(mark - (const char *)label.data) + strlen(FOLDER_MARK))
                : label;
}

void cli_label_show(const struct cli_items *items, struct grid_bytes label, struct grid_buffer *out)
{
    struct grid_bytes below = cli_items_are_files(items) ? cli_label_below_folder(label) : label;
    if (below.size < label.size)
        grid_text_escape(out, grid_bytes_of(label.data, label.size - below.size - strlen("./")),
                         "");
    grid_text_escape(out, below, cli_items_are_files(items) ? "" : "\t");
}

static bool are_one(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_output(const struct cli_items *items, const struct stat *file)
{
    for (size_t i = 0; i < items->output_count; i++)
        if (are_one(file, &items->outputs[i]))
            return true;
    return false;
}

static enum grid_status open_stream(struct cli_items *items, enum cli_items_kind kind,
                                    const char *path)
{
    bool is_stdin = strcmp(path, "-") == 0;
    int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat info;
    items->kind = kind;
    items->name = is_stdin ? "stdin" : path;
    grid_reader_init(&items->reader, fd);
    if (fd < 0 || fstat(fd, &info) != 0)
        return grid_fail_errno("cannot open %s", items->name);
    items->total = S_ISREG(info.st_mode) ? (uint64_t)info.st_size : 0;
    return GRID_OK;
}

static enum grid_status open_range(struct cli_items *items, const char *text)
{
    char *colon, *end = NULL;
    errno = 0;
    items->kind = CLI_RANGE;
    items->next = strtoll(text, &colon, 10);
    if (colon > text && *colon == ':')
        items->last = strtoll(colon + 1, &end, 10);
    if (!end || end == colon + 1 || *end || errno || items->last < items->next)
        return grid_fail(GRID_ERR_INVALID,
                         "invalid --range '%s': expected FIRST:LAST, two whole numbers in rising "
                         "order, such as 1:100",
                         text);
    items->total = (uint64_t)items->last - (uint64_t)items->next + 1;
    return GRID_OK;
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* The next file, or place that cannot be read. */
static FTSENT *walk_on(const struct cli_items *items, FTS *walk)
{
    for (FTSENT *entry; (entry = fts_read(walk));) {
        if ((entry->fts_info == FTS_D || entry->fts_info == FTS_F) && entry->fts_level > 0 &&
            is_output(items, entry->fts_statp))
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_F || entry->fts_info == FTS_SLNONE || entry->fts_errno)
            return entry;
    }
    return NULL;
}

static enum grid_status start_walk(const struct cli_items *items, FTS **walk)
{
    if (*walk)
        fts_close(*walk);
    *walk = fts_open((char *[]){(char *)items->name, NULL}, FTS_LOGICAL, by_name);
    return *walk ? GRID_OK : grid_fail_errno("cannot list %s", items->name);
}

static enum grid_status count_and_start_walk(struct cli_items *items)
{
    if (cli_progress_wanted() && start_walk(items, &items->walk) == GRID_OK)
        while (walk_on(items, items->walk))
            items->total++;
    return start_walk(items, &items->walk);
}

/* With --files d --out ., the result of d/d/x would be d/x. */
static bool would_overwrite(const char *folder, const char *out)
{
    struct grid_path from, to, nested;
    if (!out || !realpath(folder, from.text) || !realpath(out, to.text) ||
        !grid_path_within(from.text, to.text))
        return false;
    return grid_path_format(&nested, "%s/%s", from.text, from.text + strlen(to.text)) == GRID_OK &&
           access(nested.text, F_OK) == 0;
}

struct identity {
    uint64_t device, inode;
};

static int by_identity(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct identity));
}

static void note_file(struct cli_items *items, const struct stat *file)
{
    struct identity identity = {file->st_dev, file->st_ino};
    grid_buffer_append(&items->listed, grid_bytes_of(&identity, sizeof identity));
}

/* A link in the folder may lead to a file below --out. */
static enum grid_status note_folder(struct cli_items *items)
{
    FTS *walk = NULL;
    GRID_TRY(start_walk(items, &walk));
    for (const FTSENT *entry; (entry = walk_on(items, walk));)
        if (entry->fts_info == FTS_F)
            note_file(items, entry->fts_statp);
    fts_close(walk);
    return GRID_OK;
}

void cli_items_note_listed(struct cli_items *items, struct grid_bytes line)
{
    struct grid_path path;
    struct stat file;
    if (grid_bytes_to_text(line, path.text, sizeof path.text) && stat(path.text, &file) == 0)
        note_file(items, &file);
}

/* A copy of the reader takes the lines, so they are still there to be items. */
static enum grid_status note_unread_lines(struct cli_items *items)
{
    while (!items->reader.ended && !(items->give_up_ms && grid_now_ms() > items->give_up_ms)) {
        if (cli_interruption() && !items->give_up_ms)
            return grid_fail(GRID_ERR_CANCELLED, "interrupted");
        if (cli_items_await(items))
            GRID_TRY(grid_within(grid_reader_fill(&items->reader), "%s", items->name));
    }
    struct grid_reader ahead = items->reader;
    for (struct grid_bytes line; grid_reader_line(&ahead, &line) == GRID_OK;)
        cli_items_note_listed(items, line);
    return GRID_OK;
}

static enum grid_status note_all(struct cli_items *items)
{
    if (!items->note_rest)
        return GRID_OK;
    GRID_TRY(items->note_rest(items));
    GRID_TRY(grid_buffer_status(&items->listed));
    items->note_rest = NULL;
    if (items->listed.end > 0)
        qsort(items->listed.memory, items->listed.end / sizeof(struct identity),
              sizeof(struct identity), by_identity);
    return GRID_OK;
}

enum grid_status cli_items_find_input(struct cli_items *items, const struct stat *file,
                                      bool *is_input)
{
    struct identity wanted = {file->st_dev, file->st_ino};
    struct stat stream;
    GRID_TRY(note_all(items));
    size_t count = items->listed.end / sizeof wanted;
    *is_input =
        (count > 0 && bsearch(&wanted, items->listed.memory, count, sizeof wanted, by_identity)) ||
        (items->reader.fd >= 0 && fstat(items->reader.fd, &stream) == 0 && are_one(&stream, file));
    return GRID_OK;
}

enum grid_status cli_items_stop(struct cli_items *items)
{
    items->give_up_ms = items->total > 0 ? GRID_NEVER : grid_now_ms() + GIVE_UP_MS;
    return note_all(items);
}

bool cli_items_skip(struct cli_items *items, struct cli_item *item)
{
    *item = (struct cli_item){0};
    return grid_reader_line(&items->reader, &item->label) == GRID_OK;
}

static enum grid_status open_files(struct cli_items *items, struct cli *cli)
{
    struct stat info;
    if (strcmp(cli->files, "-") == 0 || stat(cli->files, &info) != 0 || !S_ISDIR(info.st_mode)) {
        items->note_rest = cli->out ? note_unread_lines : NULL;
        return open_stream(items, CLI_FILE_LIST, cli->files);
    }
    if (would_overwrite(cli->files, cli->out))
        return cli_misuse(
            cli,
            grid_fail(
                GRID_ERR_INVALID,
                "invalid --out '%s': the results would overwrite the files; name another folder",
                cli->out));
    items->kind = CLI_FOLDER;
    items->note_rest = note_folder;
    items->name = cli->files;
    return GRID_OK;
}

static enum grid_status check_options(const struct cli *cli, const char *signature)
{
    if (!!cli->lines + !!cli->table + !!cli->range + !!cli->block_size + !!cli->files != 1)
        return grid_fail(GRID_ERR_INVALID,
                         "give exactly one of --lines, --table, --range, --blocks and --files");
    if ((cli->columns || cli->decimal) && !cli->table)
        return grid_fail(GRID_ERR_INVALID, "--columns and --decimal are for --table");
    if (cli->block_size && signature[0] && strcmp(signature, "yy") != 0)
        return grid_fail(GRID_ERR_INVALID,
                         "--blocks is for a bytes task, and this is a function: use --lines");
    if (cli->range && signature[0] && strlen(signature) != 2)
        return grid_fail(GRID_ERR_INVALID,
                         "--range gives one argument, and the function takes %zu: use --lines",
                         strlen(signature) - 1);
    return GRID_OK;
}

enum grid_status cli_items_open(struct cli_items *items, struct cli *cli, const char *signature,
                                size_t limit)
{
    *items = (struct cli_items){
        .signature = signature, .limit = limit, .block_size = cli->block_size, .reader.fd = -1};
    GRID_TRY(cli_misuse(cli, check_options(cli, signature)));
    GRID_TRY(cli_misuse(cli, grid_check_size("a block", cli->block_size, limit)));
    if (cli->range)
        return cli_misuse(cli, open_range(items, cli->range));
    if (cli->files)
        return open_files(items, cli);
    if (cli->table) {
        GRID_TRY(
            cli_misuse(cli, cli_table_open(&items->table, signature, cli->columns, cli->decimal)));
        return open_stream(items, CLI_TABLE, cli->table);
    }
    return cli->lines ? open_stream(items, CLI_LINES, cli->lines)
                      : open_stream(items, CLI_BLOCKS, "-");
}

enum grid_status cli_items_leave_out(struct cli_items *items, const struct cli *cli)
{
    const char *const paths[] = {"/dev/stdout", "/dev/stderr", cli->out, cli->failures};
    assert(items->output_count + GRID_COUNT(paths) <= GRID_COUNT(items->outputs));
    struct stat input;
    bool is_file = fstat(items->reader.fd, &input) == 0 && S_ISREG(input.st_mode);
    for (size_t i = 0; i < GRID_COUNT(paths); i++) {
        if (!paths[i] || stat(paths[i], &items->outputs[items->output_count]) != 0)
            continue;
        if (is_file && are_one(&input, &items->outputs[items->output_count]))
            return grid_fail(GRID_ERR_INVALID,
                             "cannot write to %s, as it is the input: name another file", paths[i]);
        items->output_count++;
    }
    return GRID_OK;
}

void cli_items_leave_out_folder(struct cli_items *items, const char *path)
{
    struct stat folder;
    if (items->output_count < GRID_COUNT(items->outputs) && stat(path, &folder) == 0 &&
        !is_output(items, &folder))
        items->outputs[items->output_count++] = folder;
}

void cli_items_close(struct cli_items *items)
{
    if (items->walk)
        fts_close(items->walk);
    grid_fd_close(&items->reader.fd);
    grid_reader_fini(&items->reader);
    cli_table_close(&items->table);
    grid_buffer_fini(&items->listed);
    grid_buffer_fini(&items->label);
    grid_buffer_fini(&items->contents);
    grid_buffer_fini(&items->words);
    grid_buffer_fini(&items->encoded);
}

bool cli_items_await(const struct cli_items *items)
{
    return poll(&(struct pollfd){items->reader.fd, POLLIN, 0}, 1, 100) > 0;
}

/* Reads only what is there, so that results keep coming while a pipe is silent. */
static enum grid_status take_from_stream(struct cli_items *items, struct cli_item *item)
{
    struct grid_reader *reader = &items->reader;
    for (;;) {
        enum grid_status status = items->kind == CLI_TABLE ? cli_table_next(&items->table, reader)
                                  : items->kind == CLI_BLOCKS
                                      ? grid_reader_block(reader, items->block_size, &item->input)
                                      : grid_reader_line(reader, &item->input);
        if (status == GRID_ERR_PENDING && poll(&(struct pollfd){reader->fd, POLLIN, 0}, 1, 0) > 0) {
            GRID_TRY(grid_within(grid_reader_fill(reader), "%s", items->name));
            continue;
        }
        if (status == GRID_ERR_PENDING || status == GRID_ERR_EMPTY)
            return status;
        item->position = reader->taken_size;
        return grid_within(status, "%s", items->name);
    }
}

/* To a bytes task a blank line is an item like any other. */
static enum grid_status next_line(struct cli_items *items, struct cli_item *item)
{
    do
        GRID_TRY(take_from_stream(items, item));
    while ((items->signature[0] || cli_items_are_files(items)) &&
           grid_text_trim(item->input).size == 0);
    item->label = item->input;
    item->number = items->reader.line_number;
    return GRID_OK;
}

static enum grid_status next_row(struct cli_items *items, struct cli_item *item)
{
    GRID_TRY(take_from_stream(items, item));
    item->label = grid_buffer_bytes(&items->table.row);
    item->number = items->table.rows.number;
    return GRID_OK;
}

static enum grid_status next_number(struct cli_items *items, struct cli_item *item)
{
    assert(items->next <= items->last);
    if (items->ended)
        return GRID_ERR_EMPTY;
    grid_buffer_clear(&items->label);
    grid_scalar_print(&items->label, GRID_I64, (union grid_scalar){.i64 = items->next});
    items->ended = items->next == items->last;
    items->next += !items->ended;
    item->input = item->label = grid_buffer_bytes(&items->label);
    return grid_buffer_status(&items->label);
}

static enum grid_status read_contents(struct cli_items *items, struct cli_item *item)
{
    struct grid_path path;
    grid_buffer_clear(&items->contents);
    item->status =
        grid_bytes_to_text(item->label, path.text, sizeof path.text)
            ? grid_file_read(path.text, items->limit, &items->contents)
            : grid_fail(GRID_ERR_INVALID,
                        "it is not a path: --files takes a folder, or a list with one path a line");
    item->input = grid_buffer_bytes(&items->contents);
    return GRID_OK;
}

static enum grid_status next_in_folder(struct cli_items *items, struct cli_item *item)
{
    if (!items->walk) /* not before now, when it is known what to leave out */
        GRID_TRY(count_and_start_walk(items));
    const FTSENT *entry = walk_on(items, items->walk);
    if (!entry)
        return GRID_ERR_EMPTY;
    size_t size = strlen(items->name);
    while (size > 0 && items->name[size - 1] == '/')
        size--;
    const char *below = entry->fts_path + size;
    grid_buffer_clear(&items->label);
    grid_buffer_printf(&items->label, "%.*s" FOLDER_MARK "%s", (int)size, items->name,
                       below + strspn(below, "/"));
    item->label = grid_buffer_bytes(&items->label);
    GRID_TRY(grid_buffer_status(&items->label));
    return read_contents(items, item);
}

static enum grid_status next_raw(struct cli_items *items, struct cli_item *item)
{
    switch (items->kind) {
    case CLI_LINES:
        return next_line(items, item);
    case CLI_TABLE:
        return next_row(items, item);
    case CLI_RANGE:
        return next_number(items, item);
    case CLI_BLOCKS:
        return take_from_stream(items, item);
    case CLI_FOLDER:
        return next_in_folder(items, item);
    default:
        GRID_TRY(next_line(items, item));
        if (items->note_rest)
            cli_items_note_listed(items, item->label);
        return read_contents(items, item);
    }
}

/* A range's number need not be read back from its text. */
static enum grid_status encode(struct cli_items *items, const struct cli_item *item)
{
    if (items->kind == CLI_TABLE)
        return cli_table_encode(&items->table, &items->encoded);
    if (items->kind == CLI_RANGE && items->signature[1] == GRID_I64)
        return grid_arguments_encode(&items->encoded, items->signature,
                                     &(union grid_scalar){.i64 = items->next - !items->ended});
    return grid_arguments_read(item->input, cli_items_are_files(items), items->signature,
                               &items->words, &items->encoded);
}

enum grid_status cli_items_next(struct cli_items *items, struct cli_item *item)
{
    *item = (struct cli_item){.number = items->count + 1, .position = items->count + 1};
    GRID_TRY(next_raw(items, item));
    items->count++;
    if (item->status == GRID_OK && (items->signature[0] || items->kind == CLI_TABLE)) {
        grid_buffer_clear(&items->encoded);
        item->status = encode(items, item);
        item->input = grid_buffer_bytes(&items->encoded);
    }
    if (item->status == GRID_OK)
        item->status = grid_check_size("the argument", item->input.size, items->limit);
    return GRID_OK;
}
