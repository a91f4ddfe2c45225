#include "attachments.h"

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
