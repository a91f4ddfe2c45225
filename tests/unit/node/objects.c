/* Objects as a client on another machine sees them: written and read in pieces, held and freed. */
#include "cluster_rig.h"

#include "node/objects/objects.h"

static struct grid_objects objects;
static struct client writer, reader;

static struct grid_bytes bytes_of(const struct grid_reference *reference)
{
    return grid_bytes_of(reference, sizeof *reference);
}

/* Its hold has the number of the client's last request. */
static enum grid_status create(uint64_t size, struct grid_reference *reference)
{
    struct grid_bytes body;
    GRID_TRY(rig_request(&writer, PACKET(GRID_OBJECT_CREATE, .object_create = {size}), &body));
    return grid_reference_read(body, reference);
}

static enum grid_status write_piece(uint64_t hold, uint64_t offset, const char *text)
{
    return rig_request(&writer,
                       PACKET(GRID_OBJECT_WRITE, .object_write = {hold, offset, TEXT(text)}), NULL);
}

static uint64_t put(const char *text, struct grid_reference *reference)
{
    assert_ok(create(strlen(text), reference));
    uint64_t hold = writer.sequence;
    assert_ok(write_piece(hold, 0, text));
    return hold;
}

static enum grid_status read_piece(const struct grid_reference *reference, uint64_t offset,
                                   uint64_t size, struct grid_bytes *body)
{
    return rig_request(&reader,
                       PACKET(GRID_OBJECT_READ, .object_read = {offset, size, bytes_of(reference)}),
                       body);
}

static void release(struct client *client, uint64_t hold)
{
    assert_ok(rig_request(client, PACKET(GRID_OBJECT_RELEASE, .object_release = {hold}), NULL));
}

static int set_up(void **state)
{
    (void)state;
    static const struct grid_store store;
    init_cluster(&store);
    objects = (struct grid_objects){0};
    assert_ok(grid_objects_init(&objects, &cluster));
    lead_cluster();
    rig.config.object_memory = 10;
    rig.config.object_disk = 20;
    rig_connect(&writer, GRID_ROLE_CLIENT);
    rig_connect(&reader, GRID_ROLE_CLIENT);
    return 0;
}

/* grid_objects_fini asserts that the ends of the sessions have freed everything. */
static int tear_down(void **state)
{
    (void)state;
    rig_disconnect(&writer);
    rig_disconnect(&reader);
    leave_cluster();
    rig_run_until(grid_objects_wind_down(&objects));
    grid_objects_fini(&objects);
    grid_cluster_fini(&cluster);
    rig_stop();
    return 0;
}

TEST(an_object_lasts_as_long_as_any_hold)
{
    struct grid_reference reference;
    struct grid_bytes body;
    uint64_t first = put("prices", &reference);
    assert_ok(rig_request(&reader, PACKET(GRID_OBJECT_HOLD, .object_hold = {bytes_of(&reference)}),
                          NULL));
    uint64_t second = reader.sequence;
    release(&writer, first);
    release(&writer, second); /* which is not its own */
    assert_ok(read_piece(&reference, 1, 4, &body));
    assert_bytes(body, "rice");
    release(&reader, second);
    assert_fails(read_piece(&reference, 1, 4, NULL), GRID_ERR_EXPIRED, "lost");
    assert_int_equal(objects.memory_size, 0);
}

TEST(only_the_whole_reference_finds_it)
{
    struct grid_reference reference;
    put("prices", &reference);
    for (size_t bit = 0; bit < 8 * sizeof reference.key; bit++) {
        struct grid_reference other = reference;
        other.key[bit / 64] ^= 1ULL << bit % 64;
        assert_fails(read_piece(&other, 0, 1, NULL), GRID_ERR_EXPIRED, "lost");
    }
    assert_fails(read_piece(&reference, 6, 1, NULL), GRID_ERR_INVALID, "not in the object");
    assert_fails(read_piece(&reference, 1, UINT64_MAX, NULL), GRID_ERR_INVALID, "too large");
    reference.size++;
    assert_fails(read_piece(&reference, 6, 1, NULL), GRID_ERR_EXPIRED, "lost");
}

TEST(it_is_written_once_and_in_order)
{
    struct grid_reference reference;
    struct grid_bytes body;
    assert_ok(create(6, &reference));
    uint64_t hold = writer.sequence;
    assert_fails(write_piece(hold, 1, "r"), GRID_ERR_INVALID, "next");
    assert_fails(write_piece(hold, 0, "pricing"), GRID_ERR_INVALID, "next");
    assert_ok(write_piece(hold, 0, "pri"));
    assert_int_not_equal(read_piece(&reference, 0, 6, NULL), GRID_OK);
    assert_ok(write_piece(hold, 3, "ces"));
    assert_fails(write_piece(hold, 0, "x"), GRID_ERR_INVALID, "next");
    assert_ok(read_piece(&reference, 0, 6, &body));
    assert_bytes(body, "prices");
}

TEST(what_does_not_fit_in_memory_goes_to_disk_until_that_is_full)
{
    struct grid_reference in_memory, on_disk, refused;
    struct grid_bytes body;
    put("12345678", &in_memory);
    uint64_t hold = put("this has sixteen", &on_disk);
    assert_true(objects.memory_size == 8 && objects.disk_size == 16);
    assert_fails(create(5, &refused), GRID_ERR_FULL, "no room");
    assert_fails(create(21, &refused), GRID_ERR_LIMIT, "--object-disk");
    assert_fails(create(0, &refused), GRID_ERR_INVALID, "empty");
    assert_ok(read_piece(&on_disk, 9, 7, &body));
    assert_bytes(body, "sixteen");
    release(&writer, hold);
    assert_ok(create(20, &on_disk));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(an_object_lasts_as_long_as_any_hold, set_up, tear_down),
        cmocka_unit_test_setup_teardown(only_the_whole_reference_finds_it, set_up, tear_down),
        cmocka_unit_test_setup_teardown(it_is_written_once_and_in_order, set_up, tear_down),
        cmocka_unit_test_setup_teardown(what_does_not_fit_in_memory_goes_to_disk_until_that_is_full,
                                        set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
