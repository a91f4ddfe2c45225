#include "launch.h"

#include <linux/landlock.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"

#define AT(member) .offset = offsetof(struct grid_launch, member)

const struct grid_option grid_launch_options[] = {
    {"parent", GRID_OPTION_COUNT, AT(parent)},
    {"no-sandbox", GRID_OPTION_FLAG, AT(no_sandbox)},
    {"network", GRID_OPTION_FLAG, AT(network)},
    {"check-linking", GRID_OPTION_FLAG, AT(checks_linking)},
    {"slots", GRID_OPTION_COUNT, AT(slots)},
    {"mapped-size", GRID_OPTION_SIZE, AT(mapped_size)},
    {"data", GRID_OPTION_TEXT, AT(data)},
    {"blobs", GRID_OPTION_TEXT, AT(blobs)},
    {"spare-data-size", GRID_OPTION_SIZE, AT(spare_data_size)},
    {"scratch", GRID_OPTION_TEXT, AT(scratch)},
    {"scratch-size", GRID_OPTION_SIZE, AT(scratch_size)},
    {"read", GRID_OPTION_TEXTS, AT(reads)},
    {"write", GRID_OPTION_TEXTS, AT(writes)},
    {"read-grant", GRID_OPTION_TEXTS, AT(read_grants)},
    {"write-grant", GRID_OPTION_TEXTS, AT(write_grants)},
    {0},
};

/* clang-format off */
const char *const grid_system_paths[] = {
    /* libraries, and their data */
    "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/local/lib64",
    "/etc/ld.so.cache", "/usr/share", "/usr/local/share",
    /* public settings */
    "/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/localtime", "/etc/timezone",
    "/etc/locale.alias", "/etc/os-release", "/etc/protocols", "/etc/services", "/etc/mime.types",
    "/etc/magic", "/etc/fonts", "/var/cache/fontconfig", "/etc/ssl/certs", "/etc/ssl/openssl.cnf",
    "/etc/gnutls/config", "/etc/gcrypt",
    /* the machine */
    "/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/kernel/mm/transparent_hugepage",
    "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/loadavg", "/proc/uptime",
    "/proc/sys/vm/overcommit_memory", "/proc/sys/vm/nr_hugepages", "/proc/sys/crypto/fips_enabled",
    "/dev/zero", "/dev/urandom", "/dev/random",
    NULL};
/* clang-format on */

bool grid_grants_cover(const struct grid_texts *grants, const char *path)
{
    for (size_t i = 0; i < grants->count; i++)
        if (grid_path_within(path, grants->items[i]))
            return true;
    return false;
}

int grid_landlock_version(void)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    return version > 0 ? (int)version : 0;
}
