/* A function's arguments, as text and on the wire. An input is a signature, a colon and the rest.
 */
#include "fuzz.h"

#include "wire/arguments.h"

static const struct {
    char signature[GRID_ARGUMENT_MAX + 2];
    const char *text;
} samples[] = {
    {{GRID_I64, GRID_I64, GRID_U64, GRID_F64, GRID_BOOL}, "-7 18446744073709551615 0x1p-1074 yes"},
    {{GRID_I64, GRID_STR, GRID_STR, GRID_STR, GRID_F64}, "a b\t\t \"c\t\"\"\" \t 1 \t"},
    {{GRID_I64, GRID_STR, GRID_STR, GRID_BYTES}, "\"a \"\"b\"\"\" c d"},
    {{GRID_I64, GRID_STR}, " all of this "},
    {{GRID_I64, GRID_F32S}, "[0.1, 16777216, {\"$f64\": \"inf\"}]"},
    {{GRID_I64, GRID_F64S, GRID_I64S, GRID_I32S, GRID_VALUE}, "[1e-9, 2] [3] [-4] {\"a\": [5]}"},
    {{GRID_I64, GRID_NDARRAY, GRID_NDARRAY}, "[[1, 2], [3, 4.5]] [true]"}};

static bool take_signature(struct grid_bytes *input, char signature[GRID_ARGUMENT_MAX + 2])
{
    const char *colon = memchr(input->data, ':', input->size);
    if (!colon)
        return false;
    struct grid_bytes head = {input->data, (size_t)(colon - (const char *)input->data)};
    *input = grid_bytes_from(*input, head.size + 1);
    return grid_bytes_to_text(head, signature, GRID_ARGUMENT_MAX + 2) &&
           grid_signature_valid(signature);
}

/* What is printed of an argument reads back as one that prints the same. */
static void check_printing(enum grid_type type, union grid_scalar scalar)
{
    struct grid_buffer text = {0}, encoded = {0}, again = {0};
    const char signature[] = {(char)type, '\0'};
    grid_scalar_print(&text, type, scalar);
    if (grid_type_is_structure(type)) {
        fuzz_must(grid_structure_parse(grid_buffer_bytes(&text), type, &encoded));
    } else {
        assert(!grid_scalar_parse(grid_buffer_text(&text), type, &scalar));
        fuzz_must(grid_scalar_encode(&encoded, type, scalar));
    }
    fuzz_must(grid_result_as_body(grid_buffer_bytes(&encoded), signature, &again));
    assert(grid_bytes_equal(grid_buffer_bytes(&text), grid_buffer_bytes(&again)));
    grid_buffer_fini(&text);
    grid_buffer_fini(&encoded);
    grid_buffer_fini(&again);
}

/* Appends them encoded afresh. A value from the wire may be one that JSON cannot hold. */
static bool recode(struct grid_bytes input, const char *signature, struct grid_buffer *out)
{
    struct grid_holding held[GRID_ARGUMENT_MAX] = {0};
    union grid_scalar arguments[GRID_ARGUMENT_MAX];
    bool accepted = grid_arguments_decode(input, signature, held, arguments) == GRID_OK;
    if (accepted)
        fuzz_must(grid_arguments_encode(out, signature, arguments));
    for (size_t i = 0; signature[i + 1]; i++) {
        if (accepted && signature[i + 1] != GRID_VALUE)
            check_printing((enum grid_type)signature[i + 1], arguments[i]);
        grid_buffer_fini(&held[i].memory);
    }
    return accepted;
}

static void expect_stable(const struct grid_buffer *encoded, const char *signature)
{
    struct grid_buffer again = {0};
    assert(recode(grid_buffer_bytes(encoded), signature, &again));
    assert(grid_bytes_equal(grid_buffer_bytes(encoded), grid_buffer_bytes(&again)));
    grid_buffer_fini(&again);
}

static bool check_text(struct grid_bytes input)
{
    char signature[GRID_ARGUMENT_MAX + 2] = "";
    bool accepted = false;
    if (!take_signature(&input, signature))
        return false;
    for (int is_file = 0; is_file < 2; is_file++) {
        struct grid_buffer words = {0}, encoded = {0};
        accepted = grid_arguments_read(input, is_file, signature, &words, &encoded) == GRID_OK;
        if (accepted)
            expect_stable(&encoded, signature);
        grid_buffer_fini(&words);
        grid_buffer_fini(&encoded);
    }
    return accepted;
}

static void sow_text(void)
{
    for (size_t i = 0; i < GRID_COUNT(samples); i++) {
        struct grid_buffer seed = {0};
        grid_buffer_printf(&seed, "%s:%s", samples[i].signature, samples[i].text);
        fuzz_seed_buffer(&seed);
    }
}

static bool check_wire(struct grid_bytes input)
{
    char signature[GRID_ARGUMENT_MAX + 2] = "";
    struct grid_buffer encoded = {0};
    bool accepted = take_signature(&input, signature) && recode(input, signature, &encoded);
    if (accepted)
        expect_stable(&encoded, signature);
    grid_buffer_fini(&encoded);
    return accepted;
}

static void sow_wire(void)
{
    for (size_t i = 0; i < GRID_COUNT(samples); i++) {
        struct grid_buffer seed = {0}, words = {0};
        grid_buffer_printf(&seed, "%s:", samples[i].signature);
        fuzz_must(grid_arguments_read(grid_bytes_text(samples[i].text), false, samples[i].signature,
                                      &words, &seed));
        fuzz_seed_buffer(&seed);
        grid_buffer_fini(&words);
    }
}

FUZZ_PART('a', check_text, sow_text)
FUZZ_PART('w', check_wire, sow_wire)
