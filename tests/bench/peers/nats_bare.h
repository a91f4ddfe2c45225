/* What the drivers of NATS's bare protocol share. */
#pragma once

#include "bare.h"

/* Returns once the server has taken these subscriptions. */
static inline void nats_open(struct link *link, int port, const char *subscriptions)
{
    link_open(link, port);
    while (*link_take(link, 1) != '\n')
        continue;
    link_say(link, "CONNECT {\"verbose\":false}\r\n");
    link_say(link, subscriptions);
    link_say(link, "PING\r\n");
    link_expect(link, "PONG\r\n");
}

/* The server may ping between any two messages. */
static inline void nats_expect(struct link *link, const char *head)
{
    while (*link_take(link, 1) == 'P') {
        link_expect(link, "ING\r\n");
        link_say(link, "PONG\r\n");
    }
    link_expect(link, head + 1);
}
