#include "packs.h"

#include <stdlib.h>

#include "node/server/connection.h"
#include "owners.h"
#include "requests.h"

enum {
    PART_LEVEL = 2,         /* from which an owner takes a part of a pack */
    LOOKUPS_SIZE = 48 << 10 /* with the largest value after them, these still fit a frame */
};

/* Reads a pack's requests in turn. */
struct reader {
    struct grid_incoming request; /* the latest, whose frame is its item */
    struct grid_cursor items;
    size_t read_count;
    uint16_t slots[GRID_PACK_MAX];
};

/* Which of a pack's requests one node serves. It answers them in this order. */
struct places {
    uint64_t first; /* the pack's sequence number */
    size_t count, answered_count;
    uint8_t offsets[GRID_PACK_MAX];
};

/* The requests of a pack that another node owns. */
struct part {
    struct grid_owner_request request;
    struct grid_peer *owner; /* this and the items are valid until it is sent */
    struct grid_buffer items;
    struct places places;
};

/* Checks the limits, which bound what a pack can grow to. It also finds each key's slot, and
 * prefetches its entry. Until a slot has been foreign, any is as good as the true one. */
static bool start_reading(struct reader *reader, const struct grid_incoming *pack)
{
    const struct grid_caching *caching = pack->layer;
    const struct grid_owners *owners = &caching->owners;
    const struct grid_packet *packet = &pack->packet;
    struct grid_packet *request = &reader->request.packet;
    struct grid_cursor items = reader->items = grid_cursor_over(packet->pack.items);
    uint64_t seed = owners->has_slot_salts ? grid_channel_seed(packet->pack.channel) : 0;
    reader->read_count = 0;
    reader->request = (struct grid_incoming){
        pack->session,
        pack->layer,
        {packet->type == GRID_PACK ? GRID_CACHE_GET : GRID_CACHE_PUT,
         .envelope.parent = packet->pack.parent, .cache_put.channel = packet->pack.channel},
        .report = pack->report};
    for (size_t i = 0; i < GRID_PACK_MAX && grid_pack_next(&items, request); i++) {
        unsigned slot = owners->has_slot_salts ? grid_slot_in(seed, request->cache_get.key) : 0;
        reader->slots[i] = (uint16_t)slot;
        if (!owners->is_foreign[slot])
            grid_cache_prefetch(&caching->cache, request->cache_get.key,
                                grid_owners_salt(owners, slot));
    }
    return grid_cursor_done(&items) && packet->pack.channel.size <= GRID_CHANNEL_MAX &&
           packet->pack.items.size <= GRID_PACK_SIZE_MAX &&
           packet->pack.sequence < UINT64_MAX - GRID_PACK_MAX;
}

/* There must be one. */
static struct grid_incoming *read_next(struct reader *reader)
{
    const uint8_t *start = reader->items.at;
    grid_pack_next(&reader->items, &reader->request.packet);
    reader->request.frame.body = grid_bytes_of(start, (size_t)(reader->items.at - start));
    reader->read_count++;
    return &reader->request;
}

static void encode_pack(struct grid_buffer *fields, enum grid_packet_type type,
                        struct grid_bytes channel, struct grid_bytes items)
{
    grid_fields_append(fields,
                       &(struct grid_packet){type, .pack = {.channel = channel, .items = items}});
}

/* Serves a request, and adds its outcome to the report. A hit's own reply completes its lookup. */
static void append_lookup(struct grid_incoming *request, unsigned slot)
{
    struct grid_buffer *lookups = request->report;
    size_t size_before = lookups->end;
    grid_codec_append(lookups, "n", &(uint64_t){GRID_LOOKUP_OK});
    enum grid_status status = grid_caching_serve(request, slot);
    if (status == GRID_OK && request->packet.type == GRID_CACHE_GET)
        return;
    struct grid_lookup lookup = {status == GRID_OK ? GRID_LOOKUP_OK : GRID_LOOKUP_MISS};
    if (status != GRID_OK && status != GRID_ERR_EMPTY)
        lookup = (struct grid_lookup){GRID_LOOKUP_FAILED,
                                      {status, .value = grid_bytes_text(grid_last_error())}};
    lookups->end = size_before;
    grid_codec_append(lookups, GRID_LAYOUT(GRID_LOOKUP), &lookup);
}

/* The owner's side */

/* The client's later writes may be right behind a pack, so its other keys cannot wait to be asked
 * for again. The lookups so far leave as an item, and the request goes back to the front of the
 * connection with the keys that are left. It waits there if the sender is behind in reading. */
