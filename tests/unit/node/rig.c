#include "rig.h"

#include <sodium.h>

#include "base/log.h"
#include "node/server/connection.h"

struct rig rig;

static void on_started(struct grid_runtime *runtime, enum grid_status status)
{
    assert(status == GRID_OK);
    runtime->state = GRID_MAX(runtime->state, GRID_NODE_SERVING);
}

static void on_stop(struct grid_runtime *runtime)
{
    runtime->state = GRID_NODE_DRAINING;
}

static void ignore(struct grid_server *server)
{
    (void)server;
}

static enum grid_status on_worker_started(struct grid_exec *exec, struct grid_worker *worker,
                                          int fd, void **session)
{
    (void)exec;
    return grid_session_open_for_worker(&rig.server, worker, fd, session);
}

static void on_worker_ended(void *session)
{
    grid_session_end(session, GRID_OK);
}

static void on_before_sleep(uv_prepare_t *handle)
{
    (void)handle;
    grid_exec_step(&rig.runtime.exec);
    bool has_more = rig.step && rig.step();
    has_more |= grid_server_flush(&rig.server);
    has_more |= grid_server_step(&rig.server);
    uint64_t now_ms = grid_now_ms(), latest_ms = grid_exec_before_sleep(&rig.runtime.exec);
    grid_timers_arm(&rig.runtime.timers, now_ms, has_more ? 0 : GRID_MIN(latest_ms, now_ms + 1));
}

void rig_turn(void)
{
    uv_run(&rig.runtime.loop, UV_RUN_ONCE);
    grid_exec_after_sleep(&rig.runtime.exec);
}

void rig_start(void)
{
    static const struct grid_runtime_hooks runtime_hooks = {on_started, on_stop};
    static const struct grid_server_hooks server_hooks = {ignore, ignore};
    struct grid_settings settings = {.slots = 1, .no_sandbox = true, .log_level = "error"};
    rig = (struct rig){.runtime.exec = {on_worker_started, on_worker_ended}};
    signal(SIGPIPE, SIG_IGN);
    assert_true(sodium_init() >= 0);
    assert_ok(grid_config_init(&rig.config, &settings, make_test_folder(), NULL, NULL));
    assert_ok(grid_runtime_init(&rig.runtime, &rig.config, &runtime_hooks));
    assert_ok(grid_registry_new(NULL, 0, &rig.runtime.registry));
    assert_ok(grid_server_init(&rig.server, &rig.runtime, &server_hooks));
    rig.server.connection_max = SIZE_MAX;
    uv_prepare_init(&rig.runtime.loop, &rig.before_sleep);
    uv_prepare_start(&rig.before_sleep, on_before_sleep);
}

void rig_close(void)
{
    rig.runtime.state = GRID_NODE_CLOSING;
    grid_server_close(&rig.server);
    rig_run_until(grid_exec_wind_down(&rig.runtime.exec));
}

void rig_stop(void)
{
    uv_close((uv_handle_t *)&rig.before_sleep, NULL);
    grid_runtime_close(&rig.runtime);
    uv_run(&rig.runtime.loop, UV_RUN_DEFAULT);
    grid_server_fini(&rig.server);
    grid_runtime_fini(&rig.runtime);
    assert_ok(grid_folder_remove(rig.config.data.text));
    grid_config_fini(&rig.config);
}

static void write_all(struct client *client, struct grid_bytes bytes)
{
    for (size_t taken;; rig_turn()) {
        assert_ok(grid_channel_write(&client->channel, bytes, &taken));
        bytes = grid_bytes_from(bytes, taken);
        if (bytes.size == 0 && !grid_channel_blocked(&client->channel))
            return;
    }
}

void rig_connect(struct client *client, enum grid_role role)
{
    int ends[2];
    uint8_t id[GRID_CLIENT_ID_SIZE];
    random_fill(id, sizeof id);
    *client = (struct client){0};
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends), 0);
    assert_ok(grid_channel_init(&client->channel, ends[0], NULL));
    grid_connection_accept(&rig.server, ends[1], NULL);
    struct grid_connection *connection =
        grid_list_last(&rig.server.ungreeted, struct grid_connection, link);
    rig_send(client, PACKET(GRID_HELLO, .hello = {GRID_PROTOCOL_VERSION, {id, sizeof id}}));
    rig_run_until(connection->session);
    client->session = connection->session;
    client->session->identity.role = role;
}

void rig_disconnect(struct client *client)
{
    grid_channel_fini(&client->channel);
    grid_buffer_fini(&client->inbox);
}

uint64_t rig_send(struct client *client, struct grid_packet *packet)
{
    struct grid_buffer frame = {0};
    if (grid_packet_kinds[packet->type].right)
        packet->envelope.sequence = ++client->sequence;
    if (grid_packet_kinds[packet->type].lane == GRID_LANE_CONTROL)
        grid_channel_send(&client->channel, packet);
    else
        grid_packet_encode(&frame, packet);
    write_all(client, grid_buffer_bytes(&frame));
    grid_buffer_fini(&frame);
    return client->sequence;
}

/* A GOODBYE is given too, and the other packets of the control lane are passed over. */
struct grid_packet rig_receive(struct client *client)
{
    struct grid_frame frame;
    struct grid_packet packet;
    while (grid_frame_take(&client->inbox, GRID_FRAME_MAX, &frame) != GRID_OK) {
        rig_turn();
        enum grid_status status = grid_channel_read(&client->channel);
        while (grid_channel_take(&client->channel, &client->inbox, &frame) == GRID_OK) {
            assert_ok(grid_packet_decode(frame, GRID_LANE_CONTROL, &packet));
            if (packet.type == GRID_GOODBYE)
                return packet;
        }
        assert_ok(status);
    }
    assert_ok(grid_packet_decode(frame, GRID_LANE_ORDERED, &packet));
    return packet;
}

/* Only a node may send a ROOM. */
bool rig_is_quiet(struct client *client)
{
    uint64_t sequence = rig_send(client, PACKET(GRID_ROOM));
    struct grid_packet packet = rig_receive(client);
    return packet.type == GRID_REPLY && packet.reply.sequence == sequence;
}

enum grid_status rig_request(struct client *client, struct grid_packet *packet,
                             struct grid_bytes *body)
{
    uint64_t sequence = rig_send(client, packet);
    struct grid_packet answer = rig_receive(client);
    assert_true(answer.type == GRID_REPLY && answer.reply.sequence == sequence);
    if (body)
        *body = answer.reply.body;
    return answer.reply.status == GRID_OK ? GRID_OK
                                          : grid_fail((enum grid_status)answer.reply.status, "%.*s",
                                                      GRID_SHOW(answer.reply.body));
}
