/* The bulletin workload on Redis or NATS: bulletin redis|nats PORT. */
#include <pthread.h>
#include <stdatomic.h>

#include "nats_bare.h"

enum { LISTENER_COUNT = 4, BURST = 1024, LEAD = 16 * BURST };

static const struct dialect {
    const char *send, *sent, *news;
} redis = {"*3\r\n$7\r\nPUBLISH\r\n$10\r\ngrid.bench\r\n$64\r\n", ":4\r\n",
           "*3\r\n$7\r\nmessage\r\n$10\r\ngrid.bench\r\n$64\r\n"},
  nats = {"PUB grid.bench 64\r\n", "", "MSG grid.bench 1 64\r\n"}, *dialect;

static struct hearer {
    _Alignas(64) _Atomic uint64_t count;
    struct link link;
} hearers[LISTENER_COUNT];

static struct link sender;

static void open_to(struct link *link, int port, bool listens)
{
    if (dialect == &nats) {
        nats_open(link, port, listens ? "SUB grid.bench 1\r\n" : "");
        return;
    }
    link_open(link, port);
    link_say(link, listens ? "SUBSCRIBE grid.bench\r\n" : "");
    link_expect(link, listens ? "*3\r\n$9\r\nsubscribe\r\n$10\r\ngrid.bench\r\n:1\r\n" : "");
}

static void *hear(void *argument)
{
    struct hearer *hearer = argument;
    for (uint64_t count = 0;;) {
        (dialect == &nats ? nats_expect : link_expect)(&hearer->link, dialect->news);
        link_expect_payload(&hearer->link, "", count);
        atomic_store_explicit(&hearer->count, ++count, memory_order_release);
    }
    return NULL;
}

static void await_hearers(uint64_t lead)
{
    for (size_t i = 0; i < LISTENER_COUNT; i++)
        while (last_serial - hearers[i].count > lead)
            usleep(100);
}

/* It reads the answers to the burst before, so that the server is never idle. */
static long send_burst(void)
{
    for (int i = 0; i < BURST; i++)
        link_send(&sender, dialect->send, last_serial++);
    link_flush(&sender);
    for (int i = 0; i < BURST && last_serial > BURST; i++)
        link_expect(&sender, dialect->sent);
    await_hearers(LEAD);
    return (long)BURST * LISTENER_COUNT;
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    int port = (int)strtol(argv[2], NULL, 10);
    dialect = strcmp(argv[1], "redis") == 0 ? &redis : &nats;
    open_to(&sender, port, false);
    for (struct hearer *hearer = hearers; hearer < hearers + LISTENER_COUNT; hearer++) {
        pthread_t thread;
        open_to(&hearer->link, port, true);
        REQUIRE(pthread_create(&thread, NULL, hear, hearer) == 0);
    }
    double rate = measure_rate(send_burst);
    await_hearers(0);
    print_rate(rate);
}
