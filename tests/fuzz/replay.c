/* Drives a target without libFuzzer: its seeds, damaged copies of them, and the files named.
 * usage: fuzz_TARGET COPIES_OF_A_SEED [FILE...] */
#include "../unit/check.h"

#include "base/file.h"
#include "fuzz.h"

static unsigned long copy_count;
static char **paths;

static void expect_accepted(struct grid_bytes seed)
{
    if (!fuzz_check(seed))
        fail_msg("a seed of part '%.1s' is refused: %s", (const char *)seed.data,
                 grid_last_error());
}

static void damage(struct grid_bytes seed)
{
    struct grid_buffer copy = {0};
    for (unsigned long i = 0; i < copy_count && seed.size > 1; i++) {
        grid_buffer_clear(&copy);
        grid_buffer_append(&copy, seed);
        for (size_t flips = 1 + random_below(2); flips > 0; flips--)
            copy.memory[1 + random_below(seed.size - 1)] ^= (uint8_t)(1 << random_below(8));
        fuzz_check(grid_bytes_of(copy.memory, i % 4 ? seed.size : random_below(seed.size)));
    }
    grid_buffer_fini(&copy);
}

TEST(every_seed_is_accepted)
{
    fuzz_each_seed(expect_accepted);
}

TEST(damaged_seeds_show_no_fault)
{
    fuzz_each_seed(damage);
}

TEST(inputs_that_once_showed_a_fault_show_none)
{
    for (char **path = paths; *path; path++) {
        struct grid_buffer input = {0};
        assert_ok(grid_file_read(*path, GRID_SMALL_FILE_MAX, &input));
        fuzz_check(grid_buffer_bytes(&input));
        grid_buffer_fini(&input);
    }
}

int main(int argc, char **argv)
{
    assert(argc > 1);
    copy_count = strtoul(argv[1], NULL, 10);
    paths = argv + 2;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_seed_is_accepted),
        cmocka_unit_test(damaged_seeds_show_no_fault),
        cmocka_unit_test(inputs_that_once_showed_a_fault_show_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
