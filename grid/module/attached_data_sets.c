#include "attached_data_sets.h"

bool grid_attachment_next(const char **rest, struct grid_attachment *attachment)
{
    struct grid_bytes name = {*rest, strcspn(*rest, "@")};
    if (!(*rest)[name.size])
        return false;
    struct grid_bytes hash = {*rest + name.size + 1, strcspn(*rest + name.size + 1, ",")};
    *rest += name.size + 1 + hash.size;
    *rest += **rest == ',';
    return grid_bytes_to_text(name, attachment->name, sizeof attachment->name) &&
           grid_hash_parse(hash, &attachment->hash);
}

void grid_attachments_list(const char *text, struct grid_buffer *hashes)
{
    for (struct grid_attachment attachment; grid_attachment_next(&text, &attachment);)
        grid_buffer_append(hashes, grid_bytes_of(&attachment.hash, sizeof attachment.hash));
}

/* The one of that name, and its bit. Zero if there is none. */
static uint32_t find(const char *text, const char *name, struct grid_attachment *found)
{
    for (uint32_t bit = 1; grid_attachment_next(&text, found); bit <<= 1)
        if (strcmp(found->name, name) == 0)
            return bit;
    return 0;
}

static bool has_names_of(const char *text, const char *other)
{
    for (struct grid_attachment one, match; grid_attachment_next(&other, &one);)
        if (!find(text, one.name, &match))
            return false;
    return true;
}

bool grid_attachments_carry_over(const char *text, const char *other, uint32_t *seen)
{
    uint32_t carried = *seen & GRID_SEEN_ABSENCE;
    struct grid_attachment one, match;
    if (carried && !has_names_of(text, other))
        return false;
    for (uint32_t left = *seen; left && grid_attachment_next(&text, &one); left >>= 1) {
        uint32_t bit = left & 1 ? find(other, one.name, &match) : 0;
        if ((left & 1) && !(bit && grid_hash_equal(&one.hash, &match.hash)))
            return false;
        carried |= bit;
    }
    *seen = carried;
    return true;
}

bool grid_attachments_equal(const char *text, const char *other)
{
    return grid_attachments_carry_over(text, other, &(uint32_t){GRID_SEEN_ALL});
}
