/* Redis Streams as a work queue, with one consumer group: redis PORT [CERTIFICATE]. With the file
 * of a certificate and its key, it speaks mutual TLS. */
#include "bare.h"
#include "cycles.h"

enum { ID_MAX = 48 };

static struct taker {
    struct link link;
    int held_count;
    char ids[DEPTH][ID_MAX]; /* as bulk strings, of the messages that it has not acknowledged */
} takers[CONNECTION_COUNT];

static void take_id(struct link *link, char id[ID_MAX])
{
    size_t size = 0;
    while ((id[size++] = *link_take(link, 1)) != '\n')
        REQUIRE(size < 8);
    size_t rest = strtoul(id + 1, NULL, 10) + 2;
    REQUIRE(id[0] == '$' && size + rest < ID_MAX);
    memcpy(id + size, link_take(link, rest), rest);
    id[size + rest] = '\0';
}

/* Valid until the next call. */
static const char *line(char kind, int number)
{
    static _Thread_local char text[16];
    snprintf(text, sizeof text, "%c%d\r\n", kind, number);
    return text;
}

static void put(struct link *link, int count)
{
    struct payload payload;
    char id[ID_MAX];
    for (int i = 0; i < count; i++)
        link_send(link, "*5\r\n$4\r\nXADD\r\n$4\r\nwork\r\n$1\r\n*\r\n$4\r\nbody\r\n$64\r\n",
                  issue(&payload)->words[0]);
    for (int i = 0; i < count; i++)
        take_id(link, id);
}

static void send_ack(struct taker *taker)
{
    link_say(&taker->link, line('*', 3 + taker->held_count));
    link_say(&taker->link, "$4\r\nXACK\r\n$4\r\nwork\r\n$3\r\nall\r\n");
    for (int i = 0; i < taker->held_count; i++)
        link_say(&taker->link, taker->ids[i]);
}

static void ack(int connection)
{
    struct taker *taker = &takers[connection];
    send_ack(taker);
    link_expect(&taker->link, line(':', taker->held_count));
    taker->held_count = 0;
}

/* An ack of what it still holds goes in the same write as the take. */
static void put_and_take(int connection, int count)
{
    struct taker *taker = &takers[connection];
    struct link *link = &taker->link;
    char take[80];
    put(link, count);
    if (taker->held_count > 0)
        send_ack(taker);
    snprintf(take, sizeof take, "XREADGROUP GROUP all taker%d COUNT %d STREAMS work >\r\n",
             connection, count);
    link_say(link, take);
    if (taker->held_count > 0)
        link_expect(link, line(':', taker->held_count));
    link_expect(link, "*1\r\n*2\r\n$4\r\nwork\r\n");
    link_expect(link, line('*', count));
    for (taker->held_count = 0; taker->held_count < count; taker->held_count++) {
        link_expect(link, "*2\r\n");
        take_id(link, taker->ids[taker->held_count]);
        link_expect(link, "*2\r\n$4\r\nbody\r\n$64\r\n");
        redeem(link_take(link, sizeof(struct payload) + 2), sizeof(struct payload));
    }
}

static void cycle(int connection, int count)
{
    put_and_take(connection, count);
    ack(connection);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2 || argc == 3);
    for (int i = 0; i < CONNECTION_COUNT; i++) {
        link_open(&takers[i].link, (int)strtol(argv[1], NULL, 10));
        if (argc == 3)
            link_start_tls(&takers[i].link, argv[2]);
    }
    link_say(&takers[0].link, "XGROUP CREATE work all 0 MKSTREAM\r\n");
    link_expect(&takers[0].link, "+OK\r\n");
    double apart = measure_cycles(cycle, 1), joined = measure_cycles(put_and_take, 1);
    printf("{\"value\": %.0f, \"ack_with_take\": %.0f, \"pipelined\": %.0f}\n", apart, joined,
           measure_cycles(put_and_take, DEPTH));
}
