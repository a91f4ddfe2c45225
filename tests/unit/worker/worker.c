/* The parts of a worker that need no sandbox, on real files, threads and a real module. */
#include "check.h"

#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <unistd.h>

#include "allocations.h"
#include "base/file.h"
#include "module/attached_data_sets.h"
#include "worker/data.h"
#include "worker/linking.h"
#include "worker/scratch_cleanup.h"
#include "worker/seed.h"
#include "worker/thread_pools.h"
#include "worker/threads.h"

enum { CAP = 1 << 20 };

static const char *folder;

static int set_up(void **state)
{
    (void)state;
    folder = make_test_folder();
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    return grid_folder_remove(folder);
}

static const char *path_of(const char *name)
{
    static struct grid_path path;
    assert_ok(grid_path_format(&path, "%s/%s", folder, name));
    return path.text;
}

static void make_file(const char *name, size_t size)
{
    static uint8_t bytes[CAP];
    random_fill(bytes, size);
    assert_ok(grid_file_save(path_of(name), grid_bytes_of(bytes, size), 0600, GRID_SAVE_NEW));
}

static bool exists(const char *name)
{
    return access(path_of(name), F_OK) == 0;
}

TEST(what_the_init_hook_made_stays_and_what_tasks_left_goes)
{
    struct grid_leftovers leftovers;
    make_file("model", CAP / 2);
    assert_ok(grid_leftovers_init(&leftovers, folder, CAP));
    assert_ok(grid_folder_make(path_of("a/b"), 0700));
    make_file("a/b/small", 10);
    assert_true(grid_leftovers_limit(&leftovers));
    assert_true(exists("a/b/small") && leftovers.may_exist);
    grid_leftovers_remove(&leftovers);
    assert_true(exists("model") && !exists("a") && !leftovers.may_exist);
    tdestroy(leftovers.lasting, free);
}

TEST(a_large_leftover_goes_at_once_and_counts_for_as_long_as_it_is_open)
{
    struct grid_leftovers leftovers;
    assert_ok(grid_leftovers_init(&leftovers, folder, CAP));
    make_file("large", CAP / 2);
    int fd = open(path_of("large"), O_RDONLY);
    assert_false(grid_leftovers_limit(&leftovers));
    assert_false(exists("large"));
    close(fd);
    assert_true(grid_leftovers_limit(&leftovers));
    tdestroy(leftovers.lasting, free);
}

TEST(listing_the_init_hooks_files_fails_if_one_cannot_be_noted)
{
    make_file("model", 1);
    each_failing_allocation {
        struct grid_leftovers leftovers;
        enum grid_status status = grid_leftovers_init(&leftovers, folder, CAP);
        assert_int_equal(status, stop_failing_allocations() ? GRID_ERR_NO_MEMORY : GRID_OK);
        tdestroy(leftovers.lasting, free);
    }
}

TEST(data_sets_are_mapped_by_hash_and_found_by_name)
{
    char data[256];
    struct grid_hash_text full = grid_hash_text(&(struct grid_hash){{1}}),
                          empty = grid_hash_text(&(struct grid_hash){{2}});
    snprintf(data, sizeof data, "full@%s,empty@%s", full.text, empty.text);
    struct grid_launch launch = {.data = data, .blobs = folder};
    assert_fails(grid_data_map(&launch), GRID_ERR_SYSTEM, "the data set 'full'");
    assert_ok(grid_file_save(path_of(full.text), grid_bytes_text("abc"), 0400, GRID_SAVE_NEW));
    make_file(empty.text, 0);
    assert_ok(grid_data_map(&launch));
    uint32_t seen[3];
    struct grid_bytes nothing = grid_data_find("empty", &seen[1]);
    assert_bytes(grid_data_find("full", &seen[0]), "abc");
    assert_true(nothing.data && nothing.size == 0);
    assert_null(grid_data_find("other", &seen[2]).data);
    assert_true(seen[0] == 1 && seen[1] == 2 && seen[2] == GRID_SEEN_ABSENCE);
}

