/* Request and reply on NATS, through libnats. */
#include <nats/nats.h>

#include "measure.h"

enum { TIMEOUT_MS = 5000, STRIDE = 64 };

static natsConnection *connection;
static natsSubscription *subscription;

/* libnats holds writes back to batch them, which suits only the pipelined run. */
static void connect_to(int port, bool send_at_once)
{
    char url[40];
    natsOptions *options;
    snprintf(url, sizeof url, "nats://" HOST ":%d", port);
    REQUIRE(natsOptions_Create(&options) == NATS_OK &&
            natsOptions_SetURL(options, url) == NATS_OK &&
            natsOptions_SetSendAsap(options, send_at_once) == NATS_OK &&
            natsConnection_Connect(&connection, options) == NATS_OK);
}

static void echo(natsConnection *from, natsSubscription *unused, natsMsg *message, void *context)
{
    (void)unused, (void)context;
    REQUIRE(natsConnection_Publish(from, natsMsg_GetReply(message), natsMsg_GetData(message),
                                   natsMsg_GetDataLength(message)) == NATS_OK);
    natsMsg_Destroy(message);
}

static void work(void)
{
    REQUIRE(natsConnection_QueueSubscribe(&subscription, connection, "echo", "workers", echo,
                                          NULL) == NATS_OK &&
            natsConnection_Flush(connection) == NATS_OK);
    say_ready();
    pause();
}

static void settle(natsMsg *reply)
{
    redeem(natsMsg_GetData(reply), natsMsg_GetDataLength(reply));
    natsMsg_Destroy(reply);
}

static long call_once(void)
{
    struct payload payload;
    natsMsg *reply;
    REQUIRE(natsConnection_Request(&reply, connection, "echo", issue(&payload), sizeof payload,
                                   TIMEOUT_MS) == NATS_OK);
    settle(reply);
    return 1;
}

static void start_call(void)
{
    struct payload payload;
    REQUIRE(natsConnection_PublishRequest(connection, "echo", "r", issue(&payload),
                                          sizeof payload) == NATS_OK);
}

static void finish_call(void)
{
    natsMsg *reply;
    REQUIRE(natsSubscription_NextMsg(&reply, subscription, TIMEOUT_MS) == NATS_OK);
    settle(reply);
}

static long slide(void)
{
    for (int i = 0; i < STRIDE; i++) {
        finish_call();
        start_call();
    }
    return STRIDE;
}

static void pipeline(int window)
{
    REQUIRE(natsConnection_SubscribeSync(&subscription, connection, "r") == NATS_OK);
    for (int i = 0; i < window; i++)
        start_call();
    double rate = measure_rate(slide);
    for (int i = 0; i < window; i++)
        finish_call();
    print_rate(rate);
}

int main(int argc, char **argv)
{
    struct arguments arguments = read_arguments(argc, argv);
    connect_to(arguments.port, arguments.window == 1);
    if (arguments.is_worker)
        work();
    else if (arguments.window == 1)
        print_latency(call_once);
    else
        pipeline(arguments.window);
    return 0;
}
