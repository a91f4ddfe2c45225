/* Uploading data sets, and downloading them and modules, a piece at a time. */
#include <grid/data.h>

#include <grid/admin.h>
#include <sodium.h>
#include <stdio.h>

#include "base/file.h"
#include "base/line_reader.h"
#include "requests/transfer_window.h"
#include "wire/hasher.h"

static void write_pinned(char pinned[GRID_PINNED_DATA_SIZE], const char *name,
                         const struct grid_hash *hash)
{
    char text[2 * GRID_HASH_SIZE + 1];
    snprintf(pinned, GRID_PINNED_DATA_SIZE, "%.*s@%s", (int)strcspn(name, "@"), name,
             sodium_bin2hex(text, sizeof text, hash->bytes, GRID_HASH_SIZE));
}

struct upload {
    struct grid_reader *reader; /* or NULL, if the contents are in memory */
    struct grid_bytes rest;
    struct grid_window window;
    struct grid_hasher hasher;
    bool must_hash;
    struct grid_hash hash;
};

static enum grid_status next_piece(struct upload *upload, struct grid_bytes *piece)
{
    if (upload->reader)
        return grid_reader_await_block(upload->reader, GRID_PIECE_SIZE, piece);
    *piece = grid_bytes_of(upload->rest.data, GRID_MIN(upload->rest.size, GRID_PIECE_SIZE));
    upload->rest = grid_bytes_from(upload->rest, piece->size);
    return GRID_OK;
}

/* A coordinator that is going to give the hash answers every piece with that many bytes. One of
 * level 1 gives none, and a lookup afterwards might find another's contents. Frees the reply. */
static void take_answer(struct upload *upload, struct grid_reply *reply)
{
    if (reply && grid_bytes_to_array(grid_reply_bytes(reply), &upload->hash, GRID_HASH_SIZE))
        upload->must_hash = false;
    grid_reply_free(reply);
}

static enum grid_status send_pieces(struct grid_client *client, struct grid_packet request,
                                    struct upload *upload)
{
    struct grid_bytes *piece = &request.data_put.piece;
    struct grid_reply *reply;
    randombytes_buf(&request.data_put.id, sizeof request.data_put.id);
    GRID_TRY(next_piece(upload, piece));
    while (piece->size > 0) {
        GRID_TRY(grid_window_send(&upload->window, client, &request, &reply));
        take_answer(upload, reply);
        if (upload->must_hash)
            grid_hasher_add(&upload->hasher, *piece);
        request.data_put.offset += piece->size;
        GRID_TRY(next_piece(upload, piece));
    }
    GRID_TRY(grid_window_drain(&upload->window));
    GRID_TRY(grid_request(client, &request, &reply));
    take_answer(upload, reply);
    return upload->must_hash ? grid_hasher_finish(&upload->hasher, &upload->hash) : GRID_OK;
}

static enum grid_status put(struct grid_client *client, const char *name, struct upload *upload,
                            char *pinned)
{
    struct grid_packet request = {GRID_DATA_PUT, .data_put.name = grid_bytes_text(name),
                                  .tail = GRID_NUMBER_TAIL(GRID_TAG_PIN, pinned != NULL)};
    upload->must_hash = pinned != NULL;
    enum grid_status status = send_pieces(client, request, upload);
    grid_window_fini(&upload->window);
    grid_hasher_fini(&upload->hasher);
    if (pinned && status == GRID_OK)
        write_pinned(pinned, name, &upload->hash);
    else if (pinned)
        pinned[0] = '\0';
    return status;
}

static enum grid_status put_file(struct grid_client *client, const char *name, int fd, char *pinned)
{
    struct grid_reader reader;
    grid_reader_init(&reader, fd);
    enum grid_status status = put(client, name, &(struct upload){&reader}, pinned);
    grid_reader_fini(&reader);
    return status;
}

enum grid_status grid_data_put(struct grid_client *client, const char *name, int fd)
{
    return put_file(client, name, fd, NULL);
}

enum grid_status grid_data_put_and_pin(struct grid_client *client, const char *name, int fd,
                                       char pinned[GRID_PINNED_DATA_SIZE])
{
    return put_file(client, name, fd, pinned);
}

