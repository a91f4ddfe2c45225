#include "deploy/services/map_input.h"

#include "allocations.h"
#include "check.h"

/* Expects the items' inputs, each followed by a bar. */
static enum grid_status read_all(struct cli cli, const char *expected)
{
    struct cli_items items;
    struct cli_item item;
    char inputs[100] = "";
    enum grid_status status = cli_items_open(&items, &cli, "", GRID_BODY_MAX);
    while (status == GRID_OK && (status = cli_items_next(&items, &item)) == GRID_OK &&
           (status = item.status) == GRID_OK)
        snprintf(strchr(inputs, '\0'), sizeof inputs - strlen(inputs), "%.*s|",
                 GRID_SHOW(item.input));
    cli_items_close(&items);
    if (status != GRID_ERR_EMPTY)
        return status;
    assert_string_equal(inputs, expected);
    return GRID_OK;
}

TEST(a_range_includes_both_ends_even_the_largest_number)
{
    assert_ok(read_all((struct cli){.range = "-1:1"}, "-1|0|1|"));
    assert_ok(read_all((struct cli){.range = "9223372036854775807:9223372036854775807"},
                       "9223372036854775807|"));
    assert_fails(read_all((struct cli){.range = "2:1"}, ""), GRID_ERR_INVALID, "rising order");
    assert_fails(read_all((struct cli){.range = "1:2", .lines = "x"}, ""), GRID_ERR_INVALID,
                 "exactly one");
}

TEST(each_source_gives_all_its_items_unless_memory_runs_out)
{
    const char *folder = make_test_folder();
    struct grid_path path;
    assert_ok(grid_path_format(&path, "%s/input", folder));
    assert_ok(grid_file_save(path.text, grid_bytes_text("a\r\n\r\nb"), 0600, GRID_SAVE_NEW));
    const struct cli sources[] = {{.lines = path.text}, {.table = path.text}, {.files = folder}};
    const char *const expected[] = {"a||b|", "b|", "a\r\n\r\nb|"};
    for (size_t i = 0; i < GRID_COUNT(sources); i++) {
        each_failing_allocation {
            enum grid_status status = read_all(sources[i], expected[i]);
            bool has_failed = stop_failing_allocations();
            assert_true(status == GRID_OK || (has_failed && status == GRID_ERR_NO_MEMORY));
        }
    }
    grid_folder_remove(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_range_includes_both_ends_even_the_largest_number),
        cmocka_unit_test(each_source_gives_all_its_items_unless_memory_runs_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
