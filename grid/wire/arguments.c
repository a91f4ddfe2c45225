#include "arguments.h"

#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cbor.h"
#include "json.h"

#define SPACES " \t\r\n"

static enum grid_status encode_word(const char *word, enum grid_type type, size_t place,
                                    struct grid_buffer *input)
{
    union grid_scalar scalar;
    if (grid_type_is_structure(type))
        return grid_within(grid_structure_parse(grid_bytes_text(word), type, input), "argument %zu",
                           place);
    const char *expected = grid_scalar_parse(word, type, &scalar);
    return expected ? grid_fail(GRID_ERR_INVALID, "argument %zu, '%.100s', is no %s: expected %s",
                                place, word, grid_type_name(type), expected)
                    : grid_scalar_encode(input, type, scalar);
}

static enum grid_status encode_stdin(enum grid_type type, struct grid_buffer *input)
{
    struct grid_buffer text = {0};
    enum grid_status status = grid_fd_read(STDIN_FILENO, "the argument", GRID_BODY_MAX, &text);
    if (status == GRID_OK)
        status = grid_structure_parse(grid_buffer_bytes(&text), type, input);
    grid_buffer_fini(&text);
    return status;
}

static enum grid_status encode_words(const char *signature, char *const *words, size_t count,
                                     struct grid_buffer *input)
{
    size_t wanted = strlen(signature) - 1;
    grid_cbor_put_array(input, wanted);
    if (count == 0 && wanted == 1 && grid_type_is_structure((enum grid_type)signature[1]) &&
        !isatty(STDIN_FILENO))
        return encode_stdin((enum grid_type)signature[1], input);
    if (count != wanted)
        return grid_fail(GRID_ERR_INVALID,
                         "the function %s takes %zu argument%s, separated by spaces, and got %zu",
                         grid_signature_text(signature).text, wanted, wanted == 1 ? "" : "s",
                         count);
    for (size_t i = 0; i < count; i++)
        GRID_TRY(encode_word(words[i], (enum grid_type)signature[i + 1], i + 1, input));
    return GRID_OK;
}

enum grid_status grid_input_gather(const char *signature, char *const *words, size_t count,
                                   struct grid_buffer *input)
{
    if (signature[0]) {
        GRID_TRY(encode_words(signature, words, count, input));
    } else if (count == 1) {
        grid_buffer_append(input, grid_bytes_text(words[0]));
    } else if (count == 0) {
        return grid_fd_read(STDIN_FILENO, "the argument", GRID_BODY_MAX, input);
    } else {
        return grid_fail(
            GRID_ERR_INVALID,
            "a bytes task takes one argument, or stdin, and got %zu: quote them as one", count);
    }
    return grid_buffer_status(input);
}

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
