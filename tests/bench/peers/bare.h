/* A connection that speaks a peer's own protocol, so that no client library slows the peer. */
#pragma once

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "measure.h"

struct link {
    int fd;
    size_t unsent, start, end;
    char out[1 << 18], in[1 << 18];
};

static inline void link_open(struct link *link, int port)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {inet_addr(HOST)}, {0}};
    link->fd = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(connect(link->fd, (struct sockaddr *)&address, sizeof address) == 0);
    REQUIRE(setsockopt(link->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
}

static inline void link_flush(struct link *link)
{
    REQUIRE(!link->unsent || send(link->fd, link->out, link->unsent, 0) == (ssize_t)link->unsent);
    link->unsent = 0;
}

/* Nothing leaves before a flush, a read that has to wait, or a full buffer. */
static inline void link_add(struct link *link, const void *data, size_t size)
{
    if (size > sizeof link->out - link->unsent)
        link_flush(link);
    memcpy(link->out + link->unsent, data, size);
    link->unsent += size;
}

static inline void link_say(struct link *link, const char *text)
{
    link_add(link, text, strlen(text));
}

/* Adds a command that ends in a payload with this serial number. */
static inline void link_send(struct link *link, const char *head, uint64_t serial)
{
    struct payload payload;
    link_say(link, head);
    link_add(link, fill_payload(&payload, serial), sizeof payload);
    link_say(link, "\r\n");
}

static inline const char *link_take(struct link *link, size_t size)
{
    while (link->end - link->start < size) {
        link_flush(link);
        memmove(link->in, link->in + link->start, link->end - link->start);
        link->end -= link->start;
        link->start = 0;
        ssize_t count = recv(link->fd, link->in + link->end, sizeof link->in - link->end, 0);
        REQUIRE(count > 0);
        link->end += (size_t)count;
    }
    link->start += size;
    return link->in + link->start - size;
}

static inline void link_expect(struct link *link, const char *text)
{
    REQUIRE(memcmp(link_take(link, strlen(text)), text, strlen(text)) == 0);
}

static inline void link_expect_payload(struct link *link, const char *head, uint64_t serial)
{
    struct payload payload;
    link_expect(link, head);
    REQUIRE(memcmp(link_take(link, sizeof payload + 2), fill_payload(&payload, serial),
                   sizeof payload) == 0);
}
