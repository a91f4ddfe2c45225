/* Request and reply on NATS, in its bare protocol. */
#include "nats_bare.h"

enum { STRIDE = 64 };

static struct link server;

static void work(int port)
{
    nats_open(&server, port, "SUB echo workers 1\r\n");
    say_ready();
    for (;;) {
        nats_expect(&server, "MSG echo 1 r 64\r\n");
        const char *payload = link_take(&server, sizeof(struct payload) + 2);
        link_say(&server, "PUB r 64\r\n");
        link_add(&server, payload, sizeof(struct payload) + 2);
    }
}

static void start_call(void)
{
    struct payload payload;
    link_send(&server, "PUB echo r 64\r\n", issue(&payload)->words[0]);
}

static void finish_call(void)
{
    nats_expect(&server, "MSG r 1 64\r\n");
    redeem(link_take(&server, sizeof(struct payload) + 2), sizeof(struct payload));
}

static long slide(void)
{
    for (int i = 0; i < STRIDE; i++) {
        finish_call();
        start_call();
    }
    return STRIDE;
}

int main(int argc, char **argv)
{
    struct arguments arguments = read_arguments(argc, argv);
    if (arguments.is_worker)
        work(arguments.port);
    nats_open(&server, arguments.port, "SUB r 1\r\n");
    for (int i = 0; i < arguments.window; i++)
        start_call();
    double rate = measure_rate(slide);
    for (int i = 0; i < arguments.window; i++)
        finish_call();
    print_rate(rate);
}
