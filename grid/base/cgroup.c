#include "cgroup.h"

#include <stdlib.h>
#include <unistd.h>

#include "file.h"

enum { TEXT_MAX = 16 << 20 };

/* Empty if there is no such file, and NULL for no memory. The caller frees it. */
static char *read_text(const char *folder, const char *name)
{
    struct grid_path path;
    struct grid_buffer text = {0};
    if (grid_path_format(&path, "%s/%s", folder, name) == GRID_OK)
        grid_file_read(path.text, TEXT_MAX, &text);
    char *copy = strdup(grid_buffer_text(&text));
    grid_buffer_fini(&text);
    return copy;
}

/* The number at this place in a file. "max", -1 and a missing file all mean no limit. */
static uint64_t read_number(const char *folder, const char *name, size_t place)
{
    char *text = read_text(folder, name);
    long long number = text ? strtoll(place == 0 ? text : strchrnul(text, ' '), NULL, 10) : 0;
    free(text);
    return number > 0 ? (uint64_t)number : UINT64_MAX;
}

static uint64_t count_cores(uint64_t quota, uint64_t period)
{
    return quota == UINT64_MAX || period == UINT64_MAX ? UINT64_MAX : (quota + period - 1) / period;
}

static void read_group(const char *folder, struct grid_cgroup_limits *limits)
{
    static const char *const memory_names[] = {"memory.max", "memory.high",
                                               "memory.limit_in_bytes"};
    for (size_t i = 0; i < GRID_COUNT(memory_names); i++) {
        uint64_t size = read_number(folder, memory_names[i], 0);
        limits->memory_size = GRID_MIN(limits->memory_size, size);
    }
    uint64_t thread_count = read_number(folder, "pids.max", 0);
    limits->thread_count = GRID_MIN(limits->thread_count, thread_count);
    uint64_t new =
        count_cores(read_number(folder, "cpu.max", 0), read_number(folder, "cpu.max", 1));
    uint64_t old = count_cores(read_number(folder, "cpu.cfs_quota_us", 0),
                               read_number(folder, "cpu.cfs_period_us", 0));
    limits->core_count = GRID_MIN(limits->core_count, GRID_MIN(new, old));
}

/* A container's mount may start at its own group, which is then `root`. */
static void read_ancestry(const char *mount_point, const char *root, const char *group,
                          struct grid_cgroup_limits *limits)
{
    struct grid_path folder;
    if (!grid_path_within(group, root) ||
        grid_path_format(&folder, "%s%s/", mount_point, group + (root[1] ? strlen(root) : 0)) !=
            GRID_OK)
        return;
    for (char *slash; (slash = strrchr(folder.text + strlen(mount_point), '/'));) {
        *slash = '\0';
        read_group(folder.text, limits);
    }
}

/* A line of mountinfo has the root and the mount point as its fourth and fifth words, and after a
 * dash the type, the source and the options. Those of version 1 end with its controllers. */
static void read_mount(char *line, const char *controllers, const char *group,
                       struct grid_cgroup_limits *limits)
{
    char *words[5] = {0};
    const char *type = strstr(line, *controllers ? " - cgroup " : " - cgroup2 ");
    const char *options = type ? strstr(strrchr(type, ' '), controllers) : NULL;
    if (!options || (*controllers && !strchr(",", options[strlen(controllers)])))
        return;
    for (size_t i = 0; i < GRID_COUNT(words); i++)
        words[i] = strsep(&line, " ");
    if (line)
        read_ancestry(words[4], words[3], group, limits);
}

/* A line is NUMBER:CONTROLLERS:GROUP, with no controllers for version 2. */
static void read_hierarchy(const char *process, char *line, struct grid_cgroup_limits *limits)
{
    strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    if (!line || (*controllers && !strstr(controllers, "memory") && !strstr(controllers, "cpu") &&
                  !strstr(controllers, "pids")))
        return;
    char *mounts = read_text(process, "mountinfo");
    for (char *rest = mounts; rest;)
        read_mount(strsep(&rest, "\n"), controllers, line, limits);
    free(mounts);
}

struct grid_cgroup_limits grid_cgroup_read_limits(const char *process)
{
    struct grid_cgroup_limits limits = {UINT64_MAX, UINT64_MAX, UINT64_MAX};
    char *groups = read_text(process, "cgroup");
    for (char *rest = groups; rest;)
        read_hierarchy(process, strsep(&rest, "\n"), &limits);
    free(groups);
    return limits;
}

uint64_t grid_usable_memory(struct grid_cgroup_limits limits)
{
    uint64_t size = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    return GRID_MIN(size, limits.memory_size);
}
