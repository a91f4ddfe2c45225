/* Records that no broker writes, as a backup may hold them. */
#include "broker_rig.h"

#include "service/broker_internal.h"

static enum grid_status load(uint64_t id, const char *layout, const void *fields)
{
    struct grid_buffer body = {0};
    grid_codec_append(&body, layout, fields);
    enum grid_status status =
        grid_broker_load(f.broker, (struct grid_record){id, grid_buffer_bytes(&body)});
    grid_buffer_fini(&body);
    return status;
}

static enum grid_status load_message(struct grid_stored_message stored)
{
    static uint64_t serial = 1 << 20;
    return load(grid_record_id(GRID_RECORD_MESSAGE, ++serial), GRID_LAYOUT(GRID_STORED_MESSAGE),
                &stored);
}

static uint64_t serial_of_new_job(size_t item_count)
{
    return submit_job(item_count, "") & GRID_SERIAL_MASK;
}

TEST(an_impossible_message_is_refused)
{
    struct grid_bytes channel = grid_bytes_text("q");
    uint64_t single = serial_of_new_job(1), batch = serial_of_new_job(2);
    assert_ok(load_message((struct grid_stored_message){.channel = channel}));
    assert_ok(load_message((struct grid_stored_message){.job = batch}));
    const struct grid_stored_message impossible[] = {
        {.channel = channel, .finished_at = 1},
        {.channel = channel, .status = GRID_STATUS_COUNT},
        {.channel = channel, .size = GRID_FRAME_MAX + 1},
        {.job = batch, .expires_at = 1},
        {.job = single},
        {.job = batch + 1000}};
    for (size_t i = 0; i < GRID_COUNT(impossible); i++)
        assert_int_equal(load_message(impossible[i]), GRID_ERR_DAMAGED);
}

TEST(a_state_cannot_make_a_message_into_a_job)
{
    const char *layout = GRID_LAYOUT(GRID_STORED_STATE);
    assert_ok(load(grid_record_id(GRID_RECORD_STATE, 1), layout,
                   &(struct grid_stored_state){.flags = GRID_QUEUED_IN_ORDER}));
    assert_int_equal(load(grid_record_id(GRID_RECORD_STATE, 2), layout,
                          &(struct grid_stored_state){.flags = GRID_QUEUED_JOB}),
                     GRID_ERR_DAMAGED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(an_impossible_message_is_refused),
        RIGGED(a_state_cannot_make_a_message_into_a_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
