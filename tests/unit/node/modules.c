/* Pushing the probe module, and resolving its name to a pool. */
#include "blobs_rig.h"

#include <grid/admin.h>

#include "module/secret_key.h"
#include "node/modules/eligibility.h"
#include "node/modules/loaded.h"

static struct grid_modules modules;
static struct client client;
static struct grid_secret_key *key;
static struct grid_buffer file, signature;

static void trust_key(void)
{
    struct grid_buffer records = {0};
    struct grid_public_key public = grid_secret_key_public(key);
    assert_ok(grid_signer_plan_add(rig.runtime.registry, &public, GRID_NO_BYTES, 1, &records));
    assert_ok(grid_registry_replay_all(rig.runtime.registry, grid_buffer_bytes(&records)));
    grid_buffer_fini(&records);
}

static enum grid_status push(void)
{
    assert_ok(rig_request(&client,
                          PACKET(GRID_UPLOAD, .upload = {1, GRID_PUSH_ACTIVATE, file.end, 0,
                                                         grid_buffer_bytes(&file)}),
                          NULL));
    return rig_request(&client,
                       PACKET(GRID_PUSH, .push = {1, GRID_PUSH_ACTIVATE,
                                                  .signature = grid_buffer_bytes(&signature)}),
                       NULL);
}

static enum grid_status resolve(struct grid_pool **pool)
{
    return grid_modules_resolve(&modules, &(struct grid_task_name){TEXT("probe")}, 0, pool);
}

static int set_up(void **state)
{
    (void)state;
    init_blobs();
    modules = (struct grid_modules){0};
    assert_ok(grid_modules_init(&modules, &blobs));
    start_replica();
    rig_connect(&client, GRID_ROLE_ADMIN);
    assert_ok(grid_secret_key_generate(&key));
    assert_ok(grid_file_read(PROBE_PATH, GRID_MODULE_MAX, &file));
    grid_secret_key_sign(key, grid_buffer_bytes(&file), "a test", &signature);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    grid_secret_key_free(key);
    grid_buffer_fini(&file);
    grid_buffer_fini(&signature);
    rig_disconnect(&client);
    close_blobs();
    grid_modules_fini(&modules);
    stop_blobs();
    return 0;
}

TEST(nothing_is_run_or_stored_unless_its_signature_holds)
{
    struct grid_pool *pool;
    assert_int_equal(push(), GRID_ERR_UNTRUSTED);
    trust_key();
    file.memory[file.end / 2] ^= 1;
    assert_int_not_equal(push(), GRID_OK);
    assert_int_equal(resolve(&pool), GRID_ERR_NOT_FOUND);
    assert_int_equal(rig.runtime.exec.started_count, 0);
}

TEST(a_pushed_module_resolves_until_its_key_is_revoked)
{
    struct grid_pool *pool;
    trust_key();
    assert_ok(push());
    assert_ok(resolve(&pool));
    assert_true(pool->fd >= 0);
    grid_list_first(&rig.runtime.registry->signers, struct grid_signer, link)->revoked = true;
    grid_modules_review(&modules);
    assert_int_equal(resolve(&pool), GRID_ERR_UNTRUSTED);
}

TEST(a_module_that_cannot_run_here_needs_a_peer_of_its_architecture)
{
    struct grid_member members[] = {describe_member(1, "127.0.0.1:1"),
                                    describe_member(2, "127.0.0.1:2")};
    struct grid_pool *pool;
    struct grid_peer *peer;
    trust_key();
    assert_ok(push());
    assert_ok(resolve(&pool));
    grid_outcome_keep(&pool->unschedulable, grid_fail(GRID_ERR_MODULE, "it lacks a library"));
    members[0].architecture = TEXT("vax");
    assert_ok(grid_peer_update(&cluster, &members[0], &peer));
    assert_fails(grid_cluster_check_pool(&cluster, pool), GRID_ERR_MODULE, "lacks a library");
    assert_ok(grid_peer_update(&cluster, &members[1], &peer));
    assert_ok(grid_cluster_check_pool(&cluster, pool));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(nothing_is_run_or_stored_unless_its_signature_holds, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_pushed_module_resolves_until_its_key_is_revoked, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(
            a_module_that_cannot_run_here_needs_a_peer_of_its_architecture, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
