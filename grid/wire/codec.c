#include "codec.h"

enum { VARINT_MAX = 10 };

size_t grid_codec_bound(const char *layout, const void *fields)
{
    size_t size = 0;
    for (const char *member = fields; *layout; layout++) {
        size += VARINT_MAX;
        if (*layout == 'b')
            size += ((const struct grid_bytes *)(const void *)member)->size;
        member += *layout == 'b' ? sizeof(struct grid_bytes) : sizeof(uint64_t);
    }
    return size;
}

static uint8_t *put_varint(uint8_t *to, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *to++ = (uint8_t)(number | 0x80);
    *to++ = (uint8_t)number;
    return to;
}

uint8_t *grid_codec_put(uint8_t *to, const char *layout, const void *fields)
{
    for (; *layout; layout++) {
        if (*layout == 'n') {
            const uint64_t *number = fields;
            to = put_varint(to, *number);
            fields = number + 1;
        } else {
            const struct grid_bytes *bytes = fields;
            to = put_varint(to, bytes->size);
            if (bytes->size > 0)
                to = mempcpy(to, bytes->data, bytes->size);
            fields = bytes + 1;
        }
    }
    return to;
}

void grid_codec_append(struct grid_buffer *out, const char *layout, const void *fields)
{
    uint8_t *room = grid_buffer_reserve(out, grid_codec_bound(layout, fields));
    if (room)
        grid_buffer_commit(out, (size_t)(grid_codec_put(room, layout, fields) - room));
}

void grid_codec_get(struct grid_cursor *cursor, const char *layout, void *fields)
{
    struct grid_cursor local = *cursor; /* stays in registers, as no field can alias it */
    for (; *layout; layout++) {
        uint64_t number = grid_cursor_varint(&local);
        if (*layout == 'n') {
            uint64_t *member = fields;
            *member = number;
            fields = member + 1;
        } else {
            struct grid_bytes *member = fields;
            *member = grid_cursor_take(&local, number);
            fields = member + 1;
        }
    }
    *cursor = local;
}
