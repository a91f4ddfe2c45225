#include "blobs.h"

#include "data_list.h"
#include "data_sets.h"
#include "fetch.h"
#include "serve.h"
#include "standbys.h"
#include "uploads.h"

static const struct grid_route routes[] = {
    {GRID_DATA_PUT, grid_handle_data_put},
    {GRID_DATA_GET, grid_handle_data_get},
    {GRID_DATA_LIST, grid_handle_data_list},
    {GRID_MODULE_GET, grid_handle_module_get},
    {GRID_FETCH, grid_handle_fetch},
    {GRID_HOLD, grid_handle_hold},
    {0},
};

enum grid_status grid_blobs_init(struct grid_blobs *blobs, struct grid_replica *replica,
                                 const struct grid_blobs_hooks *hooks)
{
    blobs->hooks = hooks;
    blobs->runtime = replica->runtime;
    blobs->cluster = replica->cluster;
    blobs->forwarder = replica->forwarder;
    blobs->replica = replica;
    grid_server_add_routes(replica->server, routes, blobs);
    grid_gather_add_kind(blobs->forwarder, &grid_data_list_gather, blobs);
    grid_uploads_init(blobs);
    grid_data_init(blobs);
    grid_fetches_init(blobs);
    GRID_TRY(grid_background_init(&blobs->hashing_thread, &blobs->runtime->loop));
    return grid_background_init(&blobs->thread, &blobs->runtime->loop);
}

void grid_blobs_fini(struct grid_blobs *blobs)
{
    assert(blobs->writer_count == 0 && grid_list_empty(&blobs->fetches));
    grid_background_close(&blobs->hashing_thread);
    grid_background_close(&blobs->thread);
    grid_buffer_fini(&blobs->wanted);
    grid_buffer_fini(&blobs->held_blobs);
}
