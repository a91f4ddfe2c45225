/* The workloads of grid bench that go through the store. */
#include "bench.h"

#include <pthread.h>

#include "base/clock.h"

#define CHANNEL "grid.bench"

enum {
    CONNECTION_COUNT = 16,
    DEPTH = 64,
    BATCH_COUNT = 300000,
    SINGLE_COUNT = 100000,
    WINDOW = 4096
};

/* One connection and its thread. Each takes what any has put, so only the sum of their checksums is
 * zero. */
struct connection {
    struct grid_client *client;
    pthread_t thread;
    size_t depth, held_count;
    bool joins_acks; /* to the next take */
    struct grid_message *held[DEPTH];
    uint64_t serial, checksum, begin_ns;
    double rate;
    struct grid_outcome outcome;
};

static uint64_t scramble(uint64_t serial)
{
    serial *= 0xff51afd7ed558ccd;
    return (serial ^ serial >> 33) * 0xc4ceb9fe1a85ec53;
}

static enum grid_status read_payload(struct grid_bytes bytes, uint64_t *serial)
{
    struct cli_payload got;
    if (!grid_bytes_to_array(bytes, &got, sizeof got) || !cli_payload_is(bytes, got.words[0]))
        return grid_fail(GRID_ERR_TASK, "what came back is not a payload of the benchmark's");
    *serial = got.words[0];
    return GRID_OK;
}

static enum grid_status ack_held(struct connection *connection)
{
    size_t count = connection->held_count;
    connection->held_count = 0;
    return grid_message_ack_batch(connection->held, count);
}

static enum grid_status cycle(struct connection *connection)
{
    struct cli_payload payloads[DEPTH];
    struct grid_message sent[DEPTH];
    for (size_t i = 0; i < connection->depth; i++) {
        sent[i] =
            (struct grid_message){.body = cli_payload_fill(&payloads[i], ++connection->serial)};
        connection->checksum += scramble(connection->serial);
    }
    GRID_TRY(grid_queue_put_batch(connection->client, CHANNEL, sent, connection->depth));
    GRID_TRY(grid_queue_ack_and_take_batch(connection->client, CHANNEL, NULL, connection->held,
                                           connection->depth, &connection->held_count));
    if (connection->held_count != connection->depth)
        return grid_fail(GRID_ERR_CONFLICT, "something else takes from " CHANNEL);
    for (size_t i = 0; i < connection->held_count; i++) {
        uint64_t serial;
        GRID_TRY(read_payload(connection->held[i]->body, &serial));
        connection->checksum -= scramble(serial);
    }
    return connection->joins_acks ? GRID_OK : ack_held(connection);
}

static enum grid_status time_cycles(struct connection *connection)
{
    while (grid_now_ns() < connection->begin_ns)
        GRID_TRY(cycle(connection));
    uint64_t begin_ns = grid_now_ns(), count = 0;
    for (; count == 0 || grid_now_ns() < connection->begin_ns + CLI_MEASURED_NS;
         count += connection->depth)
        GRID_TRY(cycle(connection));
    connection->rate = (double)count * 1e9 / (double)(grid_now_ns() - begin_ns);
    return ack_held(connection);
}

static void *run_connection(void *argument)
{
    struct connection *connection = argument;
    grid_outcome_keep(&connection->outcome, time_cycles(connection));
    return NULL;
}

