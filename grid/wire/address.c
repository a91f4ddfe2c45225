#include "address.h"

#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

static bool read_port(const char *text, struct grid_address *address)
{
    char *end;
    unsigned long port = strtoul(text, &end, 10);
    snprintf(address->port, sizeof address->port, "%u", (uint16_t)port);
    return *text >= '0' && *text <= '9' && !*end && port <= UINT16_MAX;
}

/* An IPv6 address stands in brackets, and may name its interface after a '%'. */
static bool read_host(struct grid_bytes host, struct grid_address *address)
{
    bool bracketed = grid_bytes_skip(&host, "[");
    if (bracketed && (host.size == 0 || ((const char *)host.data)[--host.size] != ']'))
        return false;
    if (!grid_bytes_to_text(host, address->host, sizeof address->host))
        return false;
    if (!bracketed)
        return grid_text_is_name(host, host.size, ".-");
    struct grid_bytes rest = grid_bytes_from(host, strspn(address->host, ":"));
    return strchr(address->host, ':') &&
           (rest.size == 0 || grid_text_is_name(rest, rest.size, ":.%-"));
}

bool grid_address_split(struct grid_bytes text, struct grid_address *address)
{
    if (!grid_bytes_to_text(text, address->text, sizeof address->text))
        return false;
    const char *colon = strrchr(address->text, ':');
    return colon && read_port(colon + 1, address) &&
           read_host(grid_bytes_of(address->text, (size_t)(colon - address->text)), address);
}

enum grid_status grid_address_parse(struct grid_bytes text, struct grid_address *address)
{
    if (grid_address_split(text, address))
        return GRID_OK;
    return grid_fail(
        GRID_ERR_INVALID,
        "invalid address '%.*s': expected HOST:PORT, such as 127.0.0.1:7400 or [::1]:7400",
        GRID_SHOW(text));
}

enum grid_status grid_address_resolve(const struct grid_address *address, struct addrinfo **found)
{
    const struct addrinfo wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int error = getaddrinfo(address->host, address->port, &wanted, found);
    if (error)
        return grid_fail(GRID_ERR_UNREACHABLE, "cannot look up %s: %s", address->host,
                         gai_strerror(error));
    return GRID_OK;
}

void grid_address_of(const struct sockaddr *socket_address, socklen_t size,
                     struct grid_address *address)
{
    *address = (struct grid_address){0};
    getnameinfo(socket_address, size, address->host, sizeof address->host, address->port,
                sizeof address->port, NI_NUMERICHOST | NI_NUMERICSERV);
    bool bracketed = socket_address->sa_family == AF_INET6;
    snprintf(address->text, sizeof address->text, "%s%.200s%s:%s", bracketed ? "[" : "",
             address->host, bracketed ? "]" : "", address->port);
}

bool grid_address_is_loopback(const struct sockaddr *address)
{
    const void *any = address;
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)any)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)any)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

bool grid_addresses_next(struct grid_bytes *lines, struct grid_address *address)
{
    const char *end = lines->size ? memchr(lines->data, '\n', lines->size) : NULL;
    struct grid_bytes line = {lines->data, end ? (size_t)(end - (const char *)lines->data) : 0};
    *lines = grid_bytes_from(*lines, line.size + (end != NULL));
    return grid_address_split(line, address);
}

struct sockaddr_un grid_address_in_folder(int folder_fd, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder_fd, name);
    return address;
}

void grid_socket_tune(int fd)
{
    static const struct {
        int level, name, value;
    } settings[] = {{IPPROTO_TCP, TCP_NODELAY, 1},
                    {SOL_SOCKET, SO_KEEPALIVE, 1},
                    {IPPROTO_TCP, TCP_KEEPIDLE, 15},
                    {IPPROTO_TCP, TCP_KEEPINTVL, 5},
                    {IPPROTO_TCP, TCP_KEEPCNT, 3}};
    for (size_t i = 0; i < GRID_COUNT(settings); i++)
        setsockopt(fd, settings[i].level, settings[i].name, &settings[i].value, sizeof(int));
}
