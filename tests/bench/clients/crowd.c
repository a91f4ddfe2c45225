/* usage: crowd put|echo|call|take COUNT SIZE
 *
 * Makes so many requests at once, each on a thread of its own, whose bodies or replies have this
 * size. It stops itself before it sends them, and again before it has read the replies to calls
 * or takes. In the end it prints how many were refused, as one JSON object. */
#include <grid/queue.h>

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "../peers/measure.h"

enum { COUNT_MAX = 1024 };

static struct grid_client *client;
static struct grid_bytes body, size_text;
static atomic_long refused_count;
static const char *verb;

static enum grid_status operate(void)
{
    struct grid_reply *reply;
    struct grid_message *message;
    enum grid_status status;
    if (strcmp(verb, "put") == 0)
        return grid_queue_put(client, "crowd", &(struct grid_message){.body = body});
    if (strcmp(verb, "take") == 0) {
        struct grid_take_options options = {.wait_ms = GRID_FOREVER};
        REQUIRE(grid_queue_take(client, "flood.0", &options, &message) == GRID_OK);
        REQUIRE(message->body.size == body.size);
        return grid_message_ack(message);
    }
    status = strcmp(verb, "echo") == 0 ? grid_call(client, "ordinary.echo", body, NULL, &reply)
                                       : grid_call(client, "heavy.zeros", size_text, NULL, &reply);
    REQUIRE(status != GRID_OK || grid_reply_bytes(reply).size == body.size);
    grid_reply_free(status == GRID_OK ? reply : NULL);
    return status;
}

static void *count_refusal(void *unused)
{
    enum grid_status status = operate();
    REQUIRE(status == GRID_OK || status == GRID_ERR_FULL);
    refused_count += status == GRID_ERR_FULL;
    return unused;
}

int main(int argc, char **argv)
{
    static pthread_t threads[COUNT_MAX];
    REQUIRE(argc == 4 && grid_connect(NULL, &client) == GRID_OK);
    size_t count = strtoul(argv[2], NULL, 10), size = strtoul(argv[3], NULL, 10);
    verb = argv[1];
    size_text = grid_bytes_of(argv[3], strlen(argv[3]));
    body = grid_bytes_of(calloc(1, size), size);
    REQUIRE(body.data && count <= COUNT_MAX);
    raise(SIGSTOP);
    for (size_t i = 0; i < count; i++)
        REQUIRE(pthread_create(&threads[i], NULL, count_refusal, NULL) == 0);
    if (strcmp(verb, "call") == 0 || strcmp(verb, "take") == 0) {
        usleep(5000);
        raise(SIGSTOP);
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("{\"refused\": %ld}\n", (long)refused_count);
    grid_disconnect(client);
    return 0;
}
