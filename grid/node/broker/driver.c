#include "driver.h"

#include "clients.h"
#include "committer.h"
#include "dispatcher.h"

enum grid_status grid_broker_driver_init(struct grid_broker_driver *driver,
                                         struct grid_calls *calls)
{
    driver->runtime = calls->runtime;
    driver->server = calls->server;
    driver->cluster = calls->cluster;
    driver->replica = calls->modules->replica;
    driver->blobs = calls->modules->blobs;
    driver->modules = calls->modules;
    driver->calls = calls;
    grid_committer_init(driver);
    grid_dispatcher_init(driver);
    return grid_broker_sessions_init(driver);
}

void grid_broker_driver_fini(struct grid_broker_driver *driver)
{
    assert(grid_list_empty(&driver->commits) && grid_list_empty(&driver->clients));
    grid_charge_end(&driver->server->budget, &driver->charge);
    grid_broker_free(driver->broker);
    grid_broker_free(driver->scanned);
    grid_table_fini(&driver->clients_by_token);
    grid_table_fini(&driver->clients_by_id);
    grid_buffer_fini(&driver->dispatcher.result);
    grid_buffer_fini(&driver->effects);
    grid_buffer_fini(&driver->sink.body);
}
