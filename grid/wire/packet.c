#include "packet.h"

#define REQUEST_KIND(number, NAME, name, right, route, resend, fields) \
    [number] = {#name,                                                 \
                "" fields,                                             \
                GRID_LANE_ORDERED,                                     \
                GRID_RIGHT_##right,                                    \
                GRID_ROUTE_##route,                                    \
                GRID_RESEND_##resend},
#define PACKET_KIND(number, NAME, word, which_lane, fields) \
    [number] = {.name = #word, .layout = "" fields, .lane = GRID_LANE_##which_lane},

const struct grid_packet_kind grid_packet_kinds[GRID_TYPE_COUNT] = {
    GRID_REQUESTS(REQUEST_KIND, GRID_NUMBER_LETTER, GRID_BYTES_LETTER)
        GRID_OTHER_PACKETS(PACKET_KIND, GRID_NUMBER_LETTER, GRID_BYTES_LETTER)};

static const char envelope_layout[] = GRID_LAYOUT(GRID_ENVELOPE);

enum { PREFIX_MAX = GRID_FRAME_HEADER_SIZE + 10 * sizeof envelope_layout };

void grid_frame_begin(uint8_t *to, uint8_t type, size_t size)
{
    uint32_t size_field = (uint32_t)size;
    memcpy(to, &size_field, sizeof size_field);
    to[sizeof size_field] = type;
}

void grid_frame_append(struct grid_buffer *out, uint8_t type, struct grid_bytes body)
{
    uint8_t header[GRID_FRAME_HEADER_SIZE];
    grid_frame_begin(header, type, body.size);
    grid_buffer_append(out, grid_bytes_of(header, sizeof header));
    grid_buffer_append(out, body);
}

enum grid_status grid_frame_take(struct grid_buffer *buffer, size_t limit, struct grid_frame *frame)
{
    struct grid_cursor cursor = grid_cursor_over(grid_buffer_bytes(buffer));
    size_t size = grid_cursor_fixed(&cursor, 4);
    if (size > limit)
        return grid_fail(GRID_ERR_PROTOCOL, "a frame of %zu bytes is over the limit of %zu", size,
                         limit);
    frame->type = (uint8_t)grid_cursor_fixed(&cursor, 1);
    frame->body = grid_cursor_take(&cursor, size);
    if (cursor.failed)
        return GRID_ERR_PENDING;
    grid_buffer_consume(buffer, GRID_FRAME_HEADER_SIZE + size);
    return GRID_OK;
}

/* A case for each type, so that each has its layout unrolled. NOLINTBEGIN(bugprone-branch-clone) */
#define CASE(number, fields) \
    case number:             \
        USE("" fields);      \
        break;
#define REQUEST_CASE(number, NAME, name, right, route, resend, fields) CASE(number, fields)
#define PACKET_CASE(number, NAME, name, lane, fields) CASE(number, fields)
#define CASES                                                          \
    GRID_REQUESTS(REQUEST_CASE, GRID_NUMBER_LETTER, GRID_BYTES_LETTER) \
    GRID_OTHER_PACKETS(PACKET_CASE, GRID_NUMBER_LETTER, GRID_BYTES_LETTER)

void grid_fields_append(struct grid_buffer *out, const struct grid_packet *packet)
{
#define USE(layout) grid_codec_append(out, layout, &packet->fields)
    switch ((int)packet->type) {
        CASES
    }
#undef USE
    if (packet->tail.size > 0)
        grid_buffer_append(out, packet->tail);
}

void grid_fields_get(struct grid_cursor *cursor, struct grid_packet *packet)
{
#define USE(layout) grid_codec_get(cursor, layout, &packet->fields)
    switch ((int)packet->type) {
        CASES
    }
#undef USE
    grid_codec_get(cursor, "t", &packet->tail);
    cursor->failed |= packet->tail.size > 0 && !grid_tail_is_sound(packet->tail);
}

/* NOLINTEND(bugprone-branch-clone) */

unsigned grid_packet_level(const struct grid_packet *packet)
{
#define ROW(NAME, level) [GRID_##NAME] = (level),
    static const uint8_t levels[GRID_TYPE_COUNT] = {GRID_PACKET_LEVELS(ROW)};
#undef ROW
    unsigned level = packet->tail.size > 0 ? grid_tail_level(packet->tail) : GRID_FIRST_LEVEL;
    return GRID_MAX(level, levels[packet->type]);
}

enum grid_status grid_fields_fit(enum grid_packet_type type, void *fields, size_t *size,
                                 unsigned level, const char *who)
{
    if (level >= GRID_LEVEL)
        return GRID_OK;
    struct grid_packet packet = {type};
    struct grid_cursor cursor = grid_cursor_over(grid_bytes_of(fields, *size));
    grid_fields_get(&cursor, &packet);
    GRID_TRY(grid_level_check(grid_packet_level(&packet), level, who));
    *size -= packet.tail.size;
    if (packet.tail.size > 0)
        *size += grid_tail_trim((char *)fields + *size, packet.tail.size, level);
    return GRID_OK;
}

void grid_packet_encode(struct grid_buffer *out, const struct grid_packet *packet)
{
    size_t before = grid_buffer_size(out);
    if (!grid_buffer_reserve(out, GRID_FRAME_HEADER_SIZE))
        return;
    grid_buffer_commit(out, GRID_FRAME_HEADER_SIZE);
    if (grid_packet_kinds[packet->type].right)
        grid_codec_append(out, envelope_layout, &packet->envelope);
    grid_fields_append(out, packet);
    if (out->failed)
        out->end = out->start + before;
    else
        grid_frame_begin(out->memory + out->start + before, (uint8_t)packet->type,
                         grid_buffer_size(out) - before - GRID_FRAME_HEADER_SIZE);
}

void grid_request_encode(struct grid_buffer *out, enum grid_packet_type type,
                         const struct grid_envelope *envelope, struct grid_bytes fields,
                         size_t later_size)
{
    uint8_t *start = grid_buffer_reserve(out, PREFIX_MAX + fields.size);
    if (!start)
        return;
    uint8_t *at = grid_codec_put(start + GRID_FRAME_HEADER_SIZE, envelope_layout, envelope);
    size_t size = (size_t)(at - start) + fields.size;
    grid_bytes_to_array(fields, at, fields.size);
    grid_frame_begin(start, (uint8_t)type, size - GRID_FRAME_HEADER_SIZE + later_size);
    grid_buffer_commit(out, size);
}

enum grid_status grid_packet_decode(struct grid_frame frame, enum grid_lane lane,
                                    struct grid_packet *packet)
{
    const struct grid_packet_kind *kind = &grid_packet_kinds[frame.type];
    if (!kind->name || kind->lane != lane)
        return grid_fail(GRID_ERR_PROTOCOL, "a frame of type %d is unknown here", frame.type);

    struct grid_cursor cursor = grid_cursor_over(frame.body);
    packet->type = (enum grid_packet_type)frame.type;
    if (kind->right)
        grid_codec_get(&cursor, envelope_layout, &packet->envelope);
    grid_fields_get(&cursor, packet);
    if (cursor.failed ||
        (packet->tail.size > 0 && !kind->right && grid_packet_level(packet) > GRID_LEVEL))
        return grid_fail(GRID_ERR_PROTOCOL, "a %s frame is malformed", kind->name);
    return GRID_OK;
}
