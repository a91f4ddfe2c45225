#include "text.h"

#include <stdio.h>

/* The length of the printable UTF-8 character at the start, or zero. Written out because the C
 * library's decoder follows the locale, which belongs to the application. */
static size_t printable_size(const uint8_t *at, size_t left)
{
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
    if (at[0] < 0x80)
        return at[0] >= 0x20 && at[0] != 0x7f;
    size_t size = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
    if (at[0] < 0xc0 || at[0] > 0xf4 || size > left)
        return 0;
    uint32_t point = at[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (at[i] & 0x3fU);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    bool reorders = (point >= 0x202a && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    return point < least[size] || point > 0x10ffff || surrogate || reorders ? 0 : size;
}

void grid_text_escape(struct grid_buffer *out, struct grid_bytes text, const char *keep)
{
    const uint8_t *bytes = text.data;
    for (size_t at = 0; at < text.size;) {
        size_t size = printable_size(bytes + at, text.size - at);
        if (size == 0 && bytes[at] != 0 && strchr(keep, bytes[at]))
            size = 1;
        if (size == 0)
            grid_buffer_printf(out, "\\x%02x", bytes[at++]);
        grid_buffer_append(out, grid_bytes_of(bytes + at, size));
        at += size;
    }
}

void grid_complain(const char *program, const char *message)
{
    struct grid_buffer text = {0};
    grid_buffer_printf(&text, "%s: ", program);
    do {
        size_t size = strcspn(message, "\n");
        grid_text_escape(&text, grid_bytes_of(message, size), "\t");
        message += size + (message[size] == '\n');
        grid_buffer_printf(&text, "\n%s", *message && *message != ' ' ? "    " : "");
    } while (*message);
    fputs(text.failed ? "out of memory\n" : grid_buffer_text(&text), stderr);
    grid_buffer_fini(&text);
}

struct grid_bytes grid_text_trim(struct grid_bytes text)
{
    while (grid_bytes_skip(&text, " ") || grid_bytes_skip(&text, "\t"))
        continue;
    const char *at = text.data;
    while (text.size > 0 && (at[text.size - 1] == ' ' || at[text.size - 1] == '\t'))
        text.size--;
    return text;
}

bool grid_text_is_name(struct grid_bytes text, size_t limit, const char *extra)
{
    const uint8_t *at = text.data;
    for (size_t i = 0; i < text.size; i++) {
        int c = at[i];
        bool plain =
            (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
        if (!plain && (i == 0 || c == 0 || !strchr(extra, c)))
            return false;
    }
    return text.size > 0 && text.size <= limit;
}
