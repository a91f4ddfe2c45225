/* Uploading data sets, and downloading them and modules, a piece at a time. */
#include <grid/data.h>

#include <grid/admin.h>
#include <sodium.h>
#include <stdio.h>

#include "base/file.h"
#include "base/line_reader.h"
#include "requests/transfer_window.h"

enum { HASH_SIZE = 32, DIGEST_SIZE = 64 };

static void write_pinned(char pinned[GRID_PINNED_DATA_SIZE], const char *name, const uint8_t *hash)
{
    char text[2 * HASH_SIZE + 1];
    snprintf(pinned, GRID_PINNED_DATA_SIZE, "%.*s@%s", (int)strcspn(name, "@"), name,
             sodium_bin2hex(text, sizeof text, hash, HASH_SIZE));
}

/* `state`, unless NULL, hashes what is sent. */
static enum grid_status send_pieces(struct grid_client *client, struct grid_packet request,
                                    struct grid_reader *reader, struct grid_window *window,
                                    crypto_generichash_state *state)
{
    randombytes_buf(&request.data_put.id, sizeof request.data_put.id);
    do {
        request.data_put.offset += request.data_put.piece.size;
        GRID_TRY(grid_reader_await_block(reader, GRID_PIECE_SIZE, &request.data_put.piece));
        GRID_TRY(grid_window_send(window, client, &request, NULL));
        if (state)
            crypto_generichash_update(state, request.data_put.piece.data,
                                      request.data_put.piece.size);
    } while (request.data_put.piece.size > 0);
    return grid_window_drain(window);
}

static enum grid_status put(struct grid_client *client, const char *name, int fd,
                            struct grid_bytes tail, crypto_generichash_state *state)
{
    struct grid_packet request = {GRID_DATA_PUT, .data_put.name = grid_bytes_text(name),
                                  .tail = tail};
    struct grid_reader reader;
    struct grid_window window = {0};
    grid_reader_init(&reader, fd);
    enum grid_status status = send_pieces(client, request, &reader, &window, state);
    grid_window_fini(&window);
    grid_reader_fini(&reader);
    return status;
}

enum grid_status grid_data_put(struct grid_client *client, const char *name, int fd)
{
    return put(client, name, fd, GRID_NO_BYTES, NULL);
}

/* The hash is made here, since by the time that the name was looked up it might be another's. */
enum grid_status grid_data_put_and_pin(struct grid_client *client, const char *name, int fd,
                                       char pinned[GRID_PINNED_DATA_SIZE])
{
    crypto_generichash_state state;
    uint8_t digest[DIGEST_SIZE];
    pinned[0] = '\0';
    crypto_generichash_init(&state, NULL, 0, sizeof digest);
    GRID_TRY(put(client, name, fd, GRID_NUMBER_TAIL(GRID_TAG_PIN, true), &state));
    crypto_generichash_final(&state, digest, sizeof digest);
    write_pinned(pinned, name, digest);
    return GRID_OK;
}

struct download {
    enum grid_packet_type type; /* the two have the same fields */
    int fd;
    char name[GRID_PINNED_DATA_SIZE]; /* with its hash, once the first piece has given that */
    uint8_t hash[HASH_SIZE];
    crypto_generichash_state state;
    bool is_whole;
};

/* Frees the reply. */
static enum grid_status take_piece(struct download *download, struct grid_reply *reply)
{
    struct grid_cursor cursor = grid_cursor_over(grid_reply_bytes(reply));
    grid_bytes_to_array(grid_cursor_take(&cursor, HASH_SIZE), download->hash, HASH_SIZE);
    struct grid_bytes piece = grid_cursor_take(&cursor, cursor.left);
    crypto_generichash_update(&download->state, piece.data, piece.size);
    download->is_whole = piece.size < GRID_PIECE_SIZE;
    enum grid_status status =
        cursor.failed ? grid_fail_malformed() : grid_fd_write(download->fd, "the file", piece);
    grid_reply_free(reply);
    return status;
}

static enum grid_status receive_pieces(struct grid_client *client, const char *name,
                                       struct download *download, struct grid_window *window)
{
    struct grid_reply *reply;
    GRID_TRY(grid_request(
        client, GRID_PACKET(download->type, .data_get = {0, grid_bytes_text(name)}), &reply));
    GRID_TRY(take_piece(download, reply));
    write_pinned(download->name, name, download->hash);
    for (uint64_t offset = GRID_PIECE_SIZE; !download->is_whole; offset += GRID_PIECE_SIZE) {
        GRID_TRY(grid_window_send(
            window, client,
            GRID_PACKET(download->type, .data_get = {offset, grid_bytes_text(download->name)}),
            &reply));
        if (reply)
            GRID_TRY(take_piece(download, reply));
    }
    return GRID_OK;
}

static enum grid_status get(struct grid_client *client, enum grid_packet_type type,
                            const char *name, int fd)
{
    struct download download = {type, fd};
    struct grid_window window = {0};
    uint8_t digest[DIGEST_SIZE];
    crypto_generichash_init(&download.state, NULL, 0, sizeof digest);
    enum grid_status status = receive_pieces(client, name, &download, &window);
    grid_window_fini(&window);
    GRID_TRY(status);
    crypto_generichash_final(&download.state, digest, sizeof digest);
    if (memcmp(digest, download.hash, HASH_SIZE) != 0)
        return grid_fail(GRID_ERR_DAMAGED, "the grid's copy of '%s' is damaged: store it again",
                         name);
    return GRID_OK;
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
