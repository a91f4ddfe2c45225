#include "arguments.h"

#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cbor.h"
#include "json.h"
#include "ndarray.h"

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

static enum grid_status encode_stdin(enum grid_type type, size_t limit, struct grid_buffer *input)
{
    struct grid_buffer text = {0};
    enum grid_status status = grid_fd_read(STDIN_FILENO, "the argument", limit, &text);
    if (status == GRID_OK)
        status = grid_structure_parse(grid_buffer_bytes(&text), type, input);
    grid_buffer_fini(&text);
    return status;
}

static enum grid_status encode_word_or_file(const char *word, enum grid_type type, size_t place,
                                            size_t limit, struct grid_buffer *input)
{
    if (limit == 0 || (type != GRID_VALUE && !grid_type_is_numbers(type)) ||
        !grid_npy_is_name(grid_bytes_text(word)))
        return encode_word(word, type, place, input);
    struct grid_buffer contents = {0};
    enum grid_status status = grid_file_read(word, limit, &contents);
    if (status == GRID_OK)
        status = grid_npy_is_file(grid_buffer_bytes(&contents))
                     ? grid_structure_parse(grid_buffer_bytes(&contents), type, input)
                     : grid_fail(GRID_ERR_INVALID, "it is no .npy file, as numpy.save writes them");
    grid_buffer_fini(&contents);
    return grid_within(status, "argument %zu", place);
}

/* Only a command's own words may name files, and never what a node reads from a message. For those
 * the `limit` on a file is zero. */
static enum grid_status encode_words(const char *signature, char *const *words, size_t count,
                                     size_t limit, struct grid_buffer *input)
{
    size_t wanted = strlen(signature) - 1;
    grid_cbor_put_array(input, wanted);
    if (count == 0 && wanted == 1 && grid_type_is_structure((enum grid_type)signature[1]) &&
        !isatty(STDIN_FILENO))
        return encode_stdin((enum grid_type)signature[1], limit, input);
    if (count != wanted)
        return grid_fail(GRID_ERR_INVALID,
                         "the function %s takes %zu argument%s, separated by spaces, and got %zu",
                         grid_signature_text(signature).text, wanted, wanted == 1 ? "" : "s",
                         count);
    for (size_t i = 0; i < count; i++)
        GRID_TRY(
            encode_word_or_file(words[i], (enum grid_type)signature[i + 1], i + 1, limit, input));
    return grid_buffer_status(input);
}

enum grid_status grid_input_gather(const char *signature, char *const *words, size_t count,
                                   size_t limit, struct grid_buffer *input)
{
    if (signature[0]) {
        GRID_TRY(encode_words(signature, words, count, limit, input));
    } else if (count == 1) {
        grid_buffer_append(input, grid_bytes_text(words[0]));
    } else if (count == 0) {
        return grid_fd_read(STDIN_FILENO, "the argument", limit, input);
    } else {
        return grid_fail(
            GRID_ERR_INVALID,
            "a bytes task takes one argument, or stdin, and got %zu: quote them as one", count);
    }
    return grid_buffer_status(input);
}

/* Past the closing quote of the word that starts with one, or NULL. */
static const char *skip_quoted(const char *at)
{
    while ((at = strchr(at + 1, '"')) && at[1] == '"')
        at++;
    return at ? at + 1 : NULL;
}

/* Unquotes the word at *at in place, and steps past it. */
static enum grid_status cut_quoted(char **at)
{
    const char *end = skip_quoted(*at);
    char *to = *at;
    if (!end)
        return grid_fail(GRID_ERR_INVALID, "a double quote is not closed");
    for (const char *from = *at + 1; from < end - 1; from += *from == '"' ? 2 : 1)
        *to++ = *from;
    *to = '\0';
    *at += end - *at;
    return GRID_OK;
}

/* Whether it is one line, with a tab that is outside quotes. */
static bool has_cells(const char *at)
{
    if (!strchr(at, '\t') || strchr(at, '\n'))
        return false;
    while (at && *(at += strspn(at, " ")) && *at != '\t')
        at = *at == '"' ? skip_quoted(at) : at + strcspn(at, " \t");
    return at && *at;
}

/* Cuts off the cell at *at, less the spaces round it. *at becomes the next one, or NULL. */
static enum grid_status cut_cell(char **at, char **cell)
{
    char *rest = *cell = *at + strspn(*at, " ");
    bool is_quoted = *rest == '"';
    if (is_quoted)
        GRID_TRY(cut_quoted(&rest));
    size_t size = strcspn(rest, "\t");
    *at = rest[size] ? rest + size + 1 : NULL;
    while (size > 0 && rest[size - 1] == ' ')
        size--;
    rest[size] = '\0';
    return is_quoted && size > 0
               ? grid_fail(GRID_ERR_INVALID, "expected a tab after the closing double quote")
               : GRID_OK;
}

/* Empty cells after the last argument are only the spreadsheet's unused columns. */
static enum grid_status split_cells(char *at, const char *signature, char *words[GRID_ARGUMENT_MAX],
                                    size_t *count)
{
    size_t wanted = strlen(signature) - 1;
    *count = 0;
    for (size_t place = 0; at; place++) {
        char *cell;
        GRID_TRY(cut_cell(&at, &cell));
        if (place < wanted)
            words[place] = cell;
        if (place < wanted || *cell)
            *count = place + 1;
    }
    if (*count == wanted)
        return GRID_OK;
    return grid_fail(GRID_ERR_INVALID,
                     "the function %s takes %zu argument%s, and got %zu: a line with tabs is split "
                     "at each tab, and nowhere else",
                     grid_signature_text(signature).text, wanted, wanted == 1 ? "" : "s", *count);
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
            if (!strchr(SPACES, *at))
                return grid_fail(GRID_ERR_INVALID,
                                 "expected a space after the closing double quote");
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

/* A file's text, less its byte order mark and the line ends at its end. */
static struct grid_bytes without_marks(struct grid_bytes text)
{
    grid_bytes_skip(&text, GRID_BYTE_ORDER_MARK);
    while (text.size > 0 && strchr("\r\n", ((const char *)text.data)[text.size - 1]))
        text.size--;
    return text;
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
    if (takes_one_str && !is_file)
        text = grid_text_trim(text);
    else if (!takes_one_str && is_file)
        text = without_marks(text);
    grid_buffer_clear(words);
    grid_buffer_append(words, text);
    char *found[GRID_ARGUMENT_MAX] = {(char *)grid_buffer_text(words)};
    GRID_TRY(grid_buffer_status(words));

    size_t count = 1;
    if (!only && has_cells(found[0]))
        GRID_TRY(split_cells(found[0], signature, found, &count));
    else if (!takes_one_str)
        GRID_TRY(split(found[0], signature + 1, found, &count));
    return encode_words(signature, found, count, 0, encoded);
}
