/* An object's life: from being made or first heard of, to being freed. */
#include "objects.h"

#include <sodium.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "copies.h"
#include "descriptor_sockets.h"
#include "holds.h"
#include "requests.h"
#include "storage.h"
#include "wire/cbor.h"

enum {
    RECONNECT_MS = 500,
    FD_COUNT_MAX = 32768 /* half of the mappings that Linux allows a process that writes them */
};

static struct grid_object *first_of(const struct grid_list *list)
{
    return grid_list_first(list, struct grid_object, link);
}

static void end_watches(struct grid_object *object, const char *reason)
{
    for (struct grid_watcher *watcher;
         (watcher = grid_list_first(&object->watchers, struct grid_watcher, link));)
        grid_watcher_end(watcher, reason);
}

static void unlist(struct grid_object *object, const char *reason)
{
    grid_table_remove(&object->objects->by_key, &object->entry);
    grid_list_remove(&object->link);
    grid_list_remove(&object->cut_off_link);
    grid_rpc_cancel(&object->watch);
    end_watches(object, reason);
}

static void destroy(struct grid_object *object)
{
    assert(object->piece_count == 0 && grid_list_empty(&object->waiters));
    grid_storage_free(object);
    free(object->loss);
    free(object);
}

static void take_spare(struct grid_object *object)
{
    grid_table_remove(&object->objects->spare_by_segment, &object->entry);
    grid_list_remove(&object->link);
}

bool grid_objects_evict(struct grid_objects *objects)
{
    struct grid_object *object = grid_list_pop(&objects->spare, struct grid_object, link);
    if (object)
        take_spare(object);
    else if ((object = grid_list_pop(&objects->unused_copies, struct grid_object, link)))
        unlist(object, GRID_LOST_TEXT ": a node has dropped its copy");
    else
        return false;
    destroy(object);
    return true;
}

/* Its owner may only have paused, or lost a connection. */
static void reconnect(struct grid_object *object)
{
    struct grid_peer *peer = grid_peer_find(object->objects->cluster, object->reference.node);
    if (!peer) {
        unlist(object, GRID_LOST_TEXT);
    } else if (grid_peer_is_up(peer) && object->piece_count == 0) {
        grid_list_remove(&object->cut_off_link);
        free(object->loss);
        object->loss = NULL;
        object->is_lost = false;
        object->requested_size = object->filled_size;
        grid_copy_watch(object, peer);
        if (object->hold_count > 0)
            grid_copy_hold(object);
    }
}

static void on_timer(struct grid_timer *timer)
{
    struct grid_objects *objects = GRID_OWNER(timer, struct grid_objects, timer);
    struct grid_object *oldest;
    while ((oldest = first_of(&objects->spare)) && oldest->spare_until_ms <= grid_now_ms())
        grid_objects_evict(objects);
    uint64_t due_ms = grid_holds_end_lingering(objects, grid_now_ms());
    grid_list_each (object, &objects->cut_off, struct grid_object, cut_off_link)
        reconnect(object);
    if (!grid_list_empty(&objects->cut_off))
        due_ms = GRID_MIN(due_ms, grid_now_ms() + RECONNECT_MS);
    if ((oldest = first_of(&objects->spare)))
        due_ms = GRID_MIN(due_ms, oldest->spare_until_ms);
    grid_timer_set(&objects->runtime->timers, timer, due_ms);
    grid_descriptor_sockets_resume(objects);
}

static void keep_spare(struct grid_object *object)
{
    struct grid_objects *objects = object->objects;
    object->spare_until_ms = grid_now_ms() + grid_spare_ms(object->capacity);
    grid_list_append(&objects->spare, &object->link);
    grid_table_add(&objects->spare_by_segment, &object->entry, object->segment);
    grid_timer_set_by(&objects->runtime->timers, &objects->timer, object->spare_until_ms);
}

/* A copy stays until its owner frees the object, as the next call may well need it. */
void grid_object_unpin(struct grid_object *object)
{
    assert(object->pin_count > 0);
    if (--object->pin_count > 0 || object->hold_count > 0)
        return;
    if (object->watch.connection && grid_object_is_whole(object)) {
        grid_list_append(&object->objects->unused_copies, &object->link);
        return;
    }
    if (!object->is_lost || grid_list_linked(&object->cut_off_link))
        unlist(object, GRID_LOST_TEXT ": its last holder has freed it");
    if (object->writer && object->storage == GRID_STORED_IN_MEMORY)
        keep_spare(object);
    else
        destroy(object);
}

