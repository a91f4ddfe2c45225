#include "deploy/cli/commands.h"

#include "check.h"

/* A mistyped name in a row would only leave the option out. */
TEST(every_option_that_a_command_names_exists)
{
    cli_each_command (command) {
        struct grid_option table[CLI_OPTIONS_MAX];
        size_t named_count = *command->options != '\0', count = 0;
        for (const char *at = command->options; *at; at++)
            named_count += *at == ' ';
        cli_command_options(&(struct cli_command){.options = command->options}, table);
        while (table[count].name)
            count++;
        assert_int_equal(count, named_count + 2); /* with --credential and --help */
    }
}

TEST(each_command_has_its_own_name_and_an_example_of_itself)
{
    cli_each_command (command) {
        assert_holds(command->example, command->name);
        cli_each_command (other)
            assert_true(other == command || strcmp(other->name, command->name) != 0);
    }
}

static void expect_misuse(const char *line, const char *message)
{
    struct cli cli = {0};
    struct grid_argv arguments = {0};
    size_t count = 0;
    grid_argv_add_words(&arguments, line);
    char **array = grid_argv_array(&arguments);
    while (array[count])
        count++;
    assert_fails(cli_dispatch(&cli, array, count), GRID_ERR_INVALID, message);
    assert_true(cli.misused);
    grid_argv_fini(&arguments);
}

TEST(wrong_usage_is_refused_before_a_node_is_needed)
{
    expect_misuse("cache gte", "cache get");
    expect_misuse("--timeout 5s call", "usage: grid call");
    expect_misuse("version 3", "unexpected argument '3'");
    expect_misuse("job cancel --task=", "--task is empty");
    expect_misuse("job cancel --state=", "--state is empty");
    expect_misuse("completion fish", "unknown shell 'fish'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_option_that_a_command_names_exists),
        cmocka_unit_test(each_command_has_its_own_name_and_an_example_of_itself),
        cmocka_unit_test(wrong_usage_is_refused_before_a_node_is_needed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
