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
    {"memory", GRID_OPTION_SIZE, AT(memory)},
    {"stack", GRID_OPTION_SIZE, AT(stack)},
    {"data", GRID_OPTION_TEXT, AT(data)},
    {"blobs", GRID_OPTION_TEXT, AT(blobs)},
    {"scratch", GRID_OPTION_TEXT, AT(scratch)},
    {"scratch-size", GRID_OPTION_SIZE, AT(scratch_size)},
    {"read", GRID_OPTION_TEXTS, AT(reads)},
    {"write", GRID_OPTION_TEXTS, AT(writes)},
    {"read-grant", GRID_OPTION_TEXTS, AT(read_grants)},
    {"write-grant", GRID_OPTION_TEXTS, AT(write_grants)},
    {0},
};

const char *const grid_system_paths[] = {"/lib",
                                         "/lib64",
                                         "/usr/lib",
                                         "/usr/lib64",
                                         "/usr/local/lib",
                                         "/etc/ld.so.cache",
                                         "/etc/localtime",
                                         "/usr/share/zoneinfo",
                                         "/sys/devices/system/cpu",
                                         "/proc/cpuinfo",
                                         "/proc/meminfo",
                                         "/dev/zero",
                                         "/dev/urandom",
                                         "/dev/random",
                                         NULL};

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
