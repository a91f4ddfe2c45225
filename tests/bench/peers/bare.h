/* A connection that speaks a peer's own protocol, so that no client library slows the peer. */
#pragma once

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include "measure.h"

struct link {
    int fd;
    SSL *tls; /* or NULL */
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

/* With the grid's version and suite. One file has a certificate and its key, and is the CA too. */
static inline void link_start_tls(struct link *link, const char *path)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    REQUIRE(context && SSL_CTX_use_certificate_chain_file(context, path) &&
            SSL_CTX_use_PrivateKey_file(context, path, SSL_FILETYPE_PEM) &&
            SSL_CTX_load_verify_file(context, path) &&
            SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
            SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256"));
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_read_ahead(context, 1);
    REQUIRE((link->tls = SSL_new(context)) && SSL_set_fd(link->tls, link->fd) &&
            SSL_connect(link->tls) == 1);
    SSL_CTX_free(context);
}

static inline void link_flush(struct link *link)
{
    REQUIRE(!link->unsent ||
            (link->tls ? SSL_write(link->tls, link->out, (int)link->unsent)
                       : send(link->fd, link->out, link->unsent, 0)) == (ssize_t)link->unsent);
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
        size_t room = sizeof link->in - link->end;
        ssize_t count = link->tls ? SSL_read(link->tls, link->in + link->end, (int)room)
                                  : recv(link->fd, link->in + link->end, room, 0);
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
