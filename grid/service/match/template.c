#include "template.h"

#include <grid/space.h>

#include "wire/value.h"

struct compiler {
    struct grid_template *pattern;
    const struct grid_table *index;
    struct grid_term *room;
    struct {
        const char *name;
        size_t place;
    } trail[GRID_VALUE_DEPTH_MAX];
    size_t depth; /* after a failure, it is left where that was */
};

static enum grid_status compile_type(struct grid_term *term)
{
    static const struct {
        const char *name;
        unsigned kinds;
    } types[] = {{"string", 1 << GRID_VALUE_STR},
                 {"number", 1 << GRID_VALUE_I64 | 1 << GRID_VALUE_F64},
                 {"integer", 1 << GRID_VALUE_I64 | GRID_KIND_WHOLE},
                 {"boolean", 1 << GRID_VALUE_BOOL},
                 {"null", 1 << GRID_VALUE_NULL},
                 {"bytes", 1 << GRID_VALUE_BYTES},
                 {"array", 1 << GRID_VALUE_ARRAY},
                 {"object", 1 << GRID_VALUE_OBJECT}};
    term->test = GRID_TEST_TYPE;
    for (size_t i = 0; i < GRID_COUNT(types); i++) {
        term->kinds = types[i].kinds;
        if (strcmp(grid_value_str(term->operand), types[i].name) == 0)
            return GRID_OK;
    }
    return grid_fail(GRID_ERR_INVALID,
                     "$type takes one of \"string\", \"number\", \"integer\", "
                     "\"boolean\", \"null\", \"bytes\", \"array\" and \"object\"");
}

static enum grid_status compile_range(struct grid_term *term)
{
    struct grid_value low = grid_value_at(term->operand, 0), high = grid_value_at(term->operand, 1);
    double order = grid_scalars_compare(low.kind == GRID_VALUE_NULL ? high : low,
                                        high.kind == GRID_VALUE_NULL ? low : high);
    term->test = GRID_TEST_RANGE;
    if (term->operand.kind == GRID_VALUE_ARRAY && term->operand.size == 2 && order <= 0)
        return GRID_OK;
    return grid_fail(GRID_ERR_INVALID, "$range takes [LOW, HIGH]: two numbers or two strings in "
                                       "rising order, of which one may be null");
}

static enum grid_status compile_regex(struct grid_template *pattern, struct grid_term *term)
{
    term->test = GRID_TEST_REGEX;
    if (term->operand.kind != GRID_VALUE_STR)
        return grid_fail(GRID_ERR_INVALID, "$regex takes a string");
    if (pattern->regex_count == GRID_PATTERNS_MAX)
        return grid_fail(GRID_ERR_LIMIT, "a template may have %d patterns at most",
                         GRID_PATTERNS_MAX);
    GRID_TRY(grid_regex_new(grid_value_bytes(term->operand), &term->regex));
    pattern->regexes[pattern->regex_count++] = term->regex;
    return GRID_OK;
}

static enum grid_status compile_test(struct grid_template *pattern, struct grid_term *term,
                                     const char *name)
{
    if (strcmp(name, "$type") == 0)
        return compile_type(term);
    if (strcmp(name, "$range") == 0)
        return compile_range(term);
    if (strcmp(name, "$regex") == 0)
        return compile_regex(pattern, term);
    if (strcmp(name, "$prefix") != 0)
        return grid_fail(GRID_ERR_INVALID,
                         "unknown test '%.100s': expected $type, $range, $prefix, $regex or $eq",
                         name);
    term->test = GRID_TEST_PREFIX;
    return term->operand.kind == GRID_VALUE_STR || term->operand.kind == GRID_VALUE_BYTES
               ? GRID_OK
               : grid_fail(GRID_ERR_INVALID, "$prefix takes a string");
}

static const char *find_test(struct grid_value value)
{
    for (size_t i = 0; value.kind == GRID_VALUE_OBJECT && i < value.size; i++)
        if (value.as.items[i].name[0] == '$')
            return value.as.items[i].name;
    return NULL;
}

/* NOLINTBEGIN(misc-no-recursion): bounded by GRID_VALUE_DEPTH_MAX */
static enum grid_status compile(struct compiler *compiler, struct grid_term *term,
                                struct grid_value value, uint64_t path, bool is_literal);

