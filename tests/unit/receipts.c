/* What the broker remembers of requests. */
#include "broker_rig.h"

#include "service/broker_internal.h"

static void put_as(uint64_t sequence)
{
    struct grid_buffer postings = {0};
    grid_codec_append(&postings, GRID_LAYOUT(GRID_POSTING), &(struct grid_posting){0});
    grid_broker_serve(f.broker, &(struct grid_asker){f.patrons[0], 1, sequence},
                      &(struct grid_packet){
                          GRID_QUEUE_PUT,
                          {sequence},
                          .queue_put = {0, grid_bytes_text("q"), grid_buffer_bytes(&postings)}});
    commit();
    grid_buffer_fini(&postings);
}

TEST(a_request_whose_receipt_went_for_lack_of_room_does_not_take_effect_again)
{
    static const char large[1 << 20];
    put_as(1);
    put_as(1);
    assert_int_equal(f.status, GRID_OK);
    for (uint64_t sequence = 2; sequence < 70; sequence++)
        grid_patron_keep_receipt(f.broker, &(struct grid_asker){f.patrons[0], 1, sequence}, 0,
                                 GRID_OK, grid_bytes_of(large, sizeof large), false);
    put_as(1);
    assert_int_equal(f.status, GRID_ERR_UNKNOWN);
    assert_int_equal(count_rows(GRID_RECORD_MESSAGE, GRID_RECORD_MESSAGE), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(a_request_whose_receipt_went_for_lack_of_room_does_not_take_effect_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
