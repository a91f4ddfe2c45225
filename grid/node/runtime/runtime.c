#include "runtime.h"

#include <sodium.h>

#include "credential.h"

enum grid_status grid_runtime_init(struct grid_runtime *runtime, const struct grid_config *config,
                                   const struct grid_runtime_hooks *hooks)
{
    runtime->hooks = hooks;
    runtime->config = config;
    runtime->started_ms = grid_now_ms();
    runtime->folder_fd = runtime->lock_fd = -1;
    randombytes_buf(&runtime->instance, sizeof runtime->instance);
    GRID_TRY(grid_data_folder_claim(runtime));
    GRID_TRY(grid_runtime_load_credential(runtime));
    int error = uv_loop_init(&runtime->loop);
    if (error)
        return grid_fail(GRID_ERR_SYSTEM, "cannot start the loop: %s", uv_strerror(error));
    grid_timers_init(&runtime->timers, &runtime->loop);
    return grid_exec_init(&runtime->exec, &runtime->loop, &runtime->timers, &config->exec);
}

void grid_runtime_close(struct grid_runtime *runtime)
{
    grid_exec_close(&runtime->exec);
    grid_timers_close(&runtime->timers);
}

void grid_runtime_fini(struct grid_runtime *runtime)
{
    uv_loop_close(&runtime->loop);
    grid_runtime_drop_credential(runtime);
    grid_registry_free(runtime->registry);
    grid_data_folder_release(runtime);
}
