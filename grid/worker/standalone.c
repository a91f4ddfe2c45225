/* This process plays the node too, so the task runs just as it would in a worker. */
#include "standalone.h"

#include <grid/client.h>

#include <fcntl.h>
#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "crash_handler.h"
#include "data.h"
#include "host.h"
#include "reexec.h"
#include "wire/arguments.h"

static struct {
    struct grid_host host;
    struct grid_ring node_side;
    struct grid_crash crash;
    struct grid_path module, program, scratch;
    const struct grid_manifest_task *task;
    int result_fd;
} local = {.host = {.lock = PTHREAD_MUTEX_INITIALIZER, .output_fd = -1}};

/* The heap may be ruined, so this keeps to the stack and lets a new program explain the frames. */
static void on_crash(const siginfo_t *end)
{
    char memory[GRID_MESSAGE_SIZE], frames[GRID_CRASH_FRAMES_MAX][20];
    struct grid_buffer cause = {.memory = (uint8_t *)memory, .capacity = sizeof memory};
    grid_buffer_printf(&cause, "grid: %s.%s crashed: ", local.host.loaded.manifest.name,
                       local.task->name);
    grid_crash_describe(&local.crash, end, 0, &cause);
    grid_ring_describe_task(&local.host.ring, &cause);
    grid_fd_write(STDERR_FILENO, "stderr", grid_buffer_bytes(&cause));

    char *words[GRID_CRASH_FRAMES_MAX + 4] = {local.program.text, (char *)"explain-local",
                                              local.module.text};
    for (size_t i = 0; i < local.crash.frame_count; i++) {
        snprintf(frames[i], sizeof frames[i], "%" PRIx64, local.crash.frames[i]);
        words[3 + i] = frames[i];
    }
    execv(local.program.text, words);
}

static enum grid_status connect_to_any(struct grid_host *host)
{
    return grid_connect(NULL, &host->client);
}

static enum grid_status inspect(const char *path, const char *task)
{
    const struct grid_manifest *manifest = &local.host.loaded.manifest;
    int fd = realpath(path, local.module.text) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return grid_fail_errno("cannot open %s", path);
    enum grid_status status =
        grid_within(grid_loaded_module_open(&local.host.loaded, fd), "%s", path);
    close(fd);
    GRID_TRY(status);
    GRID_TRY(grid_restart_for(&local.host.loaded));
    struct grid_bytes name = grid_bytes_text(task), bare = name;
    if (grid_bytes_skip(&bare, manifest->name) && grid_bytes_skip(&bare, "."))
        name = bare;
    return grid_manifest_need(manifest, name, &local.task);
}

static enum grid_status offer(struct grid_bytes input)
{
    int fd;
    GRID_TRY(grid_check_size("the argument", input.size, GRID_BODY_MAX));
    GRID_TRY(grid_ring_create(&local.node_side, &fd));
    GRID_TRY(grid_ring_attach(&local.host.ring, fd, -1));
    close(fd);
    unsigned cores = (unsigned)sysconf(_SC_NPROCESSORS_ONLN), slots = local.task->slots;
    local.host.slots = slots == GRID_ALL_SLOTS ? cores : slots;
    struct grid_order order = {.task = (uint16_t)(local.task - local.host.loaded.manifest.tasks)};
    grid_ring_offer(&local.node_side, order, input);
    return GRID_OK;
}

/* As under a node, what the task prints goes to stderr, and it has a scratch folder. */
static enum grid_status set_scene(void)
{
    local.result_fd = dup(STDOUT_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    setvbuf(stdout, NULL, _IOLBF, 0);
    GRID_TRY(grid_path_installed(&local.program, GRID_WORKER_PATH));
    GRID_TRY(grid_path_in_home(&local.scratch, "run/scratch"));
    GRID_TRY(grid_folder_make(local.scratch.text, 0700));
    local.host.scratch = local.scratch.text;
    local.host.connect = connect_to_any;
    grid_trap_set(&local.crash, local.module.text, on_crash);
    return GRID_OK;
}

static enum grid_status print_result(void)
{
    enum grid_status status;
    struct grid_bytes body;
    if (!grid_ring_result(&local.node_side, &status, &body))
        return grid_fail(GRID_ERR_CRASHED, "the task overwrote memory that is not its own");
    if (status != GRID_OK)
        return grid_fail(status, "%s.%s failed: %.*s", local.host.loaded.manifest.name,
                         local.task->name, GRID_SHOW(body));
    if (!local.task->signature[0])
        return grid_fd_write(local.result_fd, "the result", body);

    struct grid_buffer text = {0};
    status = grid_result_print(body, local.task->signature, &text);
    if (status == GRID_OK)
        status = grid_fd_write(local.result_fd, "the result", grid_buffer_bytes(&text));
    grid_buffer_fini(&text);
    return status;
}

static enum grid_status run(struct grid_bytes input)
{
    struct grid_order order;
    GRID_TRY(offer(input));
    GRID_TRY(set_scene());
    GRID_TRY(grid_within(grid_host_start(&local.host, local.module.text), "cannot load %s",
                         local.host.loaded.manifest.name));
    local.host.ring.control->phase = GRID_RING_SERVING;
    grid_ring_next(&local.host.ring, &order);
    grid_host_run(&local.host, order);
    grid_host_tear_down(&local.host);
    setlocale(LC_ALL, "C"); /* the task may have chosen one with a decimal comma */
    return print_result();
}

static int conclude(enum grid_status status, struct grid_buffer *input)
{
    if (status == GRID_OK)
        status = run(grid_buffer_bytes(input));
    grid_trap_clear();
    grid_disconnect(local.host.client);
    grid_buffer_fini(input);
    if (status != GRID_OK)
        grid_complain("grid", grid_last_error());
    return grid_exit_code(status);
}

int grid_run_local(char **words, size_t count)
{
    struct grid_buffer input = {0};
    enum grid_status status = inspect(words[0], words[1]);
    if (status != GRID_OK)
        return conclude(status, &input);
    local.host.checks_linking = true;
    status = grid_input_gather(local.task->signature, words + 2, count - 2, GRID_BODY_MAX, &input);
    int code = conclude(status, &input);
    return status == GRID_ERR_INVALID ? GRID_EXIT_USAGE : code;
}

int grid_replay_local(char **words)
{
    struct grid_buffer input = {0};
    enum grid_status status = inspect(words[0], words[1]);
    if (status == GRID_OK)
        status = grid_file_read(words[2], GRID_BODY_MAX, &input);
    if (status == GRID_OK)
        status = grid_data_map(&(struct grid_launch){.blobs = words[3], .data = words[4]});
    return conclude(status, &input);
}
