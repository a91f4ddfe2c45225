/* usage: acks COUNT
 *
 * Takes so many messages from flood.0, and then acknowledges them all in one batch. */
#include <grid/queue.h>

#include "../peers/measure.h"

int main(int argc, char **argv)
{
    struct grid_client *client;
    struct grid_take_options options = {.lease_ms = 600000};
    REQUIRE(argc == 2 && grid_connect(NULL, &client) == GRID_OK);
    size_t count = strtoul(argv[1], NULL, 10);
    struct grid_message **messages = calloc(count, sizeof(struct grid_message *));
    REQUIRE(messages);
    for (size_t done = 0, taken; done < count; done += taken)
        REQUIRE(grid_queue_take_batch(client, "flood.0", &options, messages + done, count - done,
                                      &taken) == GRID_OK);
    REQUIRE(grid_message_ack_batch(messages, count) == GRID_OK);
    printf("%zu\n", count);
    free(messages);
    grid_disconnect(client);
    return 0;
}
