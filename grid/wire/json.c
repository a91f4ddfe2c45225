#include "json.h"

#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <strings.h>

#include "base/text.h"
#include "cbor.h"
#include "ndarray.h"
#include "scalar.h"
#include "value.h"

#define BYTES_NAME "$base64"
#define REAL_NAME "$f64"
#define NDARRAY_NAME "$ndarray"

/* An object with one field of such a name is written with one more dollar, so as not to pass for
 * bytes, a number or an ndarray. */
static bool is_reserved(const char *name)
{
    const char *last = name + strspn(name, "$");
    return last > name && (strcmp(last - 1, BYTES_NAME) == 0 || strcmp(last - 1, REAL_NAME) == 0 ||
                           strcmp(last - 1, NDARRAY_NAME) == 0);
}

static enum grid_status put_base64(struct grid_buffer *out, const json_t *text)
{
    struct grid_buffer bytes = {0};
    size_t size = json_string_length(text);
    uint8_t *room = grid_buffer_reserve(&bytes, size);
    bool is_sound = room && json_is_string(text) &&
                    sodium_base642bin(room, size, json_string_value(text), size, "\r\n", &size,
                                      NULL, sodium_base64_VARIANT_ORIGINAL) == 0;
    if (is_sound)
        grid_cbor_put_bytes(out, grid_bytes_of(room, size));
    grid_buffer_fini(&bytes);
    return is_sound ? GRID_OK : grid_fail(GRID_ERR_INVALID, BYTES_NAME " takes a string in base64");
}

static enum grid_status put_real(struct grid_buffer *out, const json_t *name)
{
    const char *word = json_string_value(name);
    union grid_scalar real;
    if (!word || strlen(word) != json_string_length(name) ||
        grid_scalar_parse(word, GRID_F64, &real))
        return grid_fail(GRID_ERR_INVALID, REAL_NAME " takes \"nan\", \"inf\" or \"-inf\"");
    grid_cbor_put_f64(out, real.f64);
    return GRID_OK;
}

static void put_scalar(struct grid_buffer *out, const json_t *json)
{
    if (json_is_string(json))
        grid_cbor_put_text(out, grid_bytes_of(json_string_value(json), json_string_length(json)));
    else if (json_is_integer(json))
        grid_cbor_put_i64(out, json_integer_value(json));
    else if (json_is_real(json))
        grid_cbor_put_f64(out, json_real_value(json));
    else if (json_is_boolean(json))
        grid_cbor_put_bool(out, json_is_true(json));
    else
        grid_cbor_put_null(out);
}

/* NOLINTBEGIN(misc-no-recursion): Jansson bounds the one, and GRID_VALUE_DEPTH_MAX the other */
static enum grid_status to_value(json_t *json, struct grid_buffer *memory,
                                 struct grid_value *value);

/* It is decoded again at once, with a copy, so its elements need no alignment. */
static enum grid_status put_ndarray(struct grid_buffer *out, json_t *json)
{
    struct grid_buffer tree = {0}, elements = {0};
    struct grid_value fields;
    struct grid_ndarray array;
    enum grid_status status = to_value(json, &tree, &fields);
    if (status == GRID_OK)
        status = grid_ndarray_from_fields(fields, &elements, &array);
    if (status == GRID_OK)
        status =
            grid_encoder_put_ndarray(&(struct grid_encoder){out, "the value", SIZE_MAX}, &array);
    grid_buffer_fini(&tree);
    grid_buffer_fini(&elements);
    return status;
}

static enum grid_status put(struct grid_buffer *out, json_t *json)
{
    if (json_object_size(json) == 1 && json_object_get(json, NDARRAY_NAME))
        return put_ndarray(out, json_object_get(json, NDARRAY_NAME));
    if (json_object_size(json) == 1 && json_object_get(json, BYTES_NAME))
        return put_base64(out, json_object_get(json, BYTES_NAME));
    if (json_object_size(json) == 1 && json_object_get(json, REAL_NAME))
        return put_real(out, json_object_get(json, REAL_NAME));
    if (json_is_array(json))
        grid_cbor_put_array(out, json_array_size(json));
    else if (json_is_object(json))
        grid_cbor_put_object(out, json_object_size(json));
    else
        put_scalar(out, json);
    for (size_t i = 0; i < json_array_size(json); i++)
        GRID_TRY(put(out, json_array_get(json, i)));
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at)) {
        const char *name = json_object_iter_key(at);
        grid_cbor_field(out, name + (json_object_size(json) == 1 && is_reserved(name)));
        GRID_TRY(put(out, json_object_iter_value(at)));
    }
    return grid_buffer_status(out);
}

static enum grid_status to_value(json_t *json, struct grid_buffer *memory, struct grid_value *value)
{
    struct grid_buffer encoded = {0};
    enum grid_status status = put(&encoded, json);
    if (status == GRID_OK)
        status = grid_value_decode(grid_buffer_bytes(&encoded), memory, value);
    grid_buffer_fini(&encoded);
    return status;
}

