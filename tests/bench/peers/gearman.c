/* Echo calls on Gearman, through libgearman. */
#include <libgearman/gearman.h>

#include "measure.h"

static gearman_client_st *client;
static struct payload *payloads;
static int window;

static gearman_return_t echo(gearman_job_st *job, void *unused)
{
    (void)unused;
    return gearman_job_send_complete(job, gearman_job_workload(job),
                                     gearman_job_workload_size(job));
}

static void work(int port)
{
    gearman_worker_st *worker = gearman_worker_create(NULL);
    REQUIRE(gearman_success(gearman_worker_add_server(worker, HOST, (in_port_t)port)));
    REQUIRE(gearman_success(gearman_worker_define_function(
        worker, "echo", strlen("echo"), gearman_function_create(echo), 0, NULL)));
    say_ready();
    while (gearman_success(gearman_worker_work(worker)))
        continue;
}

static gearman_return_t on_complete(gearman_task_st *task)
{
    redeem(gearman_task_data(task), gearman_task_data_size(task));
    return GEARMAN_SUCCESS;
}

static long call_batch(void)
{
    for (int i = 0; i < window; i++) {
        char key[24]; /* left out, it would be a UUID, which is slower to make */
        gearman_return_t result;
        issue(&payloads[i]);
        snprintf(key, sizeof key, "%llx", (unsigned long long)last_serial);
        REQUIRE(gearman_client_add_task(client, NULL, NULL, "echo", key, &payloads[i],
                                        sizeof *payloads, &result));
    }
    REQUIRE(gearman_success(gearman_client_run_tasks(client)) && owed == 0);
    return window;
}

int main(int argc, char **argv)
{
    struct arguments arguments = read_arguments(argc, argv);
    if (arguments.is_worker) {
        work(arguments.port);
        return 1;
    }
    window = arguments.window;
    payloads = calloc(window, sizeof *payloads);
    client = gearman_client_create(NULL);
    REQUIRE(payloads && client);
    gearman_client_add_options(client, GEARMAN_CLIENT_FREE_TASKS);
    gearman_client_set_complete_fn(client, on_complete);
    REQUIRE(gearman_success(gearman_client_add_server(client, HOST, (in_port_t)arguments.port)));
    if (window == 1)
        print_latency(call_batch);
    else
        print_rate(measure_rate(call_batch));
    return 0;
}