static enum grid_status compile_parts(struct compiler *compiler, struct grid_term *term,
                                      uint64_t path, bool is_literal)
{
    struct grid_value value = term->operand;
    if (value.kind == GRID_VALUE_OBJECT) {
        GRID_TRY(grid_fields_sort(value));
        term->test = is_literal ? GRID_TEST_EQUAL : GRID_TEST_FIELDS;
    }
    term->parts = compiler->room;
    compiler->room += value.size;
    for (size_t i = 0; i < value.size; i++) {
        compiler->trail[compiler->depth].name = value.as.items[i].name;
        compiler->trail[compiler->depth++].place = i;
        GRID_TRY(compile(compiler, &term->parts[i], value.as.items[i],
                         grid_path_below(compiler->index, path, value, i), is_literal));
        compiler->depth--;
    }
    return GRID_OK;
}

static enum grid_status compile(struct compiler *compiler, struct grid_term *term,
                                struct grid_value value, uint64_t path, bool is_literal)
{
    const char *test = is_literal ? NULL : find_test(value);
    if (test && value.size > 1)
        return grid_fail(GRID_ERR_INVALID, "the test '%.100s' must be alone in its object", test);
    *term = (struct grid_term){GRID_TEST_EQUAL,
                               test ? grid_field(value.name, value.as.items[0]) : value};
    if (test)
        return strcmp(test, "$eq") == 0 ? compile(compiler, term, term->operand, path, true)
                                        : compile_test(compiler->pattern, term, test);
    if (value.kind >= GRID_VALUE_ARRAY)
        return compile_parts(compiler, term, path, is_literal);
    if (value.kind == GRID_VALUE_NULL && !is_literal)
        term->test = GRID_TEST_ANY;
    else
        grid_keys_add(compiler->index, path, value, &compiler->pattern->keys);
    return GRID_OK;
}
/* NOLINTEND(misc-no-recursion) */

static void note_position(const struct compiler *compiler)
{
    struct grid_buffer text = {0};
    for (size_t i = 0; i < compiler->depth; i++)
        if (compiler->trail[i].name)
            grid_buffer_printf(&text, ".%.60s", compiler->trail[i].name);
        else
            grid_buffer_printf(&text, "[%zu]", compiler->trail[i].place);
    grid_note_context("invalid template%s%s", text.end ? " at " : "", grid_buffer_text(&text));
    grid_buffer_fini(&text);
}

static bool can_match_a_tuple(const struct grid_term *term)
{
    if (term->test == GRID_TEST_TYPE)
        return term->kinds & (1 << GRID_VALUE_ARRAY | 1 << GRID_VALUE_OBJECT);
    return term->test == GRID_TEST_ANY ||
           (term->test <= GRID_TEST_FIELDS && term->operand.kind >= GRID_VALUE_ARRAY);
}

enum grid_status grid_template_init(struct grid_template *pattern, struct grid_bytes encoded,
                                    const struct grid_table *index, uint64_t space_path)
{
    struct grid_value value;
    *pattern = (struct grid_template){0};
    GRID_TRY(grid_check_size("the template", encoded.size, GRID_TUPLE_MAX));
    GRID_TRY(grid_tuple_decode(encoded, &pattern->values, &value));
    size_t most = GRID_MIN(encoded.size, pattern->values.capacity / sizeof value);
    struct compiler compiler = {
        pattern, index,
        (void *)grid_buffer_reserve(&pattern->terms, most * sizeof(struct grid_term))};
    GRID_TRY(grid_buffer_status(&pattern->terms));
    enum grid_status status = compile(&compiler, &pattern->root, value, space_path, false);
    if (status == GRID_OK && !can_match_a_tuple(&pattern->root))
        status = grid_fail(GRID_ERR_INVALID,
                           "it can match no tuple: expected an array, an object or null");
    if (status != GRID_OK) {
        note_position(&compiler);
        return status;
    }
    grid_buffer_append(&pattern->keys, grid_bytes_of(&space_path, sizeof space_path));
    return grid_buffer_status(&pattern->keys);
}

void grid_template_fini(struct grid_template *pattern)
{
    while (pattern->regex_count > 0)
        grid_regex_free(pattern->regexes[--pattern->regex_count]);
    grid_buffer_fini(&pattern->values);
    grid_buffer_fini(&pattern->terms);
    grid_buffer_fini(&pattern->keys);
}

size_t grid_template_size(const struct grid_template *pattern)
{
    size_t size = pattern->values.capacity + pattern->terms.capacity + pattern->keys.capacity;
    for (size_t i = 0; i < pattern->regex_count; i++)
        size += grid_regex_size(pattern->regexes[i]);
    return size;
}
