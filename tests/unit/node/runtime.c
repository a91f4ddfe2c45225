/* A node's hold on its data folder. */
#include "check.h"

#include <unistd.h>

#include "node/runtime/runtime.h"

static struct grid_config config;

static bool exists(const char *name)
{
    struct grid_path path;
    assert_ok(grid_path_format(&path, "%s/%s", config.data.text, name));
    return access(path.text, F_OK) == 0;
}

static int set_up(void **state)
{
    (void)state;
    config = (struct grid_config){0};
    assert_ok(grid_config_init(&config, &(struct grid_settings){.no_sandbox = true},
                               make_test_folder(), NULL, NULL));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    assert_ok(grid_folder_remove(config.data.text));
    grid_config_fini(&config);
    return 0;
}

TEST(a_second_node_is_refused_and_disturbs_nothing)
{
    struct grid_runtime first = {.config = &config, .lock_fd = -1}, second = first;
    assert_ok(grid_data_folder_claim(&first));
    assert_fails(grid_data_folder_claim(&second), GRID_ERR_CONFLICT, "already running");
    grid_data_folder_release(&second);
    assert_true(exists(GRID_PID_NAME));
    grid_data_folder_release(&first);
    assert_false(exists(GRID_PID_NAME));
}

TEST(what_the_last_node_left_in_scratch_is_cleared)
{
    struct grid_runtime runtime = {.config = &config, .lock_fd = -1};
    struct grid_path left;
    assert_ok(grid_path_format(&left, "%s/7", config.scratch.text));
    assert_ok(grid_folder_make(config.scratch.text, 0700));
    assert_ok(grid_folder_make(left.text, 0700));
    assert_ok(grid_data_folder_claim(&runtime));
    assert_true(exists("scratch") && !exists("scratch/7"));
    grid_data_folder_release(&runtime);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_second_node_is_refused_and_disturbs_nothing, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(what_the_last_node_left_in_scratch_is_cleared, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