enum grid_status grid_data_put_bytes(struct grid_client *client, const char *name,
                                     struct grid_bytes contents, char *pinned)
{
    return put(client, name, &(struct upload){.rest = contents}, pinned);
}

struct download {
    enum grid_packet_type type; /* the two have the same fields */
    int fd;
    char name[GRID_PINNED_DATA_SIZE]; /* with its hash, once the first piece has given that */
    struct grid_hash hash;
    bool is_whole;

    /* Hashing a piece takes as long as writing it and receiving the next, so a thread does that. */
    struct grid_hasher hasher;
    struct grid_reply *reply; /* that holds the piece */
    struct grid_bytes piece;
    pthread_t thread;
    bool has_thread;
};

static void *hash_piece(void *argument)
{
    struct download *download = argument;
    grid_hasher_add(&download->hasher, download->piece);
    return NULL;
}

static void release_piece(struct download *download)
{
    if (download->has_thread)
        pthread_join(download->thread, NULL);
    grid_reply_free(download->reply);
}

/* Takes the reply. */
static enum grid_status take_piece(struct download *download, struct grid_reply *reply)
{
    struct grid_cursor cursor = grid_cursor_over(grid_reply_bytes(reply));
    release_piece(download);
    grid_cursor_copy(&cursor, &download->hash, GRID_HASH_SIZE);
    download->reply = reply;
    download->piece = grid_cursor_take(&cursor, cursor.left);
    download->is_whole = download->piece.size < GRID_PIECE_SIZE;
    download->has_thread = !download->is_whole &&
                           grid_thread_start(&download->thread, hash_piece, download) == GRID_OK;
    if (!download->has_thread)
        hash_piece(download);
    return cursor.failed ? grid_fail_malformed()
                         : grid_fd_write(download->fd, "the file", download->piece);
}

static enum grid_status receive_pieces(struct grid_client *client, const char *name,
                                       struct download *download, struct grid_window *window)
{
    struct grid_reply *reply;
    GRID_TRY(grid_request(
        client, GRID_PACKET(download->type, .data_get = {0, grid_bytes_text(name)}), &reply));
    GRID_TRY(take_piece(download, reply));
    write_pinned(download->name, name, &download->hash);
    for (uint64_t offset = GRID_PIECE_SIZE; !download->is_whole; offset += GRID_PIECE_SIZE) {
        GRID_TRY(grid_window_send(
            window, client,
            GRID_PACKET(download->type, .data_get = {offset, grid_bytes_text(download->name)}),
            &reply));
        if (reply)
            GRID_TRY(take_piece(download, reply));
    }
    struct grid_hash found;
    GRID_TRY(grid_hasher_finish(&download->hasher, &found));
    if (memcmp(&found, &download->hash, GRID_HASH_SIZE) != 0)
        return grid_fail(GRID_ERR_DAMAGED, "the grid's copy of '%s' is damaged: store it again",
                         name);
    return GRID_OK;
}

static enum grid_status get(struct grid_client *client, enum grid_packet_type type,
                            const char *name, int fd)
{
    struct download download = {type, fd};
    struct grid_window window = {0};
    enum grid_status status = receive_pieces(client, name, &download, &window);
    grid_window_fini(&window);
    release_piece(&download);
    grid_hasher_fini(&download.hasher);
    return status;
}

enum grid_status grid_data_get(struct grid_client *client, const char *name, int fd)
{
    return get(client, GRID_DATA_GET, name, fd);
}

enum grid_status grid_module_get(struct grid_client *client, const char *hash, int fd)
{
    /* As a pinned name, since later pieces are asked for by one, and two hashes would not fit. */
    char name[GRID_PINNED_DATA_SIZE];
    snprintf(name, sizeof name, "@%s", hash ? hash : "");
    return get(client, GRID_MODULE_GET, name, fd);
}

enum grid_status grid_data_list(struct grid_client *client, struct grid_reply **report)
{
    return grid_request(client, GRID_PACKET(GRID_DATA_LIST), report);
}

enum grid_status grid_data_remove(struct grid_client *client, const char *name)
{
    return grid_request(
        client, GRID_PACKET(GRID_DATA_REMOVE, .data_remove = {grid_bytes_text(name)}), NULL);
}
