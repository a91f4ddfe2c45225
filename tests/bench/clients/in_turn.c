/* usage: in_turn TASK INPUT MODULE_COUNT DATA_COUNT
 *
 * Calls a task of the modules turns0000, turns0001 and so on in turn, one call at a time. With data
 * sets, it attaches d0000, d0001 and so on in turn, and their names are the input. Each reply must
 * be the input. It prints the mean time of a call, as one JSON object. */
#include <grid/client.h>

#include "../peers/measure.h"

static struct grid_client *client;
static const char *task, *input;
static size_t module_count, data_count, turn;

static long call_next(void)
{
    char name[96], data[32];
    struct grid_reply *reply;
    snprintf(name, sizeof name, "turns%04zu.%s", turn % module_count, task);
    snprintf(data, sizeof data, "d%04zu", data_count ? turn % data_count : 0);
    const char *text = data_count ? data : input;
    struct grid_call_options options = {.data = data_count ? data : NULL};
    REQUIRE(grid_call(client, name, grid_bytes_text(text), &options, &reply) == GRID_OK);
    REQUIRE(text && strcmp(grid_reply_bytes(reply).data, text) == 0);
    grid_reply_free(reply);
    turn++;
    return 1;
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 5 && grid_connect(NULL, &client) == GRID_OK);
    task = argv[1];
    input = argv[2];
    module_count = strtoul(argv[3], NULL, 10);
    data_count = strtoul(argv[4], NULL, 10);
    REQUIRE(module_count > 0);
    while (turn < module_count || turn < data_count)
        call_next();
    printf("{\"value\": %.1f}\n", 1e6 / measure_rate(call_next));
    grid_disconnect(client);
    return 0;
}
