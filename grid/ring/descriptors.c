#include "descriptors.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"

union rights {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

int grid_descriptor_ask(int socket, struct grid_bytes request)
{
    char echo[GRID_FILE_REQUEST_MAX];
    union rights rights = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){echo, sizeof echo},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights};
    int fd = -1;
    if (send(socket, request.data, request.size, MSG_NOSIGNAL) < 0)
        return -1;
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (size > 0 && rights.header.cmsg_len == CMSG_LEN(sizeof fd))
        memcpy(&fd, CMSG_DATA(&rights.header), sizeof fd);
    if (fd >= 0 && !grid_bytes_equal(request, grid_bytes_of(echo, (size_t)size)))
        grid_fd_close(&fd);
    return fd;
}

bool grid_descriptor_give(int socket, struct grid_bytes request, int fd)
{
    union rights rights = {.room = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)request.data, request.size},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = fd >= 0 ? sizeof rights : 0};
    rights.header.cmsg_len = CMSG_LEN(sizeof fd);
    rights.header.cmsg_level = SOL_SOCKET;
    rights.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&rights.header), &fd, sizeof fd);
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}
