/* Times one operation at a time, with payloads of each size: sizes put|get|queue|bulletin BYTES...
 * It prints the MiB a second for each, and checks what comes back. */
#include <grid/bulletin.h>
#include <grid/cache.h>
#include <grid/queue.h>

#include "../peers/measure.h"

#define OK(call) REQUIRE((call) == GRID_OK || !fprintf(stderr, "%s\n", grid_last_error()))

static struct grid_client *client;
static struct grid_listener *listener;
static struct grid_bytes payload;
static const struct grid_bytes key = {"k", 1};

/* Its two ends, since to compare it all would take as long as a get. */
static void check(struct grid_bytes got)
{
    size_t last = payload.size - 64;
    REQUIRE(got.size == payload.size && memcmp(got.data, payload.data, 64) == 0 &&
            memcmp((const char *)got.data + last, (const char *)payload.data + last, 64) == 0);
}

static long put(void)
{
    OK(grid_cache_put(client, "sizes", key, payload, NULL));
    return 1;
}

static long get(void)
{
    const struct grid_entry *entry;
    OK(grid_cache_get(client, "sizes", key, NULL, &entry));
    check(entry->value);
    grid_entry_free(entry);
    return 1;
}

static long queue(void)
{
    struct grid_message *taken;
    OK(grid_queue_put(client, "sizes", &(struct grid_message){.body = payload}));
    OK(grid_queue_take(client, "sizes", NULL, &taken));
    check(taken->body);
    OK(grid_message_ack(taken));
    return 1;
}

static long bulletin(void)
{
    const struct grid_event *event;
    OK(grid_bulletin_send(client, "sizes", payload, NULL));
    OK(grid_listener_next(listener, 10000, &event));
    check(event->body);
    return 1;
}

int main(int argc, char **argv)
{
    REQUIRE(argc > 2);
    step_function *step = strcmp(argv[1], "put") == 0     ? put
                          : strcmp(argv[1], "get") == 0   ? get
                          : strcmp(argv[1], "queue") == 0 ? queue
                                                          : bulletin;
    OK(grid_connect(NULL, &client));
    if (step == bulletin)
        OK(grid_bulletin_listen(client, "sizes", NULL, &listener));
    for (int i = 2; i < argc; i++) {
        size_t size = strtoul(argv[i], NULL, 10);
        unsigned char *bytes = malloc(size);
        REQUIRE(size >= 64 && bytes);
        for (size_t at = 0; at < size; at++)
            bytes[at] = (unsigned char)(at % 251);
        payload = (struct grid_bytes){bytes, size};
        if (step == get)
            put();
        for (int round = 0; round < 5; round++) /* a large one takes longer than the time given */
            run_for(step, warm_up_s / 20);
        printf("%s\"%zu\": %.4g", i == 2 ? "{" : ", ", size,
               run_for(step, measured_s / 8) * (double)size / (1 << 20));
        free(bytes);
    }
    puts("}");
    grid_listener_cancel(listener);
    grid_disconnect(client);
}
