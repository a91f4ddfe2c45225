/* What is refused before a compiler or a node is needed. */
#include <unistd.h>

#include "check.h"
#include "deploy/modules/commands.h"

static void expect_misuse(cli_run *run, struct cli cli, const char *message)
{
    cli.args = (char *[]){"absent.c"};
    cli.arg_count = 1;
    assert_fails(run(&cli), GRID_ERR_INVALID, message);
    assert_true(cli.misused);
}

TEST(options_that_contradict_or_would_lose_a_source_are_wrong_usage)
{
    expect_misuse(cli_build, (struct cli){.output = "other.c"}, "would overwrite a source");
    expect_misuse(cli_push, (struct cli){.canary = "101%"}, "invalid --canary");
    expect_misuse(cli_push, (struct cli){.canary = "5", .no_activate = true}, "not both");
    expect_misuse(cli_push, (struct cli){.trial_ms = 1}, "--trial needs --canary");
}

TEST(carrying_what_is_no_library_leaves_nothing_behind)
{
    const char *folder = make_test_folder();
    struct grid_path path;
    assert_ok(grid_path_format(&path, "%s/m.so", folder));
    assert_ok(grid_file_save(path.text, grid_bytes_text("text"), 0600, GRID_SAVE_NEW));
    assert_fails(cli_carry_in(path.text, (char *[]){path.text}, 1), GRID_ERR_INVALID,
                 "no shared library");
    assert_int_equal(unlink(path.text), 0);
    assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_that_contradict_or_would_lose_a_source_are_wrong_usage),
        cmocka_unit_test(carrying_what_is_no_library_leaves_nothing_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
