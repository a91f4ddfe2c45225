#include "descriptors.h"

#include <sys/socket.h>

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

/* A worker's sandbox has no sendmsg, with which it could pass on its own descriptors. */
bool grid_datagram_send(int socket, struct grid_bytes datagram, int fd)
{
    const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    if (fd < 0)
        return send(socket, datagram.data, datagram.size, flags) >= 0;
    union control control = {.room = {0}};
    control.header.cmsg_len = CMSG_LEN(sizeof fd);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)datagram.data, datagram.size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    return sendmsg(socket, &message, flags) >= 0;
}

ssize_t grid_datagram_receive(int socket, void *room, size_t size, int *fd)
{
    union control control = {.room = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){room, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof *fd)};
    ssize_t count = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    *fd = -1;
    if (count >= 0 && message.msg_controllen >= CMSG_LEN(sizeof *fd) &&
        control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, CMSG_DATA(&control.header), sizeof *fd);
    return count;
}
