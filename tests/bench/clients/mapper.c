/* usage: mapper TASK SIZE
 *
 * Maps items of SIZE bytes through a task that echoes them, and checks each result's size and
 * serial number. It prints the items a second, as one JSON object. */
#include <grid/client.h>

#include "../peers/measure.h"

enum { CLOCK_EVERY = 256 };

static void take(struct grid_map *map, size_t size, uint64_t serial)
{
    struct grid_reply *reply;
    REQUIRE(grid_map_next(map, GRID_FOREVER, &reply) == GRID_OK);
    struct grid_bytes result = grid_reply_bytes(reply);
    REQUIRE(result.size == size && memcmp(result.data, &serial, sizeof serial) == 0);
    grid_reply_free(reply);
}

/* Returns the rate. */
static double map_for(struct grid_map *map, void *item, size_t size, double seconds)
{
    uint64_t put = 0, taken = 0;
    double begin = now_s();
    for (; put % CLOCK_EVERY != 0 || now_s() < begin + seconds; put++) {
        while (grid_map_full(map))
            take(map, size, taken++);
        memcpy(item, &put, sizeof put);
        REQUIRE(grid_map_put(map, grid_bytes_of(item, size)) == GRID_OK);
    }
    while (taken < put)
        take(map, size, taken++);
    return (double)put / (now_s() - begin);
}

int main(int argc, char **argv)
{
    struct grid_client *client;
    struct grid_map *map;
    REQUIRE(argc == 3 && grid_connect(NULL, &client) == GRID_OK);
    size_t size = strtoul(argv[2], NULL, 10);
    void *item = calloc(1, size);
    REQUIRE(item && size >= sizeof(uint64_t) &&
            grid_map_open(client, argv[1], NULL, &map) == GRID_OK);
    map_for(map, item, size, warm_up_s);
    printf("{\"value\": %.0f}\n", map_for(map, item, size, measured_s / 2));
    grid_map_close(map);
    grid_disconnect(client);
    free(item);
    return 0;
}
