/* Arrays on the wire: aligned, referred to, read in place, and taken as other types. */
#include "check.h"

#include <sys/mman.h>

#include "wire/ndarray.h"
#include "wire/scalar.h"

static uint8_t elements[4 * GRID_REFERRED_MIN];
static struct grid_buffer encoded, gathered;
static struct grid_holding held;

static struct grid_ndarray random_array(void)
{
    struct grid_ndarray array = {1 + (unsigned)random_below(GRID_DTYPE_C128),
                                 (unsigned)random_below(4), .data = elements + random_below(16)};
    for (size_t i = 0; i < array.ndim; i++)
        array.shape[i] = random_below(random_below(2) ? 4 : 25);
    return array;
}

static void assert_same(const struct grid_ndarray *a, const struct grid_ndarray *b)
{
    assert_true(a->dtype == b->dtype && a->ndim == b->ndim);
    assert_true(memcmp(a->shape, b->shape, a->ndim * sizeof *a->shape) == 0);
    assert_true(grid_bytes_equal(grid_ndarray_bytes(a), grid_ndarray_bytes(b)));
}

static bool lies_in(struct grid_bytes bytes, const void *pointer)
{
    return (uintptr_t)pointer - (uintptr_t)bytes.data <= bytes.size;
}

/* Copies what an encoder has made to so many bytes past an aligned address. */
static struct grid_bytes gather(struct grid_encoder *encoder, size_t offset)
{
    size_t size = grid_encoder_size(encoder);
    uint8_t *room = grid_buffer_reserve(&gathered, offset + size) + offset;
    grid_encoder_gather(encoder, room);
    grid_encoder_fini(encoder);
    grid_buffer_clear(&encoded);
    return grid_bytes_of(room, size);
}

TEST(arrays_deep_in_a_value_are_read_in_place_if_the_buffer_is_aligned)
{
    random_fill(elements, sizeof elements);
    held.ndarrays = GRID_NDARRAYS_IN_PLACE;
    for (int round = 0; round < 1000; round++) {
        const struct grid_ndarray arrays[] = {random_array(), random_array()};
        struct grid_value sent = GRID_ARRAY(
            grid_blob(grid_bytes_of(elements, random_below(round % 2 ? 30 : sizeof elements))),
            GRID_OBJECT(grid_field("a", grid_ndarray_as_value(&arrays[0])),
                        grid_field("bb", grid_ndarray_as_value(&arrays[1]))));
        struct grid_encoder encoder = {&encoded, "it", GRID_ENCODED_MAX, .refers = round % 3};
        assert_ok(grid_encoder_put_value(&encoder, sent));
        size_t offset = random_below(2) * random_below(16);
        struct grid_bytes bytes = gather(&encoder, offset);
        union grid_scalar got;
        assert_ok(grid_argument_hold(bytes, GRID_VALUE, GRID_VALUE, &held, &got));
        for (size_t i = 0; i < GRID_COUNT(arrays); i++) {
            const struct grid_ndarray *array = got.value->as.items[1].as.items[i].as.ndarray;
            assert_same(array, &arrays[i]);
            assert_true(grid_ndarray_is_aligned(array));
            assert_int_equal(lies_in(bytes, array->data), offset == 0);
        }
        bytes.size = random_below(bytes.size);
        assert_int_equal(grid_argument_hold(bytes, GRID_VALUE, GRID_VALUE, &held, &got),
                         GRID_ERR_INVALID);
    }
}