static enum grid_status continue_later(struct grid_incoming *incoming, struct grid_packet outer,
                                       struct grid_cursor items)
{
    struct grid_session *session = incoming->session;
    struct grid_buffer fields = {0}, *next_frames = &session->connection->unpacked;
    encode_pack(&fields, incoming->packet.type, incoming->packet.pack.channel,
                grid_bytes_of(items.at, items.left));
    outer.cache_forward.fields = grid_buffer_bytes(&fields);
    outer.tail = GRID_NO_BYTES;
    bool has_failed = fields.failed || incoming->report->failed;
    if (!has_failed)
        grid_packet_encode(next_frames, &outer);
    grid_buffer_fini(&fields);
    if (has_failed || next_frames->failed) {
        grid_buffer_clear(next_frames);
        return grid_fail_memory();
    }
    session->last_sequence = outer.envelope.sequence - 1;
    grid_session_send(
        session,
        &(struct grid_packet){GRID_ITEM, .item = {.stream = outer.envelope.sequence,
                                                  .body = grid_buffer_bytes(incoming->report)}});
    return GRID_ERR_PENDING;
}

enum grid_status grid_pack_serve_part(struct grid_incoming *incoming,
                                      const struct grid_packet *outer)
{
    const struct grid_caching *caching = incoming->layer;
    struct reader reader;
    if (!start_reading(&reader, incoming))
        return grid_fail(GRID_ERR_INVALID, "the pack is malformed");
    while (reader.items.left > 0 && incoming->report->end < LOOKUPS_SIZE) {
        unsigned slot = reader.slots[reader.read_count];
        if (caching->owners.is_foreign[slot])
            return grid_fail(GRID_ERR_INVALID, "the key is another node's");
        append_lookup(read_next(&reader), slot);
    }
    return reader.items.left > 0 ? continue_later(incoming, *outer, reader.items) : GRID_OK;
}

/* The side of the client's node */

static void send_found(struct grid_session *session, uint64_t first, struct grid_bytes lookups)
{
    struct grid_packet found;
    found.type = GRID_FOUND;
    found.found.sequence = first;
    found.found.lookups = lookups;
    found.tail.size = 0;
    if (lookups.size > 0)
        grid_session_send(session, &found);
}

/* Answers the next requests, with one FOUND for those that are neighbours in the pack. It never
 * waits for other parts, since a near cache relies on getting a value before its invalidation. */
static void pass_on(struct grid_session *session, struct places *places, struct grid_bytes lookups)
{
    struct grid_cursor list = grid_cursor_over(lookups);
    struct grid_bytes run = {list.at, 0};
    uint64_t run_first = 0, run_end = 0;
    for (struct grid_lookup lookup; session && places->answered_count < places->count;) {
        const uint8_t *start = list.at;
        if (!grid_codec_next(&list, GRID_LAYOUT(GRID_LOOKUP), &lookup))
            break;
        uint64_t sequence = places->first + places->offsets[places->answered_count++];
        bool has_failed = lookup.outcome == GRID_LOOKUP_FAILED;
        if (sequence != run_end || has_failed) {
            send_found(session, run_first, run);
            run = (struct grid_bytes){start, 0};
            run_first = sequence;
        }
        if (has_failed) {
            grid_session_reply(session, sequence, (enum grid_status)lookup.cached.stamp,
                               lookup.cached.value);
            continue;
        }
        run.size += (size_t)(list.at - start);
        run_end = sequence + 1;
    }
    send_found(session, run_first, run);
}

/* Each request that a part has left unanswered is held by itself, in the part's place. So it is
 * routed afresh, and still comes before the client's later writes. */
static void hold_unanswered(struct part *part)
{
    const struct grid_pending *pending = &part->request.pending;
    struct grid_incoming pack = {pending->request.session, part->request.caching, {pending->type}};
    struct grid_cursor fields = grid_cursor_over(grid_buffer_bytes(&pending->fields));
    grid_fields_get(&fields, &pack.packet);
    struct reader reader;
    start_reading(&reader, &pack);
    for (size_t i = 0; pack.session && i < part->places.count; i++) {
        uint64_t sequence = part->places.first + part->places.offsets[i];
        read_next(&reader)->packet.envelope.sequence = sequence;
        if (i >= part->places.answered_count &&
            grid_owners_hold_before(&reader.request, &part->request) != GRID_OK)
            grid_session_reply(pack.session, sequence, GRID_ERR_NO_MEMORY,
                               grid_bytes_text(grid_last_error()));
    }
}

static void free_part(struct part *part)
{
    grid_buffer_fini(&part->items);
    grid_request_close(&part->request.pending.request);
    grid_pending_answer(&part->request.pending, GRID_OK, GRID_NO_BYTES);
}

static void fail_unanswered(struct part *part, enum grid_status status, struct grid_bytes message)
{
    struct grid_session *session = part->request.pending.request.session;
    for (size_t i = part->places.answered_count; session && i < part->places.count; i++)
        grid_session_reply(session, part->places.first + part->places.offsets[i], status, message);
}

static void on_item(struct grid_rpc *rpc, const struct grid_packet *item)
{
    struct part *part = GRID_OWNER(rpc, struct part, request.pending.rpc);
    pass_on(part->request.pending.request.session, &part->places, item->item.body);
}

