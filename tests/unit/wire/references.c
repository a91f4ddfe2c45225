/* The layout of objects, and putting their values into a call's input. */
#include "check.h"

#include "wire/cbor.h"
#include "wire/encoded.h"

enum { CONTENTS_SIZE = 70000, ROUND_COUNT = 300 };

static uint8_t contents[CONTENTS_SIZE];
static _Alignas(GRID_OBJECT_ALIGNMENT) uint8_t object[CONTENTS_SIZE + 4 * GRID_OBJECT_ALIGNMENT];

/* In steps of random sizes, and over what an earlier object has left. */
static struct grid_bytes lay_out(struct grid_pieces pieces)
{
    struct grid_bytes value;
    size_t size = grid_pieces_object_size(pieces);
    memset(object, 'x', sizeof object);
    for (size_t at = 0, step; at < size; at += step) {
        step = 1 + random_below(random_below(2) ? 70 : size - at);
        step = GRID_MIN(step, size - at);
        grid_pieces_copy(pieces, at, step, object + at);
    }
    assert_true(object[size - 1] == 0 && object[size] == 'x');
    assert_ok(grid_object_value(grid_bytes_of(object, size), &value));
    return value;
}

TEST(a_result_comes_back_from_its_object_with_its_elements_aligned)
{
    for (size_t i = 0; i < sizeof contents; i++)
        contents[i] = (uint8_t)random_below(256);
    for (size_t round = 0; round < ROUND_COUNT; round++) {
        struct grid_bytes given = {contents,
                                   random_below(random_below(2) ? 300 : CONTENTS_SIZE) & ~7};
        struct grid_buffer numbers = {0};
        struct grid_encoded_bytes room;
        struct grid_pieces pieces;
        struct grid_bytes back;
        grid_cbor_put_bytes(&numbers, given);
        int type = round % 2 ? GRID_F64S : GRID_OF_BYTES_TASK;
        struct grid_bytes result = type == GRID_F64S ? grid_buffer_bytes(&numbers) : given;
        assert_ok(grid_encode_result(&room, type, result, &pieces));
        struct grid_bytes value = lay_out(pieces);
        assert_ok(grid_encoded_as_result(value, type, &back));
        assert_true(grid_bytes_equal(back, result));
        assert_ok(grid_encoded_contents(value, &back));
        assert_true(grid_bytes_equal(back, given));
        assert_int_equal((uintptr_t)back.data % GRID_OBJECT_ALIGNMENT, 0);
        grid_buffer_fini(&numbers);
    }
}

TEST(an_object_needs_a_value_and_its_zero)
{
    struct grid_bytes value;
    assert_fails(grid_object_value(grid_bytes_of("\xff\xff", 2), &value), GRID_ERR_INVALID,
                 "malformed");
    assert_fails(grid_object_value(grid_bytes_of("\xff\x01", 2), &value), GRID_ERR_INVALID,
                 "malformed");
}

TEST(a_value_takes_the_place_of_its_own_argument_alone)
{
    struct grid_bytes values[GRID_PLACE_COUNT] = {[2] = grid_bytes_text("\x62hi")};
    struct grid_buffer out = {0};
    assert_ok(grid_input_splice(&out, grid_bytes_text("\x83\x82\x01\x02\xf6\x03"), values));
    assert_bytes(grid_buffer_bytes(&out), "\x83\x82\x01\x02\x62hi\x03");
    assert_fails(grid_input_splice(&out, grid_bytes_text("\x81\x01"), values), GRID_ERR_INVALID,
                 "no argument");
    assert_fails(grid_input_splice(&out, grid_bytes_text("\x82\x01"), values), GRID_ERR_INVALID,
                 "no argument");
    grid_buffer_fini(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_result_comes_back_from_its_object_with_its_elements_aligned),
        cmocka_unit_test(an_object_needs_a_value_and_its_zero),
        cmocka_unit_test(a_value_takes_the_place_of_its_own_argument_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
