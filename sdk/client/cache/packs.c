/* Gets, or puts, that wait together for the socket and are to one channel leave in one frame. Each
 * keeps its own number, so the node may answer it apart from the others. */
#include "requests.h"

enum { ITEM_MAX = GRID_PACK_SIZE_MAX / GRID_PACK_MAX };

bool grid_pack_prepare(struct grid_client *client, struct grid_packet *pack,
                       enum grid_packet_type type, struct grid_bytes channel)
{
    *pack = (struct grid_packet){type == GRID_CACHE_GET ? GRID_PACK : GRID_PUT_PACK,
                                 .pack.channel = channel};
    grid_buffer_clear(&client->packed_items);
    return channel.size <= GRID_CHANNEL_MAX &&
           grid_packet_level(pack) <= GRID_MAX(client->link.level, GRID_FIRST_LEVEL);
}

bool grid_pack_add(struct grid_buffer *items, const struct grid_packet *request)
{
    const void *key_on = (const char *)request + GRID_ITEM_OFFSET;
    bool is_get = request->type == GRID_CACHE_GET;
    if (is_get ? request->cache_get.loader.size > 0 || grid_codec_bound("b", key_on) > ITEM_MAX
               : grid_codec_bound(GRID_PUT_ITEM_LAYOUT, key_on) > ITEM_MAX)
        return false;
    if (is_get)
        grid_codec_append(items, "b", key_on);
    else
        grid_codec_append(items, GRID_PUT_ITEM_LAYOUT, key_on);
    return true;
}

static bool read_request(const struct grid_future *future, struct grid_packet *request)
{
    struct grid_cursor fields = grid_cursor_over(grid_buffer_bytes(&future->bytes));
    if ((future->type != GRID_CACHE_GET && future->type != GRID_CACHE_PUT) || future->deadline_ms ||
        future->borrowed.size > 0)
        return false;
    request->type = future->type;
    grid_fields_get(&fields, request);
    return true;
}

size_t grid_packing_encode(struct grid_client *client)
{
    const struct grid_future *first = grid_list_first(&client->queued, struct grid_future, link);
    struct grid_buffer *items = &client->packed_items;
    struct grid_packet request, pack;
    if (first->link.next == &client->queued || !read_request(first, &request) ||
        !grid_pack_prepare(client, &pack, request.type, request.cache_get.channel))
        return 0;
    size_t room = (GRID_BUFFER_MAX - client->sent_cost) / (2 * ITEM_MAX + GRID_REQUEST_OVERHEAD);
    size_t most = GRID_MIN(room, GRID_PACK_MAX), count = 0;
    grid_list_each (future, &client->queued, struct grid_future, link) {
        if (count == most || future->type != first->type ||
            future->sequence != first->sequence + count || future->parent != first->parent ||
            !read_request(future, &request) ||
            !grid_bytes_equal(request.cache_get.channel, pack.pack.channel) ||
            !grid_pack_add(items, &request))
            break;
        count++;
    }
    if (count < 2 || items->failed)
        return 0;
    pack.pack.items = grid_buffer_bytes(items);
    grid_pack_send(first, &pack);
    return count;
}

void grid_pack_send(const struct grid_future *first, struct grid_packet *pack)
{
    pack->pack.sequence = first->sequence;
    pack->pack.parent = first->parent;
    grid_packet_encode(&first->client->link.outbox, pack);
}