static enum grid_status run_connections(struct connection *connections, size_t depth,
                                        bool joins_acks, double *rate)
{
    uint64_t begin_ns = grid_now_ns() + CLI_WARM_UP_NS;
    size_t count = 0;
    for (; count < CONNECTION_COUNT; count++) {
        connections[count].depth = depth;
        connections[count].joins_acks = joins_acks;
        connections[count].begin_ns = begin_ns;
        if (pthread_create(&connections[count].thread, NULL, run_connection, &connections[count]) !=
            0)
            break;
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(connections[i].thread, NULL);
    for (size_t i = 0; i < count; i++) {
        GRID_TRY(grid_outcome_raise(&connections[i].outcome));
        *rate += connections[i].rate;
    }
    return count == CONNECTION_COUNT ? GRID_OK
                                     : grid_fail(GRID_ERR_SYSTEM, "cannot start a thread");
}

/* Behind a backlog it takes other messages than it puts, so the checksums cannot add up to zero. */
static enum grid_status measure_connections(struct cli_bench *bench, struct connection *connections)
{
    struct grid_message *first = NULL;
    size_t backlog;
    uint64_t checksum = 0;
    for (size_t i = 0; i < CONNECTION_COUNT; i++) {
        connections[i].serial = (uint64_t)i << 40;
        GRID_TRY(grid_connect(bench->cli->credential, &connections[i].client));
    }
    grid_queue_peek(connections[0].client, CHANNEL, false, &first, 1, &backlog);
    grid_message_free(first);
    GRID_TRY(run_connections(connections, 1, false, &bench->value));
    GRID_TRY(run_connections(connections, 1, true, &bench->extras[0]));
    GRID_TRY(run_connections(connections, DEPTH, true, &bench->extras[1]));
    for (size_t i = 0; i < CONNECTION_COUNT; i++)
        checksum += connections[i].checksum;
    return checksum == 0 || backlog > 0
               ? GRID_OK
               : grid_fail(GRID_ERR_CONFLICT, "a message was lost or repeated");
}

enum grid_status cli_measure_queue(struct cli_bench *bench)
{
    static struct connection connections[CONNECTION_COUNT];
    enum grid_status status = measure_connections(bench, connections);
    for (size_t i = 0; i < CONNECTION_COUNT; i++) {
        while (connections[i].held_count > 0)
            grid_message_free(connections[i].held[--connections[i].held_count]);
        grid_disconnect(connections[i].client);
    }
    return status;
}

static enum grid_status check_result(void *next, const struct grid_job_result *result)
{
    uint64_t serial;
    if (result->status != GRID_OK)
        return grid_fail(result->status, "%s", result->reason);
    GRID_TRY(read_payload(result->output, &serial));
    return serial == (*(uint64_t *)next)++ ? GRID_OK
                                           : grid_fail(GRID_ERR_TASK, "a result is another item's");
}

static enum grid_status run_batch(struct grid_client *client, const char *task)
{
    struct grid_batch *batch;
    struct cli_payload payload;
    uint64_t id, next = 0;
    GRID_TRY(grid_batch_open(client, task, NULL, &batch));
    for (uint64_t i = 0;
         i < BATCH_COUNT && grid_batch_add(batch, cli_payload_fill(&payload, i), NULL) == GRID_OK;)
        i++;
    GRID_TRY(grid_batch_submit(batch, &id));
    GRID_TRY(grid_job_collect(client, id, GRID_FOREVER,
                              &(struct grid_collector){check_result, .context = &next}));
    return next == BATCH_COUNT ? GRID_OK
                               : grid_fail(GRID_ERR_TASK, "the batch is short of results");
}

static enum grid_status submit_singles(struct grid_client *client, const char *task, uint64_t *ids)
{
    static struct grid_future *futures[WINDOW];
    for (uint64_t i = 0; i < SINGLE_COUNT + WINDOW; i++) {
        struct grid_reply *reply;
        struct cli_payload payload;
        if (i >= WINDOW) {
            GRID_TRY(grid_future_collect(futures[i % WINDOW], &reply));
            ids[i - WINDOW] = grid_reply_job_id(reply);
            grid_reply_free(reply);
        }
        if (i < SINGLE_COUNT)
            GRID_TRY(grid_submit_start(client, task, cli_payload_fill(&payload, i), NULL,
                                       &futures[i % WINDOW]));
    }
    return GRID_OK;
}

static enum grid_status collect_one(struct grid_client *client, const uint64_t *ids,
                                    uint64_t number)
{
    return grid_job_collect(client, ids[number], GRID_FOREVER,
                            &(struct grid_collector){check_result, .context = &number});
}

/* Single jobs start in order, so the time is up when the last few have results. Every result is
 * checked after that. */
enum grid_status cli_measure_jobs(struct cli_bench *bench)
{
    enum { LAST_FEW = 64 };
    static uint64_t ids[SINGLE_COUNT];
    GRID_TRY(cli_connect(bench->cli));
    struct grid_client *client = bench->cli->client;
    const char *task = bench->cli->task ? bench->cli->task : "demo.echo";
    uint64_t begin_ns = grid_now_ns();
    GRID_TRY(run_batch(client, task));
    bench->value = BATCH_COUNT * 1e9 / (double)(grid_now_ns() - begin_ns);

    begin_ns = grid_now_ns();
    GRID_TRY(submit_singles(client, task, ids));
    for (uint64_t left = SINGLE_COUNT; left > 0; left--) {
        GRID_TRY(collect_one(client, ids, left - 1));
        if (left == SINGLE_COUNT - LAST_FEW)
            bench->extras[0] = SINGLE_COUNT * 1e9 / (double)(grid_now_ns() - begin_ns);
    }
    return GRID_OK;
}
