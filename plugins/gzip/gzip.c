/* Compresses a block into one gzip member. Members that are joined make a valid gzip file, so
 *
 *     grid map gzip.compress --blocks 1MiB < FILE > FILE.gz
 *
 * compresses on every slot at once. Link with -lz. */
#include <grid/task.h>

#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

GRID_MODULE("gzip", "1.0.0");

enum { LEVEL = 6, GZIP_WINDOW = 16 + MAX_WBITS, MEMORY_LEVEL = 8 };

/* Kept from task to task, since setting zlib up costs more than a small block does. */
struct compressor {
    z_stream stream;
    Bytef *output;
    size_t capacity;
};

static enum grid_status start(struct grid_task *task, void **state)
{
    static struct compressor compressor;
    *state = &compressor;
    if (deflateInit2(&compressor.stream, LEVEL, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return grid_task_fail(task, "cannot start zlib");
    return GRID_OK;
}
GRID_INIT(start);

static void finish(void *state)
{
    struct compressor *compressor = state;
    deflateEnd(&compressor->stream);
    free(compressor->output);
}
GRID_TEARDOWN(finish);

static enum grid_status compress_block(struct grid_task *task, struct grid_bytes input)
{
    struct compressor *compressor = grid_task_state(task);
    z_stream *stream = &compressor->stream;
    deflateReset(stream);
    size_t bound = deflateBound(stream, input.size);
    if (bound > compressor->capacity) {
        free(compressor->output);
        compressor->output = malloc(bound);
        compressor->capacity = compressor->output ? bound : 0;
    }
    if (!compressor->output)
        return grid_task_fail(task, "no memory for %zu bytes", bound);

    stream->next_in = input.data;
    stream->avail_in = (uInt)input.size;
    stream->next_out = compressor->output;
    stream->avail_out = (uInt)bound;
    if (deflate(stream, Z_FINISH) != Z_STREAM_END)
        return grid_task_fail(task, "zlib failed: %s", stream->msg ? stream->msg : "no room");
    return grid_task_reply(task, grid_bytes_of(compressor->output, stream->total_out));
}
GRID_TASK_AS(compress, compress_block, GRID_IDEMPOTENT); /* zlib has taken the name compress */
