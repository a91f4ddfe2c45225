#include "arguments.h"

#include "base/text.h"
#include "cbor.h"
#include "json.h"

#define SPACES " \t\r\n"

/* Unquotes the word at *at in place, and steps past it. */
static enum grid_status cut_quoted(char **at)
{
    char *to = *at, *from = *at + 1;
    for (; *from != '"' || from[1] == '"'; from += *from == '"' ? 2 : 1) {
        if (!*from)
            return grid_fail(GRID_ERR_INVALID, "a double quote is not closed");
        *to++ = *from;
    }
    *to = '\0';
    *at = from + 1;
    if (!strchr(SPACES, **at))
        return grid_fail(GRID_ERR_INVALID, "expected a space after the closing double quote");
    return GRID_OK;
}

/* Counts them all, but keeps only as many as a function can take. */
static enum grid_status split(char *at, const char *types, char *words[GRID_ARGUMENT_MAX],
                              size_t *count)
{
    for (*count = 0; *(at += strspn(at, SPACES)); ++*count) {
        if (*count < GRID_ARGUMENT_MAX)
            words[*count] = at;
        if (*at == '"') {
            GRID_TRY(cut_quoted(&at));
            continue;
        }
        if (strchr("[{", *at) && *count < strlen(types) &&
            grid_type_is_structure((enum grid_type)types[*count]))
            at += grid_json_span(grid_bytes_text(at));
        at += strcspn(at, SPACES);
        if (*at)
            *at++ = '\0';
    }
    return GRID_OK;
}

enum grid_status grid_arguments_read(struct grid_bytes text, bool is_file, const char *signature,
                                     struct grid_buffer *words, struct grid_buffer *encoded)
{
    enum grid_type only = signature[1] && !signature[2] ? (enum grid_type)signature[1] : 0;
    bool takes_one_str = only == GRID_STR;
    if (grid_type_is_structure(only)) {
        grid_cbor_put_array(encoded, 1);
        return grid_structure_parse(text, only, encoded);
    }
    if (text.size > 0 && memchr(text.data, 0, text.size))
        return grid_fail(GRID_ERR_INVALID, "it holds a zero byte: expected UTF-8 text");
    if (!is_file)
        text = grid_text_trim(text);
    else if (!takes_one_str)
        grid_bytes_skip(&text, GRID_BYTE_ORDER_MARK);
    grid_buffer_clear(words);
    grid_buffer_append(words, text);
    char *found[GRID_ARGUMENT_MAX] = {(char *)grid_buffer_text(words)};
    GRID_TRY(grid_buffer_status(words));

    size_t count = 1;
    if (!takes_one_str)
        GRID_TRY(split(found[0], signature + 1, found, &count));
    return grid_input_gather(signature, found, count, encoded);
}