/* For a word that other languages take. Jansson stops just past it, or past its minus sign. */
static const char *hint_for(struct grid_bytes text, const json_error_t *error)
{
    static const char *const hints[][2] = {
        {"'nan'", " (write it as {\"" REAL_NAME "\": \"nan\"})"},
        {"'inf'", " (write it as {\"" REAL_NAME "\": \"inf\"})"},
        {"'infinity'", " (write it as {\"" REAL_NAME "\": \"inf\"})"},
        {"'true'", " (write it as true)"},
        {"'false'", " (write it as false)"},
        {"'null'", " (write it as null)"},
        {"'none'", " (write it as null)"}};
    static const char start[] = "invalid token near ";
    if (strncmp(error->text, start, strlen(start)) != 0)
        return "";
    const char *word = error->text + strlen(start);
    struct grid_bytes rest = grid_bytes_from(text, GRID_MIN((size_t)error->position, text.size));
    if (strcmp(word, "'-'") == 0 &&
        (grid_bytes_skip(&rest, "inf") || grid_bytes_skip(&rest, "Inf")))
        return " (write it as {\"" REAL_NAME "\": \"-inf\"})";
    for (size_t i = 0; i < GRID_COUNT(hints); i++)
        if (strcasecmp(word, hints[i][0]) == 0)
            return hints[i][1];
    return strchr("+-.0123456789", word[1]) ? "" : " (text takes double quotes)";
}

static enum grid_status fail_syntax(struct grid_bytes text, const json_error_t *error)
{
    if (memchr(text.data, 0, text.size))
        return grid_fail(GRID_ERR_INVALID, "invalid JSON: it holds a zero byte; save it as UTF-8");
    if (error->line > 1)
        return grid_fail(GRID_ERR_INVALID, "invalid JSON at line %d, column %d: %s%s", error->line,
                         error->column, error->text, hint_for(text, error));
    return grid_fail(GRID_ERR_INVALID, "invalid JSON at column %d: %s%s", error->column,
                     error->text, hint_for(text, error));
}

