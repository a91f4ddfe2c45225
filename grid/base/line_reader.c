#include "line_reader.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "text.h"

enum { READ_SIZE = 256 << 10 };

void grid_reader_init(struct grid_reader *reader, int fd)
{
    *reader = (struct grid_reader){.fd = fd};
}

void grid_reader_init_bytes(struct grid_reader *reader, struct grid_bytes text)
{
    *reader = (struct grid_reader){.fd = -1, .ended = true};
    grid_buffer_append(&reader->buffer, text);
}

void grid_reader_fini(struct grid_reader *reader)
{
    grid_buffer_wipe(&reader->buffer); /* it may have read a key */
}

enum grid_status grid_reader_fill(struct grid_reader *reader)
{
    uint8_t *room = grid_buffer_reserve(&reader->buffer, READ_SIZE);
    if (!room)
        return grid_fail_memory();
    ssize_t size = read(reader->fd, room, READ_SIZE);
    if (size < 0)
        return errno == EINTR || errno == EAGAIN ? GRID_OK : grid_fail_errno("cannot read");
    grid_buffer_commit(&reader->buffer, (size_t)size);
    reader->ended = size == 0;
    return GRID_OK;
}

static struct grid_bytes take(struct grid_reader *reader, size_t size)
{
    struct grid_bytes taken = {grid_buffer_bytes(&reader->buffer).data, size};
    grid_buffer_consume(&reader->buffer, size);
    reader->taken_size += size;
    reader->searched = 0;
    return taken;
}

/* Such files would otherwise pass as lines of nonsense, or as one long line. */
static enum grid_status check_first_line(struct grid_bytes line, bool is_whole_file)
{
    if (grid_bytes_skip(&line, "\xff\xfe") || grid_bytes_skip(&line, "\xfe\xff"))
        return grid_fail(GRID_ERR_INVALID, "the text is UTF-16: save it as UTF-8");
    if (is_whole_file && line.size > 0 && memchr(line.data, '\r', line.size))
        return grid_fail(GRID_ERR_INVALID, "its lines end in CR alone: save it with LF or CRLF");
    return GRID_OK;
}

enum grid_status grid_reader_line(struct grid_reader *reader, struct grid_bytes *line)
{
    GRID_TRY(grid_buffer_status(&reader->buffer)); /* or a text that was not copied seems empty */
    struct grid_bytes held = grid_buffer_bytes(&reader->buffer);
    struct grid_bytes fresh = grid_bytes_from(held, reader->searched);
    const char *newline = fresh.size ? memchr(fresh.data, '\n', fresh.size) : NULL;
    if (!newline && !reader->ended) {
        reader->searched = held.size;
        if (held.size <= GRID_BODY_MAX + sizeof GRID_BYTE_ORDER_MARK)
            return GRID_ERR_PENDING;
        return grid_fail(GRID_ERR_LIMIT, "line %" PRIu64 " is over the limit of %zu bytes",
                         reader->line_number + 1, GRID_BODY_MAX);
    }

    *line = take(reader, newline ? (size_t)(newline - (const char *)held.data) + 1 : held.size);
    if (reader->line_number == 0)
        grid_bytes_skip(line, GRID_BYTE_ORDER_MARK);
    if (line->size == 0)
        return GRID_ERR_EMPTY;
    line->size -= newline != NULL;
    line->size -= line->size > 0 && ((const char *)line->data)[line->size - 1] == '\r';
    return ++reader->line_number == 1 ? check_first_line(*line, !newline) : GRID_OK;
}

enum grid_status grid_reader_block(struct grid_reader *reader, size_t size,
                                   struct grid_bytes *block)
{
    size_t held = grid_buffer_size(&reader->buffer);
    if (held < size && !reader->ended)
        return GRID_ERR_PENDING;
    *block = take(reader, GRID_MIN(held, size));
    return block->size > 0 ? GRID_OK : GRID_ERR_EMPTY;
}

struct grid_bytes grid_reader_field(struct grid_reader *reader)
{
    struct grid_bytes line;
    while (grid_reader_line(reader, &line) == GRID_OK) {
        line = grid_text_trim(line);
        if (line.size > 0)
            return line;
    }
    return GRID_NO_BYTES;
}

enum grid_status grid_reader_await_block(struct grid_reader *reader, size_t size,
                                         struct grid_bytes *block)
{
    while (grid_reader_block(reader, size, block) == GRID_ERR_PENDING)
        GRID_TRY(grid_reader_fill(reader));
    return GRID_OK;
}
