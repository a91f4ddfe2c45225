/* Both sides of a ring, with a thread for the worker. */
#include "check.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "ring/ring.h"

enum { TASK_COUNT = 200000 };

static struct grid_ring node, worker;
static uint8_t run_counts[TASK_COUNT];

static int set_up(void **state)
{
    int fd;
    (void)state;
    worker = node = (struct grid_ring){0};
    assert_ok(grid_ring_create(&node, &fd));
    assert_ok(grid_ring_attach(&worker, fd, eventfd(0, EFD_NONBLOCK)));
    return close(fd);
}

static int tear_down(void **state)
{
    (void)state;
    grid_ring_fini(&node);
    grid_ring_fini(&worker);
    return close(worker.wake_fd);
}

/* Mostly small, and now and then so large that few fit at once. */
static size_t size_for(uint32_t task, uint32_t salt)
{
    uint32_t mixed = (task + salt) * 2654435761U;
    return sizeof task + (mixed % 9973 == 0  ? (size_t)40 << 20
                          : mixed % 101 == 0 ? 200000
                                             : mixed % 200);
}

/* A body starts with its task's number and ends with that number's low byte. */
static struct grid_bytes stamp(uint8_t *body, uint32_t task, size_t size)
{
    memcpy(body, &task, sizeof task);
    body[size] = (uint8_t)task;
    return grid_bytes_of(body, size + 1);
}

static bool is_stamped(struct grid_bytes body, uint32_t task, size_t size)
{
    return body.size == size + 1 && memcmp(body.data, &task, sizeof task) == 0 &&
           ((const uint8_t *)body.data)[size] == (uint8_t)task;
}

static void *work(void *unused)
{
    for (struct grid_order order; grid_ring_next(&worker, &order);) {
        uint32_t task = order.caller;
        bool intact = is_stamped(grid_bytes_of(worker.inputs + order.offset, order.size), task,
                                 size_for(task, 0));
        run_counts[task]++;
        stamp(grid_ring_reserve(&worker, size_for(task, 1) + 1), task, size_for(task, 1));
        grid_ring_finish(&worker, intact ? GRID_OK : GRID_ERR_TASK, size_for(task, 1) + 1);
    }
    return unused;
}

/* A lost wake-up on either side would show as the timeout here. */
static bool sleep_until_done(void)
{
    eventfd_t count;
    grid_ring_wake_worker(&node);
    bool woken = node.head == node.tail ||
                 !grid_ring_node_sleeps(&node, node.head + random_below(node.tail - node.head)) ||
                 poll(&(struct pollfd){worker.wake_fd, POLLIN, 0}, 1, 30000) == 1;
    eventfd_read(worker.wake_fd, &count);
    grid_ring_node_wakes(&node);
    return woken;
}

TEST(each_task_runs_once_and_intact_though_entries_are_taken_back)
{
    static uint8_t body[41 << 20];
    pthread_t thread;
    size_t wrong_count = 0, taken_back_count = 0;
    assert_int_equal(pthread_create(&thread, NULL, work, NULL), 0);
    for (uint32_t next = 0, collected = 0; collected < TASK_COUNT;) {
        for (size_t n = random_below(1500); n > 0 && next < TASK_COUNT; n--, next++)
            if (!grid_ring_offer(&node, (struct grid_order){.caller = next},
                                 stamp(body, next, size_for(next, 0))))
                break;
        grid_ring_wake_worker(&node);
        for (size_t n = random_below(300); n > 0 && grid_ring_take_back(&node);
             n--, taken_back_count++)
            next--;
        wrong_count += !sleep_until_done();
        for (; grid_ring_head_state(&node) == GRID_ENTRY_DONE; node.head++, collected++) {
            enum grid_status status;
            struct grid_bytes result;
            wrong_count += !grid_ring_result(&node, &status, &result) || status != GRID_OK ||
                           !is_stamped(result, collected, size_for(collected, 1));
        }
        grid_ring_release(&node);
    }
    node.control->retiring = 1;
    grid_ring_wake_worker(&node);
    pthread_join(thread, NULL);
    assert_int_equal(wrong_count, 0);
    assert_true(taken_back_count > 0);
    for (size_t i = 0; i < TASK_COUNT; i++)
        assert_int_equal(run_counts[i], 1);
}

TEST(the_node_sees_which_entry_was_running)
{
    struct grid_order order;
    assert_true(grid_ring_offer(&node, (struct grid_order){.task = 5}, grid_bytes_text("first")));
    assert_true(grid_ring_offer(&node, (struct grid_order){.task = 6}, grid_bytes_text("second")));
    assert_int_equal(grid_ring_head_state(&node), GRID_ENTRY_QUEUED);
    assert_true(grid_ring_next(&worker, &order));
    assert_string_equal((const char *)worker.inputs + order.offset, "first");
    assert_int_equal(grid_ring_head_state(&node), GRID_ENTRY_RUNNING);
    assert_true(grid_ring_take_back(&node));
    assert_false(grid_ring_take_back(&node));
}

TEST(whatever_a_worker_writes_the_node_reads_only_the_result_area)
{
    assert_true(grid_ring_offer(&node, (struct grid_order){0}, GRID_NO_BYTES));
    struct grid_ring_entry *entry = &worker.control->entries[node.head];
    size_t accepted_count = 0;
    for (int round = 0; round < 200000; round++) {
        entry->result = random_u64() >> (6 + random_below(4));
        enum grid_status status;
        struct grid_bytes body;
        if (!grid_ring_result(&node, &status, &body))
            continue;
        accepted_count++;
        assert_true(status == GRID_OK || status == GRID_ERR_TASK);
        assert_true((const uint8_t *)body.data + body.size <= node.results + GRID_RING_AREA_SIZE);
    }
    assert_true(accepted_count > 0);
    entry->word = UINT64_MAX;
    assert_int_equal(grid_ring_head_state(&node), GRID_ENTRY_EMPTY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            each_task_runs_once_and_intact_though_entries_are_taken_back, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_node_sees_which_entry_was_running, set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            whatever_a_worker_writes_the_node_reads_only_the_result_area, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