void grid_object_lose(struct grid_object *object, bool may_return)
{
    struct grid_objects *objects = object->objects;
    assert(object->pin_count > 0);
    if (object->is_lost)
        return;
    object->is_lost = true;
    object->loss = strdup(grid_last_error());
    unlist(object, grid_last_error());
    if (!may_return)
        return;
    grid_table_add(&objects->by_key, &object->entry, object->reference.key[0]);
    grid_list_append(&objects->cut_off, &object->cut_off_link);
    grid_timer_set_by(&objects->runtime->timers, &objects->timer, grid_now_ms() + RECONNECT_MS);
}

static enum grid_status make(struct grid_objects *objects, struct grid_object **made)
{
    struct grid_object *object = *made = malloc(sizeof *object);
    if (!object)
        return grid_fail_memory();
    *object =
        (struct grid_object){.objects = objects, .segment = ++objects->last_segment, .fd = -1};
    grid_list_init(&object->link);
    grid_list_init(&object->cut_off_link);
    grid_list_init(&object->watchers);
    grid_list_init(&object->waiters);
    return GRID_OK;
}

static void list(struct grid_object *object, const struct grid_reference *reference)
{
    object->reference = *reference;
    object->pin_count = 1;
    grid_table_add(&object->objects->by_key, &object->entry, reference->key[0]);
}

static struct grid_object *find_spare(struct grid_objects *objects,
                                      const struct grid_descriptor_request *request,
                                      const struct grid_session *writer)
{
    uint64_t size = request->reference.size;
    for (size_t i = 0; i < GRID_MAPPINGS_MAX && request->segments[i]; i++) {
        struct grid_object *spare = grid_table_get(&objects->spare_by_segment, request->segments[i],
                                                   struct grid_object, entry);
        if (spare && spare->writer == writer->token && size <= spare->capacity &&
            size >= spare->capacity / 2) {
            take_spare(spare);
            return spare;
        }
    }
    return NULL;
}

static uint64_t module_of(const struct grid_objects *objects, const struct grid_worker *worker)
{
    return grid_table_key(&objects->by_key,
                          grid_bytes_text(grid_worker_pool(worker)->manifest.name));
}

void grid_object_note_reader(struct grid_object *object, const struct grid_worker *worker)
{
    if (object->module && object->module != module_of(object->objects, worker))
        object->writer = 0;
}

/* Arguments and results vary a little from call to call, and should still fit. */
static uint64_t round_up(uint64_t size)
{
    uint64_t step = GRID_MAX((1ULL << 60) >> __builtin_clzll(size | 1), 1);
    return GRID_MAX((size + step - 1) / step * step, size);
}

enum grid_status grid_object_create(struct grid_objects *objects,
                                    const struct grid_descriptor_request *request,
                                    const struct grid_session *writer, struct grid_object **made)
{
    struct grid_reference reference = {.size = request->reference.size,
                                       .node = objects->runtime->instance};
    bool is_reused = request->flags & (GRID_CREATE_ARGUMENT | GRID_CREATE_RESULT);
    if (reference.size == 0)
        return grid_fail(GRID_ERR_INVALID, "an object cannot be empty");
    struct grid_object *object = is_reused ? find_spare(objects, request, writer) : NULL;
    if (!object) {
        GRID_TRY(make(objects, &object));
        enum grid_status status =
            grid_storage_take(object, reference.size, is_reused ? round_up(reference.size) : 0,
                              request->flags & GRID_CREATE_MAY_SPILL);
        if (status != GRID_OK) {
            destroy(object);
            return status;
        }
    }
    randombytes_buf(reference.key, sizeof reference.key);
    list(*made = object, &reference);
    object->writer = is_reused ? writer->token : 0;
    object->is_argument = request->flags & GRID_CREATE_ARGUMENT;
    object->module = request->flags & GRID_CREATE_RESULT ? module_of(objects, writer->worker) : 0;
    return GRID_OK;
}