TEST(seeding_differs_each_time_and_a_task_can_still_seed_for_itself)
{
    long drawn[2][3];
    for (size_t i = 0; i < 2; i++) {
        assert_ok(grid_seed_generators());
        drawn[i][0] = random() << 31 | random();
        drawn[i][1] = lrand48() << 31 | lrand48();
        srandom(7);
        drawn[i][2] = random();
    }
    assert_true(drawn[0][0] != drawn[1][0] && drawn[0][1] != drawn[1][1]);
    assert_int_equal(drawn[0][2], drawn[1][2]);
}

static int pool_size;

static int get_pool_size(void)
{
    return pool_size;
}

static void set_pool_size(int size)
{
    pool_size = size;
}

TEST(thread_pools_get_the_slots_and_go_back_to_their_saved_size)
{
    struct grid_thread_pools pools = {{{get_pool_size, set_pool_size}}, 1};
    setenv("OMP_NUM_THREADS", "64", 1);
    grid_thread_pools_announce(3);
    assert_string_equal(getenv("OMP_NUM_THREADS"), "3");
    pool_size = 3;
    grid_thread_pools_save(&pools);
    pool_size = 8;
    grid_thread_pools_restore(&pools);
    assert_int_equal(pool_size, 3);
}

static void *read_pipe(void *fd)
{
    return read(*(int *)fd, &(char){0}, 1) == 0 ? NULL : fd;
}

TEST(a_thread_that_waits_for_outside_events_does_not_settle_unless_it_is_known)
{
    struct grid_buffer known = {0};
    pthread_t thread;
    int fds[2];
    grid_threads_list(&known);
    assert_int_equal(pipe(fds), 0);
    assert_int_equal(pthread_create(&thread, NULL, read_pipe, fds), 0);
    assert_true(grid_threads_exist());
    assert_false(grid_threads_settle(&known));
    grid_threads_list(&known);
    assert_true(grid_threads_settle(&known));
    close(fds[1]);
    pthread_join(thread, NULL);
    close(fds[0]);
    grid_buffer_fini(&known);
}

TEST(a_module_is_loaded_with_an_entry_for_each_task)
{
    int fd = open(PROBE_PATH, O_RDONLY);
    each_failing_allocation {
        struct grid_loaded_module loaded = {0};
        enum grid_status status = grid_loaded_module_open(&loaded, fd);
        if (status == GRID_OK)
            status = grid_loaded_module_load(&loaded, PROBE_PATH);
        if (stop_failing_allocations()) {
            assert_fails(status, GRID_ERR_NO_MEMORY, "out of memory");
        } else {
            assert_ok(status);
            const struct grid_manifest_task *nap =
                grid_manifest_find(&loaded.manifest, grid_bytes_text("nap"));
            assert_true(loaded.entries[nap - loaded.manifest.tasks] ==
                        grid_loaded_module_find(&loaded, "grid_entry_nap"));
            assert_ok(grid_linking_check_file(loaded.file));
        }
        free((void *)loaded.entries);
        grid_manifest_fini(&loaded.manifest);
        grid_unmap_file(loaded.file);
    }
    close(fd);
}

TEST(a_file_that_cannot_be_loaded_is_refused_with_the_reason)
{
    make_file("noise.so", 4096);
    assert_fails(grid_loaded_module_load(&(struct grid_loaded_module){0}, path_of("noise.so")),
                 GRID_ERR_MODULE, "invalid ELF header");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(what_the_init_hook_made_stays_and_what_tasks_left_goes,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_large_leftover_goes_at_once_and_counts_for_as_long_as_it_is_open, set_up, tear_down),
        cmocka_unit_test_setup_teardown(listing_the_init_hooks_files_fails_if_one_cannot_be_noted,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(data_sets_are_mapped_by_hash_and_found_by_name, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(
            seeding_differs_each_time_and_a_task_can_still_seed_for_itself, set_up, tear_down),
        cmocka_unit_test_setup_teardown(thread_pools_get_the_slots_and_go_back_to_their_saved_size,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_thread_that_waits_for_outside_events_does_not_settle_unless_it_is_known, set_up,
            tear_down),
        cmocka_unit_test_setup_teardown(a_module_is_loaded_with_an_entry_for_each_task, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_file_that_cannot_be_loaded_is_refused_with_the_reason,
                                        set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