TEST(an_array_of_five_gib_is_a_head_and_a_reference)
{
    const size_t size = (size_t)5 << 30;
    uint8_t *memory = mmap(NULL, size + 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(memory != MAP_FAILED && mprotect(memory, 4096, PROT_READ | PROT_WRITE) == 0);
    struct grid_ndarray sent = {GRID_DTYPE_U8, 2, {1, size}, memory}, got;
    struct grid_encoder encoder = {&encoded, "it", GRID_ENCODED_MAX, .refers = true};
    assert_ok(
        grid_encoder_put_scalar(&encoder, GRID_NDARRAY, (union grid_scalar){.ndarray = &sent}));
    size_t head_size = grid_ndarray_head(memory, &sent, 0);
    assert_int_equal(grid_encoder_piece(&encoder, 0).iov_len, head_size);
    assert_memory_equal(grid_encoder_piece(&encoder, 0).iov_base, memory, head_size);
    assert_int_equal(grid_encoder_piece(&encoder, 1).iov_len, size);
    assert_ok(grid_ndarray_view(grid_bytes_of(memory, grid_encoder_size(&encoder)), &got));
    assert_true(got.shape[1] == size && got.data == memory + head_size);
    grid_encoder_fini(&encoder);
    grid_buffer_clear(&encoded);
    munmap(memory, size + 4096);
}

static struct grid_bytes encode(enum grid_type type, const void *structure, bool aligns_numbers)
{
    struct grid_encoder encoder = {&encoded, "it", GRID_BODY_MAX, .aligns_numbers = aligns_numbers};
    assert_ok(grid_encoder_put_scalar(&encoder, type,
                                      (union grid_scalar){.structure = (void *)structure}));
    return gather(&encoder, 0);
}

TEST(the_types_of_arrays_stand_for_each_other)
{
    static const double numbers[] = {1, 2.5};
    const struct grid_ndarray array = {GRID_DTYPE_F64, 1, {2}, numbers};
    const struct grid_f64s flat = {numbers, 2};
    const struct grid_value value = grid_ndarray_as_value(&array);
    const enum grid_type types[] = {GRID_NDARRAY, GRID_F64S, GRID_VALUE, GRID_F64S};
    const void *structures[] = {&array, &flat, &value, &flat};
    union grid_scalar got;
    for (size_t i = 0; i < GRID_COUNT(types); i++) {
        struct grid_bytes bytes = encode(types[i], structures[i], i < 3);
        held.ndarrays = GRID_NDARRAYS_IN_PLACE;
        assert_ok(grid_argument_hold(bytes, types[i], GRID_NDARRAY, &held, &got));
        assert_same(got.ndarray, &array);
        assert_ok(grid_argument_hold(bytes, types[i], GRID_VALUE, &held, &got));
        assert_same(got.value->as.ndarray, &array);
        assert_ok(grid_argument_hold(bytes, types[i], GRID_F64S, &held, &got));
        assert_true(got.f64s->count == 2 && got.f64s->data[1] == 2.5);
        assert_int_equal(lies_in(bytes, got.f64s->data), i < 3);
        assert_fails(grid_argument_hold(bytes, types[i], GRID_I64S, &held, &got), GRID_ERR_INVALID,
                     i < 3 ? "array of float64, and the function takes i64s"
                           : "of type f64s, and the function takes i64s");
        held.ndarrays = GRID_NDARRAYS_AS_LISTS;
        assert_ok(grid_argument_hold(bytes, types[i], GRID_VALUE, &held, &got));
        assert_true(got.value->kind == GRID_VALUE_ARRAY && got.value->as.items[1].as.f64 == 2.5);
    }
    const struct grid_value list = GRID_ARRAY(grid_i64(1), grid_f64(2.5)), whole = grid_i64(7);
    assert_ok(grid_argument_hold(encode(GRID_VALUE, &list, false), GRID_VALUE, GRID_NDARRAY, &held,
                                 &got));
    assert_same(got.ndarray, &array);
    assert_ok(
        grid_argument_hold(encode(GRID_VALUE, &whole, false), GRID_I64, GRID_F64, &held, &got));
    assert_true(got.f64 == 7);
    assert_fails(
        grid_tuple_decode(encode(GRID_VALUE, &value, false), &held.memory, &held.structure.value),
        GRID_ERR_INVALID, "as lists");
}

TEST(a_damaged_npy_file_is_refused_or_read_within_its_bytes)
{
    for (int round = 0; round < 5000; round++) {
        struct grid_ndarray sent = random_array(), got;
        sent.ndim = GRID_MIN(sent.ndim, 2);
        assert_ok(grid_npy_write(&encoded, &sent));
        struct grid_bytes file = grid_buffer_bytes(&encoded);
        assert_ok(grid_npy_read(file, &held.memory, &got));
        assert_same(&got, &sent);
        encoded.memory[6 + random_below(58)] = (uint8_t) "\0(),'>0129cf"[random_below(12)];
        if (grid_npy_read(file, &held.memory, &got) == GRID_OK)
            assert_in_range(grid_ndarray_bytes(&got).size, 0, file.size);
        grid_buffer_clear(&encoded);
    }
}

/* The examples are worked out from the rules of RFC 8949. */
TEST(a_head_takes_the_fewest_bytes_and_any_width_is_read)
{
    static const struct {
        int64_t number;
        const char *bytes;
        size_t size;
    } heads[] = {{23, "\x17", 1},
                 {24, "\x18\x18", 2},
                 {-256, "\x38\xff", 2},
                 {258, "\x19\x01\x02", 3},
                 {65536, "\x1a\0\x01\0\0", 5},
                 {(int64_t)1 << 32, "\x1b\0\0\0\x01\0\0\0\0", 9}};
    struct grid_value value;
    for (size_t i = 0; i < GRID_COUNT(heads); i++) {
        value = grid_i64(heads[i].number);
        struct grid_bytes bytes = encode(GRID_VALUE, &value, false);
        assert_true(grid_bytes_equal(bytes, grid_bytes_of(heads[i].bytes, heads[i].size)));
        assert_ok(grid_value_decode(bytes, &held.memory, &value));
        assert_true(value.as.i64 == heads[i].number);
    }
    static const char wide[] = "\x83\xf9\xc1\x00\xfa\x3f\xc0\0\0\x1b\0\0\0\0\0\0\0\x05";
    assert_ok(grid_value_decode(grid_bytes_of(wide, sizeof wide - 1), &held.memory, &value));
    assert_true(value.as.items[0].as.f64 == -2.5 && value.as.items[1].as.f64 == 1.5 &&
                value.as.items[2].as.i64 == 5);
}

TEST(short_texts_are_copied_compared_and_searched_at_every_place)
{
    uint8_t text[40], copy[sizeof text];
    for (size_t size = 0; size < sizeof text; size++)
        for (size_t place = 0; place < sizeof text; place++) {
            for (size_t i = 0; i < sizeof text; i++)
                copy[i] = text[i] = (uint8_t)(1 + random_below(255));
            text[place] = 0;
            assert_int_equal(grid_short_has_zero(grid_bytes_of(text, size)), place < size);
            assert_int_equal(grid_short_equal(text, copy, size), place >= size);
            assert_ptr_equal(grid_short_copy(copy, grid_bytes_of(text, size)), copy + size);
            assert_int_equal(copy[place] == 0, place < size);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arrays_deep_in_a_value_are_read_in_place_if_the_buffer_is_aligned),
        cmocka_unit_test(an_array_of_five_gib_is_a_head_and_a_reference),
        cmocka_unit_test(the_types_of_arrays_stand_for_each_other),
        cmocka_unit_test(a_damaged_npy_file_is_refused_or_read_within_its_bytes),
        cmocka_unit_test(a_head_takes_the_fewest_bytes_and_any_width_is_read),
        cmocka_unit_test(short_texts_are_copied_compared_and_searched_at_every_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
