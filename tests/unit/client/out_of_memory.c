/* libgrid's main operations, with each allocation failing in turn. */
#include "check.h"

#include <grid/bulletin.h>
#include <grid/job.h>
#include <grid/queue.h>

#include "allocations.h"
#include "base/bytes.h"
#include "base/status.h"
#include "fake_node.h"

/* Larger than any buffer that connecting leaves behind. */
static const char payload[20000] = "payload";
static const struct grid_bytes input = {payload, sizeof payload};

static enum grid_status check_echo(enum grid_status status, struct grid_reply **reply)
{
    if (status == GRID_OK)
        assert_true(grid_bytes_equal(grid_reply_bytes(*reply), input));
    else
        assert_null(*reply);
    grid_reply_free(*reply);
    return status;
}

static enum grid_status call(struct grid_client *client)
{
    struct grid_reply *reply;
    return check_echo(grid_call(client, "echo", input, NULL, &reply), &reply);
}

/* The operation succeeds or blames the memory, and either way the client goes on working. */
static void fail_each(enum grid_status (*operation)(struct grid_client *))
{
    each_failing_allocation {
        struct grid_client *client;
        enum grid_status status = fake_node_connect(&client);
        if (status == GRID_OK)
            status = operation(client);
        if (stop_failing_allocations() && status != GRID_OK) {
            assert_true(status == GRID_ERR_NO_MEMORY || status == GRID_ERR_UNKNOWN);
            assert_holds(grid_last_error(), "out of memory");
        } else {
            assert_ok(status);
        }
        if (client)
            assert_ok(call(client));
        grid_disconnect(client);
    }
}

TEST(connecting_and_calling)
{
    fail_each(call);
}

static enum grid_status map_three(struct grid_client *client)
{
    struct grid_map *map;
    struct grid_reply *reply;
    enum grid_status status = grid_map_open(client, "echo", NULL, &map);
    for (int i = 0; i < 3 && status == GRID_OK; i++)
        status = grid_map_put(map, input);
    for (int i = 0; i < 3 && status == GRID_OK; i++)
        status = check_echo(grid_map_next(map, GRID_FOREVER, &reply), &reply);
    grid_map_close(map);
    return status;
}

TEST(mapping)
{
    fail_each(map_three);
}

/* After a large result, fewer may start than are put, so a chunk is split. */
static enum grid_status map_small(struct grid_client *client)
{
    struct grid_map *map;
    static const char large[300 << 10];
    enum grid_status status = grid_map_open(client, "echo", NULL, &map);
    if (status == GRID_OK &&
        (status = grid_map_put(map, grid_bytes_of(large, sizeof large))) == GRID_OK)
        status = grid_map_next(map, GRID_FOREVER, NULL);
    for (uint32_t i = 0; i < 300 && status == GRID_OK; i++)
        status = grid_map_put(map, grid_bytes_of(&(uint32_t){i % 90}, 4));
    for (uint32_t i = 0; i < 300 && status == GRID_OK; i++) {
        struct grid_reply *reply;
        if ((status = grid_map_next(map, GRID_FOREVER, &reply)) == GRID_OK)
            assert_memory_equal(grid_reply_bytes(reply).data, &(uint32_t){i % 90}, 4);
        grid_reply_free(reply);
    }
    grid_map_close(map);
    return status;
}

TEST(mapping_in_chunks)
{
    fake_node_plan((struct fake_plan){0});
    fail_each(map_small);
}

static enum grid_status take_and_ack(struct grid_client *client)
{
    struct grid_message *message;
    GRID_TRY(grid_queue_take(client, "work", NULL, &message));
    assert_bytes(message->body, "work");
    return grid_message_ack(message);
}

TEST(taking_and_acking)
{
    fail_each(take_and_ack);
}

static enum grid_status send_both_kinds(struct grid_client *client)
{
    GRID_TRY(grid_bulletin_send(client, "prices", input, NULL));
    return grid_bulletin_send(client, "prices", input,
                              &(struct grid_send_options){.ordered = true});
}

TEST(sending_bulletins)
{
    fail_each(send_both_kinds);
}

static enum grid_status submit_batch(struct grid_client *client)
{
    struct grid_batch *batch;
    uint64_t id;
    GRID_TRY(grid_batch_open(client, "echo", NULL, &batch));
    enum grid_status status = grid_batch_add(batch, input, "label");
    if (status == GRID_OK)
        return grid_batch_submit(batch, &id);
    grid_batch_discard(batch);
    return status;
}

TEST(submitting_a_batch)
{
    fail_each(submit_batch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        NODE_TEST(connecting_and_calling), NODE_TEST(mapping),
        NODE_TEST(mapping_in_chunks),      NODE_TEST(taking_and_acking),
        NODE_TEST(sending_bulletins),      NODE_TEST(submitting_a_batch)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
