#include "modules.h"

#include <grid/admin.h>

#include "canaries.h"
#include "loaded.h"
#include "push.h"
#include "reports.h"

/* The module of a `grid run` stays on the node that it is sent to. */
static bool is_to_be_stored(const struct grid_incoming *incoming)
{
    const struct grid_packet *packet = &incoming->packet;
    return (packet->type == GRID_UPLOAD ? packet->upload.mode : packet->push.mode) !=
           GRID_PUSH_UNLABELLED;
}

static const struct grid_route routes[] = {
    {GRID_UPLOAD, grid_handle_upload, is_to_be_stored},
    {GRID_PUSH, grid_handle_push, is_to_be_stored},
    {GRID_MODULE_LIST, grid_handle_module_list},
    {GRID_MODULE_SHOW, grid_handle_module_show},
    {0},
};

enum grid_status grid_modules_init(struct grid_modules *modules, struct grid_blobs *blobs)
{
    modules->runtime = blobs->runtime;
    modules->cluster = blobs->cluster;
    modules->forwarder = blobs->forwarder;
    modules->replica = blobs->replica;
    modules->blobs = blobs;
    grid_server_add_routes(modules->cluster->server, routes, modules);
    grid_gather_add_kind(modules->forwarder, &grid_module_show_gather, modules);
    grid_list_init(&modules->pushes);
    grid_canaries_init(modules);
    return grid_loaded_init(modules);
}

void grid_modules_fini(struct grid_modules *modules)
{
    assert(grid_list_empty(&modules->pushes) && modules->upload_size == 0);
    grid_loaded_fini(modules);
    grid_buffer_fini(&modules->canaries.trials);
}
