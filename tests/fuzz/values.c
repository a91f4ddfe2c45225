/* Values in CBOR and in JSON. Each comes back the same from the form that it is written in. */
#include "fuzz.h"

#include <math.h>

#include "wire/cbor.h"
#include "wire/json.h"
#include "wire/ndarray.h"
#include "wire/value.h"

static const char *const samples[] = {
    "[null,true,false,0,-1,255,-65536,4294967296,-9223372036854775808]",
    "[0.1,-0.0,1e300,5e-324,3.0,{\"$f64\":\"nan\"},{\"$f64\":\"-inf\"}]",
    "{\"a\":{\"b\":[[],{}]},\"\":\"x\\u0000\\n\\ud83d\\ude00\",\"c\":{\"$base64\":\"AP8=\"}}",
    ("[{\"$ndarray\":{\"dtype\":\"complex64\",\"shape\":[1,1],\"data\":[[1,0.1]]}},"
     "{\"$ndarray\":{\"dtype\":\"float16\",\"data\":[[1],[2]]}}]"),
    "\xef\xbb\xbf \"text\"\r\n"};

/* By their text, in which every NaN is the same, and so is every true. */
static void expect_same_ndarray(const struct grid_ndarray *a, const struct grid_ndarray *b)
{
    struct grid_buffer texts[2] = {0};
    grid_ndarray_print_fields(&texts[0], a);
    grid_ndarray_print_fields(&texts[1], b);
    assert(grid_bytes_equal(grid_buffer_bytes(&texts[0]), grid_buffer_bytes(&texts[1])));
    grid_buffer_fini(&texts[0]);
    grid_buffer_fini(&texts[1]);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by GRID_VALUE_DEPTH_MAX */
static void expect_same(struct grid_value a, struct grid_value b)
{
    assert(a.kind == b.kind && a.size == b.size);
    assert(a.name ? b.name && strcmp(a.name, b.name) == 0 : !b.name);
    if (a.kind == GRID_VALUE_NDARRAY)
        expect_same_ndarray(a.as.ndarray, b.as.ndarray);
    else if (a.kind >= GRID_VALUE_ARRAY)
        for (size_t i = 0; i < a.size; i++)
            expect_same(a.as.items[i], b.as.items[i]);
    else if (a.kind >= GRID_VALUE_STR)
        assert(memcmp(a.as.data, b.as.data, a.size + 1) == 0);
    else if (a.kind == GRID_VALUE_F64 && isnan(a.as.f64))
        assert(isnan(b.as.f64));
    else
        assert(a.as.i64 == b.as.i64);
}

static void check_decoded(struct grid_bytes input, struct grid_value value)
{
    struct grid_cursor cursor = grid_cursor_over(input);
    grid_cbor_skip(&cursor, grid_cbor_next(&cursor));
    assert(grid_cursor_done(&cursor));

    struct grid_buffer encoded = {0}, memory = {0}, text = {0};
    struct grid_value again;
    fuzz_must(grid_value_encode(&encoded, value, "the value", SIZE_MAX));
    fuzz_must(grid_value_decode(grid_buffer_bytes(&encoded), &memory, &again));
    expect_same(value, again);

    /* JSON cannot hold every value, but what is printed is that very one. */
    if (grid_json_print(&text, value) == GRID_OK) {
        fuzz_must(grid_json_parse(grid_buffer_bytes(&text), &memory, &again));
        expect_same(value, again);
    }
    grid_buffer_fini(&encoded);
    grid_buffer_fini(&memory);
    grid_buffer_fini(&text);
}

static bool check_cbor(struct grid_bytes input)
{
    struct grid_buffer memory = {0};
    struct grid_value value;
    bool accepted = grid_value_decode(input, &memory, &value) == GRID_OK;
    if (accepted)
        check_decoded(input, value);
    grid_buffer_fini(&memory);
    return accepted;
}

static void sow_cbor(void)
{
    for (size_t i = 0; i < GRID_COUNT(samples); i++) {
        struct grid_buffer memory = {0}, encoded = {0};
        struct grid_value value;
        fuzz_must(grid_json_parse(grid_bytes_text(samples[i]), &memory, &value));
        fuzz_must(grid_value_encode(&encoded, value, "the value", SIZE_MAX));
        fuzz_seed_buffer(&encoded);
        grid_buffer_fini(&memory);
    }
}

static bool check_json(struct grid_bytes input)
{
    struct grid_buffer memory = {0}, text = {0}, memory_again = {0};
    struct grid_value value, again;
    bool accepted = grid_json_parse(input, &memory, &value) == GRID_OK;
    if (accepted) {
        fuzz_must(grid_json_print(&text, value));
        fuzz_must(grid_json_parse(grid_buffer_bytes(&text), &memory_again, &again));
        expect_same(value, again);
    }
    assert(grid_json_span(input) <= input.size);
    grid_buffer_fini(&memory);
    grid_buffer_fini(&text);
    grid_buffer_fini(&memory_again);
    return accepted;
}

static void sow_json(void)
{
    for (size_t i = 0; i < GRID_COUNT(samples); i++)
        fuzz_seed_text(samples[i]);
}

FUZZ_PART('c', check_cbor, sow_cbor)
FUZZ_PART('j', check_json, sow_json)