static void on_reply(struct grid_rpc *rpc, enum grid_status status, struct grid_bytes body)
{
    struct part *part = GRID_OWNER(rpc, struct part, request.pending.rpc);
    if (!grid_owners_note_reply(&part->request, status, &body)) {
        hold_unanswered(part);
    } else if (status == GRID_OK) {
        pass_on(part->request.pending.request.session, &part->places, body);
        fail_unanswered(part, GRID_ERR_PROTOCOL,
                        grid_bytes_text("the key's owner left it out of its reply"));
    } else {
        fail_unanswered(part, status, body);
    }
    free_part(part);
}

/* NULL if the owner takes none, or there is no memory. */
static struct part *part_for(struct grid_list *parts, struct grid_peer *owner)
{
    grid_list_each (part, parts, struct part, request.pending.link)
        if (part->owner == owner)
            return part;
    struct part *part =
        grid_member_level(&owner->member) >= PART_LEVEL ? calloc(1, sizeof *part) : NULL;
    if (part) {
        part->owner = owner;
        grid_list_append(parts, &part->request.pending.link);
    }
    return part;
}

static void send_part(const struct grid_incoming *pack, struct part *part)
{
    struct grid_pending *pending = &part->request.pending;
    part->places.first = pack->packet.pack.sequence;
    part->request.caching = pack->layer;
    part->request.is_repeatable = pack->packet.type == GRID_PACK;
    pending->type = pack->packet.type;
    pending->rpc = (struct grid_rpc){on_reply, on_item};
    pending->request.cost = part->items.end + GRID_REQUEST_OVERHEAD / 2;
    grid_request_open(&pending->request, pack->session,
                      part->places.first + part->places.offsets[0]);
    encode_pack(&pending->fields, pending->type, pack->packet.pack.channel,
                grid_buffer_bytes(&part->items));
    if (part->items.failed || pending->fields.failed) {
        enum grid_status status = grid_fail_memory();
        fail_unanswered(part, status, grid_bytes_text(grid_last_error()));
        free_part(part);
        return;
    }
    grid_buffer_fini(&part->items);
    grid_owners_send(&part->request, part->owner);
}

/* Returns whether the client can take more. */
static bool answer_own(const struct grid_incoming *pack, struct places *own)
{
    if (pack->report->failed)
        return false;
    pass_on(pack->session, own, grid_buffer_bytes(pack->report));
    grid_buffer_clear(pack->report);
    return !grid_session_is_behind(pack->session);
}

/* Serves this node's keys, and sends each other owner one request for all of its own. It leaves
 * the reader before the first that it has not taken. */
static void split(const struct grid_incoming *pack, struct reader *reader)
{
    const struct grid_owners *owners = &((struct grid_caching *)pack->layer)->owners;
    struct places own = {pack->packet.pack.sequence};
    struct grid_list parts;
    grid_list_init(&parts);
    while (reader->items.left > 0 && (pack->report->end < LOOKUPS_SIZE || answer_own(pack, &own))) {
        size_t offset = reader->read_count;
        unsigned slot = reader->slots[offset];
        struct part *part = NULL;
        if (!owners->is_foreign[slot])
            append_lookup(read_next(reader), slot);
        else if ((part = part_for(&parts, owners->by_slot[slot])))
            grid_buffer_append(&part->items, read_next(reader)->frame.body);
        else
            break;
        struct places *places = part ? &part->places : &own;
        places->offsets[places->count++] = (uint8_t)offset;
        pack->session->last_sequence = own.first + offset;
    }
    answer_own(pack, &own);
    for (struct part *part; (part = grid_list_pop(&parts, struct part, request.pending.link));)
        send_part(pack, part);
}

static bool may_split(const struct grid_incoming *pack)
{
    return grid_role_may(pack->session->identity.role, GRID_RIGHT_USE) &&
           grid_session_check_room(pack->session, grid_incoming_cost(pack)) == GRID_OK &&
           grid_owners_are_settled(pack->layer);
}

enum grid_status grid_handle_pack(struct grid_incoming *incoming)
{
    struct grid_session *session = incoming->session;
    const struct grid_packet *pack = &incoming->packet;
    struct reader reader;
    if (session->proxy || pack->pack.sequence <= session->last_sequence ||
        !start_reading(&reader, incoming))
        return grid_fail(GRID_ERR_PROTOCOL, "a pack is malformed, or out of turn");
    if (may_split(incoming))
        split(incoming, &reader);
    GRID_TRY(grid_buffer_status(incoming->report));
    while (reader.items.left > 0) {
        reader.request.packet.envelope.sequence = pack->pack.sequence + reader.read_count;
        grid_packet_encode(&session->connection->unpacked, &read_next(&reader)->packet);
    }
    return grid_buffer_status(&session->connection->unpacked);
}