enum grid_status grid_object_find(struct grid_objects *objects,
                                  const struct grid_reference *reference,
                                  struct grid_object **found)
{
    for (*found = grid_table_get(&objects->by_key, reference->key[0], struct grid_object, entry);
         *found; *found = grid_table_get_next(*found, struct grid_object, entry)) {
        if (grid_references_match(&(*found)->reference, reference)) {
            grid_list_remove(&(*found)->link);
            (*found)->pin_count++;
            if (grid_list_linked(&(*found)->cut_off_link))
                reconnect(*found);
            return GRID_OK;
        }
    }
    struct grid_peer *peer;
    GRID_TRY(grid_copy_find_peer(objects, reference->node, &peer));
    GRID_TRY(make(objects, found));
    list(*found, reference);
    grid_copy_watch(*found, peer);
    return GRID_OK;
}

enum grid_status grid_object_find_encoded(struct grid_objects *objects, struct grid_bytes reference,
                                          struct grid_object **found)
{
    struct grid_reference read;
    GRID_TRY(grid_reference_read(reference, &read));
    return grid_object_find(objects, &read, found);
}

void grid_objects_report(const struct grid_objects *objects, struct grid_buffer *out)
{
    grid_cbor_begin_object(out);
    grid_cbor_field_u64(out, "count", objects->by_key.count);
    grid_cbor_field_u64(out, "memory", objects->memory_size);
    grid_cbor_field_u64(out, "max_memory", objects->runtime->config->object_memory);
    grid_cbor_field_u64(out, "disk", objects->disk_size);
    grid_cbor_field_u64(out, "max_disk", objects->runtime->config->object_disk);
    grid_cbor_field_u64(out, "fetched", objects->fetched_size);
    grid_cbor_end(out);
}

static void on_session_opened(struct grid_session_observer *observer, struct grid_session *session)
{
    grid_list_init(&((struct grid_objects_session *)grid_session_part(session, observer))->holds);
}

static void on_session_ended(struct grid_session_observer *observer, struct grid_session *session)
{
    struct grid_objects *objects = GRID_OWNER(observer, struct grid_objects, sessions);
    grid_descriptor_socket_close(grid_objects_session(objects, session)->socket);
    grid_holds_drop_all(objects, session);
}

enum grid_status grid_objects_init(struct grid_objects *objects, struct grid_cluster *cluster)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    objects->runtime = cluster->runtime;
    objects->server = cluster->server;
    objects->cluster = cluster;
    objects->fd_max = GRID_MIN(files.rlim_cur / 4, FD_COUNT_MAX);
    objects->acceptor.fd = -1;
    objects->timer.on_due = on_timer;
    objects->sessions = (struct grid_session_observer){
        sizeof(struct grid_objects_session), on_session_opened, .on_ended = on_session_ended};
    grid_sessions_observe(objects->server, &objects->sessions);
    grid_server_add_routes(objects->server, grid_object_routes, objects);
    grid_list_init(&objects->spare);
    grid_list_init(&objects->unused_copies);
    grid_list_init(&objects->cut_off);
    grid_list_init(&objects->lingering_holds);
    grid_list_init(&objects->sockets);
    GRID_TRY(grid_table_init(&objects->by_key));
    GRID_TRY(grid_table_init(&objects->spare_by_segment));
    GRID_TRY(grid_table_init(&objects->holds));
    GRID_TRY(grid_folder_remove(objects->runtime->config->objects.text));
    GRID_TRY(grid_folder_make(objects->runtime->config->objects.text, 0700));
    return grid_background_init(&objects->thread, &objects->runtime->loop);
}

bool grid_objects_wind_down(struct grid_objects *objects)
{
    grid_descriptor_sockets_close(objects);
    grid_holds_end_lingering(objects, GRID_NEVER);
    while (grid_objects_evict(objects))
        continue;
    return objects->thread.open_count == 0;
}

void grid_objects_fini(struct grid_objects *objects)
{
    assert(objects->by_key.count == 0 && objects->memory_size == 0 && objects->disk_size == 0);
    grid_timer_set(&objects->runtime->timers, &objects->timer, GRID_NEVER);
    grid_background_close(&objects->thread);
    grid_table_fini(&objects->by_key);
    grid_table_fini(&objects->spare_by_segment);
    grid_table_fini(&objects->holds);
}
