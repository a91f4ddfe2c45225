/* usage: echoer TASK SIZE...
 *
 * Calls a task that echoes its input, one call at a time, and checks the end of each result. It
 * prints the MiB a second for each size, as one JSON object. */
#include <grid/client.h>

#include "../peers/measure.h"

static void echo(struct grid_client *client, const char *task, char *input, size_t size)
{
    struct grid_reply *reply;
    input[size - 1]++;
    REQUIRE(grid_call(client, task, grid_bytes_of(input, size), NULL, &reply) == GRID_OK);
    struct grid_bytes result = grid_reply_bytes(reply);
    REQUIRE(result.size == size && ((const char *)result.data)[size - 1] == input[size - 1]);
    grid_reply_free(reply);
}

static double measure(struct grid_client *client, const char *task, size_t size)
{
    char *input = malloc(size);
    REQUIRE(size > 0 && input);
    memset(input, 'x', size);
    for (int warm_up = 0; warm_up < 2; warm_up++)
        echo(client, task, input, size);
    double begin = now_s();
    size_t total = 0;
    for (; now_s() < begin + measured_s / 4; total += size)
        echo(client, task, input, size);
    double seconds = now_s() - begin;
    free(input);
    return (double)total / seconds / (1 << 20);
}

int main(int argc, char **argv)
{
    struct grid_client *client;
    REQUIRE(argc > 2 && grid_connect(NULL, &client) == GRID_OK);
    for (int i = 2; i < argc; i++)
        printf("%s\"%s\": %.2f", i == 2 ? "{" : ", ", argv[i],
               measure(client, argv[1], strtoul(argv[i], NULL, 10)));
    puts("}");
    grid_disconnect(client);
    return 0;
}
