/* Values as C programs build them, against a real node. */
#include <grid/space.h>

#include "suite.h"

TEST(a_list_that_a_loop_has_overwritten_is_refused)
{
    struct grid_value rows[3], fields[3], copy;
    char *text;
    uint64_t count;
    for (int i = 0; i < 3; i++) {
        rows[i] = GRID_ARRAY(grid_i64(i));
        fields[i] = grid_field("f", GRID_OBJECT(grid_field("in", GRID_ARRAY(grid_f64(i)))));
    }
    assert_fails(grid_space_write_batch(client, "rows", rows, 3, NULL, NULL), GRID_ERR_INVALID,
                 "copy it with grid_value_copy");
    assert_fails(grid_value_copy(grid_array(rows, 3), &copy), GRID_ERR_INVALID, "GRID_ARRAY");
    assert_fails(grid_value_format(grid_object(fields, 3), &text), GRID_ERR_INVALID, "GRID_OBJECT");
    assert_ok(grid_space_count(client, "rows", GRID_ARRAY(grid_null()), &count));
    assert_int_equal(count, 0);
}

static void assert_formats(struct grid_value value, const char *expected)
{
    char *text;
    assert_ok(grid_value_format(value, &text));
    assert_string_equal(text, expected);
    free(text);
}

TEST(a_list_may_be_shared_shortened_or_filled_in_later)
{
    char word[] = "old";
    struct grid_value inner = grid_i64(1);
    struct grid_value row = GRID_ARRAY(grid_str(word), grid_array(&inner, 1)), head = row;
    word[0] = 'O';
    inner = grid_i64(2);
    head.size = 1;
    assert_formats(GRID_ARRAY(row, row, head), "[[\"Old\",[2]],[\"Old\",[2]],[\"Old\"]]");

    struct grid_value own[] = {grid_i64(3), grid_i64(4)};
    row.as.items = own;
    assert_formats(row, "[3,4]");
}

TEST(a_value_is_refused_as_soon_as_it_passes_the_limit)
{
    enum { WIDTH = 64, DEPTH = 12 }; /* which no memory would hold */
    static struct grid_value levels[DEPTH][WIDTH];
    for (size_t level = 1; level < DEPTH; level++)
        for (size_t i = 0; i < WIDTH; i++)
            levels[level][i] = grid_array(levels[level - 1], WIDTH);
    assert_fails(grid_space_write(client, "vast", levels[DEPTH - 1][0], NULL, NULL), GRID_ERR_LIMIT,
                 "over the limit of 262144 bytes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONNECTED(a_list_that_a_loop_has_overwritten_is_refused),
        CONNECTED(a_list_may_be_shared_shortened_or_filled_in_later),
        CONNECTED(a_value_is_refused_as_soon_as_it_passes_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
