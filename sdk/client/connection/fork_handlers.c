/* A forked child cannot use its parent's clients. It closes their sockets at once, or else the node
 * would not notice the parent's death, and its leases would last for as long as the child. */
#include "internal.h"

#include "base/file.h"

unsigned grid_fork_count;

static _Atomic unsigned made_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct grid_list clients = {&clients, &clients};

void grid_forks_hold(void)
{
    pthread_mutex_lock(&lock);
}

void grid_forks_release(void)
{
    pthread_mutex_unlock(&lock);
}

unsigned grid_forks_made(void)
{
    return made_count;
}

static void on_fork(void)
{
    grid_forks_hold();
    made_count++;
}

static void on_fork_in_child(void)
{
    grid_fork_count++;
    for (struct grid_client *client;
         (client = grid_list_pop(&clients, struct grid_client, process_link));)
        grid_fd_close(&client->link.end.channel.fd);
    grid_forks_release();
}

static void install_handlers(void)
{
    pthread_atfork(on_fork, grid_forks_release, on_fork_in_child);
}

void grid_forks_watch(struct grid_client *client)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    grid_forks_hold();
    grid_list_append(&clients, &client->process_link);
    grid_forks_release();
}

void grid_forks_forget(struct grid_client *client)
{
    grid_forks_hold();
    grid_list_remove(&client->process_link);
    grid_forks_release();
}
