/* The Landlock layer. */
#include "confine.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/sanitizer.h"

/* Debian's header stops at ABI 2, so the later rights are spelt out. */
enum {
    FS_ABI_1 = (1 << 13) - 1,
    FS_TRUNCATE = 1 << 14,     /* ABI 3 */
    FS_DEVICE_IOCTL = 1 << 15, /* ABI 5 */
    NET_TCP = 3,               /* ABI 4: bind and connect */
    SCOPES = 3,                /* ABI 6: abstract sockets and signals */

    FS_READ = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    FS_WRITE = FS_READ | LANDLOCK_ACCESS_FS_WRITE_FILE | FS_TRUNCATE | LANDLOCK_ACCESS_FS_MAKE_REG |
               LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE |
               LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REFER,
    FS_OF_A_FILE = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | FS_TRUNCATE
};

struct ruleset {
    struct {
        uint64_t files, network, scopes;
    } handled;
    int fd;
};

/* What looking up a name reads. */
static const char *const network_paths[] = {"/etc/hosts", "/etc/host.conf", "/etc/resolv.conf",
                                            "/etc/gai.conf", NULL};

/* What libraries, and the worker between tasks, read of the process. */
static const char *const own_paths[] = {"/proc/self/maps",
                                        "/proc/self/smaps",
                                        "/proc/self/status",
                                        "/proc/self/stat",
                                        "/proc/self/statm",
                                        "/proc/self/auxv",
                                        "/proc/self/cmdline",
                                        "/proc/self/limits",
                                        "/proc/self/cgroup",
                                        "/proc/self/fd",
                                        "/proc/self/task",
                                        "/proc/self/timers",
                                        NULL};

static enum grid_status allow_fd(const struct ruleset *ruleset, int fd, const char *path,
                                 uint64_t access)
{
    struct stat info;
    if (fstat(fd, &info) == 0 && !S_ISDIR(info.st_mode))
        access &= FS_OF_A_FILE; /* the kernel refuses the others for a file */
    struct landlock_path_beneath_attr rule = {access & ruleset->handled.files, fd};
    if (syscall(SYS_landlock_add_rule, ruleset->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0)
        return grid_fail_errno("cannot allow %s", path);
    return GRID_OK;
}

/* A path that this machine lacks is passed over. */
static enum grid_status allow(const struct ruleset *ruleset, const char *const *paths,
                              uint64_t access)
{
    enum grid_status status = GRID_OK;
    for (; *paths && status == GRID_OK; paths++) {
        int fd = open(*paths, O_PATH | O_CLOEXEC);
        if (fd >= 0)
            status = allow_fd(ruleset, fd, *paths, access);
        grid_fd_close(&fd);
    }
    return status;
}

/* Judges the file that was opened and not its name, so no link leads out of a grant. */
static enum grid_status check_granted(const struct grid_launch *launch, int fd, const char *path,
                                      bool writing)
{
    char link[32];
    struct grid_path real = {""};
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (fd < 0 || readlink(link, real.text, sizeof real.text - 1) < 0)
        return grid_fail_errno("it needs %s, which this node cannot open", path);
    if (grid_grants_cover(&launch->write_grants, real.text) ||
        (!writing && grid_grants_cover(&launch->read_grants, real.text)))
        return GRID_OK;
    return grid_fail(
        GRID_ERR_DENIED,
        "it needs to %s %s, which this node does not grant: start the node with --allow-%s %s",
        writing ? "write" : "read", path, writing ? "write" : "read", real.text);
}

static enum grid_status allow_needs(const struct ruleset *ruleset, const struct grid_launch *launch,
                                    bool writing)
{
    const struct grid_texts *needs = writing ? &launch->writes : &launch->reads;
    enum grid_status status = GRID_OK;
    for (size_t i = 0; i < needs->count && status == GRID_OK; i++) {
        int fd = open(needs->items[i], O_PATH | O_CLOEXEC);
        status = check_granted(launch, fd, needs->items[i], writing);
        if (status == GRID_OK)
            status = allow_fd(ruleset, fd, needs->items[i], writing ? FS_WRITE : FS_READ);
        grid_fd_close(&fd);
    }
    return status;
}

static enum grid_status enforce(const struct ruleset *ruleset, const struct grid_launch *launch)
{
    GRID_TRY(allow(ruleset, grid_system_paths, FS_READ));
    GRID_TRY(allow(ruleset, (const char *[]){"/dev/null", launch->scratch, NULL}, FS_WRITE));
    GRID_TRY(allow(ruleset, own_paths, FS_READ));
    if (launch->network)
        GRID_TRY(allow(ruleset, network_paths, FS_READ));
    if (GRID_SANITIZED)
        GRID_TRY(allow(ruleset, (const char *[]){"/proc/self", NULL}, FS_READ));
    GRID_TRY(allow_needs(ruleset, launch, false));
    GRID_TRY(allow_needs(ruleset, launch, true));
    if (syscall(SYS_landlock_restrict_self, ruleset->fd, 0) != 0)
        return grid_fail_errno("cannot enforce Landlock");
    return GRID_OK;
}

enum grid_status grid_confine_files(const struct grid_launch *launch)
{
    int abi = grid_landlock_version();
    struct ruleset ruleset = {
        .handled = {.files = FS_ABI_1 | (abi >= 2 ? LANDLOCK_ACCESS_FS_REFER : 0) |
                             (abi >= 3 ? FS_TRUNCATE : 0) | (abi >= 5 ? FS_DEVICE_IOCTL : 0),
                    .network = abi >= 4 && !launch->network ? NET_TCP : 0,
                    .scopes = abi >= 6 ? SCOPES : 0}};
    /* An older kernel takes the longer struct as long as the members that it lacks are zero. */
    ruleset.fd =
        (int)syscall(SYS_landlock_create_ruleset, &ruleset.handled, sizeof ruleset.handled, 0);
    if (ruleset.fd < 0)
        return grid_fail_errno("cannot start Landlock");
    enum grid_status status = enforce(&ruleset, launch);
    close(ruleset.fd);
    return status;
}