enum grid_status grid_json_parse(struct grid_bytes text, struct grid_buffer *memory,
                                 struct grid_value *value)
{
    json_error_t error;
    grid_bytes_skip(&text, GRID_BYTE_ORDER_MARK);
    json_t *json = json_loadb(text.data, text.size,
                              JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (!json)
        return fail_syntax(text, &error);
    enum grid_status status = to_value(json, memory, value);
    json_decref(json);
    return status;
}

size_t grid_json_span(struct grid_bytes text)
{
    json_error_t error;
    json_t *json =
        json_loadb(text.data, text.size, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &error);
    size_t size = json ? (size_t)error.position : text.size;
    json_decref(json);
    return size;
}

struct grid_value grid_json_text_or_bytes(struct grid_bytes bytes)
{
    json_t *string = json_stringn(bytes.size > 0 ? bytes.data : "", bytes.size);
    struct grid_value value = grid_blob(bytes);
    value.kind = string ? GRID_VALUE_STR : GRID_VALUE_BYTES;
    json_decref(string);
    return value;
}

json_t *grid_json_string(struct grid_bytes text)
{
    json_t *string = json_stringn(text.data, text.size);
    if (string)
        return string;
    struct grid_buffer escaped = {0};
    grid_text_escape(&escaped, text, "");
    string = json_string(grid_buffer_text(&escaped));
    grid_buffer_fini(&escaped);
    return string;
}

static int append(const char *text, size_t size, void *out)
{
    grid_buffer_append(out, grid_bytes_of(text, size));
    return 0;
}

/* False if it is not UTF-8. */
static bool print_text(struct grid_buffer *out, struct grid_bytes text)
{
    json_t *string = json_stringn(text.size > 0 ? text.data : "", text.size);
    if (string)
        out->failed |= json_dump_callback(string, append, out, JSON_ENCODE_ANY) != 0;
    json_decref(string);
    return string != NULL;
}

static void print_bytes(struct grid_buffer *out, struct grid_bytes bytes)
{
    size_t size = sodium_base64_encoded_len(bytes.size, sodium_base64_VARIANT_ORIGINAL);
    grid_buffer_printf(out, "{\"" BYTES_NAME "\":\"");
    char *room = (char *)grid_buffer_reserve(out, size);
    if (room &&
        sodium_bin2base64(room, size, bytes.data, bytes.size, sodium_base64_VARIANT_ORIGINAL))
        grid_buffer_commit(out, size - 1);
    grid_buffer_printf(out, "\"}");
}

/* Jansson would print 0.1 with seventeen digits. */
static void print_real(struct grid_buffer *out, double real)
{
    size_t start = grid_buffer_size(out);
    if (!isfinite(real))
        grid_buffer_printf(out, "{\"" REAL_NAME "\":\"");
    grid_scalar_print(out, GRID_F64, (union grid_scalar){.f64 = real});
    if (!isfinite(real))
        grid_buffer_printf(out, "\"}");
    else if (!out->failed && !strpbrk(grid_buffer_text(out) + start, ".e"))
        grid_buffer_printf(out, ".0");
}

static void print_ndarray(struct grid_buffer *out, const struct grid_ndarray *array)
{
    grid_buffer_printf(out, "{\"" NDARRAY_NAME "\":");
    grid_ndarray_print_fields(out, array);
    grid_buffer_printf(out, "}");
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

struct printer {
    struct grid_buffer *out;
    struct grid_buffer names;
    struct grid_value_path path;
};

/* The name that two of its fields have, or NULL. A reader of JSON would drop one of them. */
static const char *find_repeat(struct printer *printer, struct grid_value object)
{
    const char **names = (void *)grid_buffer_reserve(&printer->names, object.size * sizeof *names);
    printer->out->failed |= !names;
    if (!names)
        return NULL;
    for (size_t i = 0; i < object.size; i++)
        names[i] = object.as.items[i].name;
    qsort(names, object.size, sizeof *names, by_text);
    for (size_t i = 1; i < object.size; i++)
        if (strcmp(names[i - 1], names[i]) == 0)
            return names[i];
    return NULL;
}

static enum grid_status refuse(struct printer *printer, const char *why)
{
    struct grid_buffer subject = {0};
    if (printer->path.depth > 0)
        grid_value_path_print(&subject, &printer->path);
    grid_fail(GRID_ERR_INVALID, "%s cannot be written as JSON: %s",
              subject.end > 0 ? grid_buffer_text(&subject) : "the value", why);
    grid_buffer_fini(&subject);
    return GRID_ERR_INVALID;
}

static enum grid_status print(struct printer *printer, struct grid_value value);

static enum grid_status print_items(struct printer *printer, struct grid_value value)
{
    struct grid_buffer *out = printer->out;
    bool is_object = value.kind == GRID_VALUE_OBJECT;
    const char *repeat = is_object && value.size > 1 ? find_repeat(printer, value) : NULL;
    append(is_object ? "{" : "[", 1, out);
    for (size_t i = 0; i < value.size; i++) {
        const char *name = value.as.items[i].name;
        grid_value_path_enter(&printer->path, value, i);
        if (repeat && name == repeat)
            return refuse(printer, "its object has two of that name");
        append(",", i > 0, out);
        if (is_object && value.size == 1 && is_reserved(name))
            grid_buffer_printf(out, "\"$%s\"", name);
        else if (is_object && !print_text(out, grid_bytes_text(name)))
            return refuse(printer, "its name is not UTF-8");
        append(":", is_object, out);
        GRID_TRY(print(printer, value.as.items[i]));
        printer->path.depth--;
    }
    append(is_object ? "}" : "]", 1, out);
    return GRID_OK;
}

static enum grid_status print(struct printer *printer, struct grid_value value)
{
    struct grid_buffer *out = printer->out;
    if (grid_value_has_items_(value)) /* an event holds a tuple, and so is one deeper */
        return printer->path.depth <= GRID_VALUE_DEPTH_MAX ? print_items(printer, value)
                                                           : grid_value_fail_deep();
    if (value.kind == GRID_VALUE_STR)
        return print_text(out, grid_value_bytes(value))
                   ? GRID_OK
                   : refuse(printer, "its text is not UTF-8, so make it bytes, as with grid_blob");
    if (value.kind == GRID_VALUE_BYTES)
        print_bytes(out, grid_value_bytes(value));
    else if (value.kind == GRID_VALUE_NDARRAY)
        print_ndarray(out, value.as.ndarray);
    else if (value.kind == GRID_VALUE_F64)
        print_real(out, value.as.f64);
    else if (value.kind == GRID_VALUE_I64)
        grid_scalar_print(out, GRID_I64, (union grid_scalar){.i64 = value.as.i64});
    else
        grid_buffer_printf(out, value.kind == GRID_VALUE_NULL ? "null"
                                : value.as.i64                ? "true"
                                                              : "false");
    return GRID_OK;
}
/* NOLINTEND(misc-no-recursion) */

enum grid_status grid_json_print(struct grid_buffer *out, struct grid_value value)
{
    struct printer printer; /* its path is long, and is filled in as it is used */
    printer.out = out;
    printer.names = (struct grid_buffer){0};
    printer.path.depth = 0;
    enum grid_status status = print(&printer, value);
    grid_buffer_fini(&printer.names);
    out->failed |= status != GRID_OK;
    return status == GRID_OK ? grid_buffer_status(out) : status;
}
