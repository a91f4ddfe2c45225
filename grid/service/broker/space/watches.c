/* Watches: those who listen to a space. Each has a feed of its own, which its client polls. Pages
 * go out as effects, so nobody learns of a change before it is durable. */
#include "space.h"

#include <stdlib.h>

struct watch {
    struct grid_observer observer;
    struct grid_feed_listener listener;
    struct grid_broker_wait poll;
    uint64_t kinds;
    struct grid_feed feed;
    char *failure; /* why it can go no further, or NULL */
};

static struct watch *find(const struct grid_broker_client *client, uint64_t number)
{
    struct grid_feed_listener *found = grid_feed_listener_find(&client->waiter, number);
    return found ? GRID_OWNER(found, struct watch, listener) : NULL;
}

static void end_poll(void *service, struct grid_wait *wait, enum grid_status status)
{
    struct grid_broker *broker = service;
    struct watch *watch = GRID_OWNER(wait, struct watch, poll.base);
    struct grid_buffer *page = &broker->spaces.scratch;
    grid_buffer_clear(page);
    if (status == GRID_OK)
        grid_feed_cursor_read(&watch->listener.cursor, page);
    broker->records.failed |= page->failed;
    grid_effects_conclude(broker, &watch->poll.context, status, grid_buffer_bytes(page));
}

static void destroy(struct grid_broker *broker, struct watch *watch)
{
    grid_wait_cancel(&watch->poll.base);
    grid_feed_cursor_fini(&watch->listener.cursor);
    grid_feed_listener_remove(&watch->listener);
    grid_observer_fini(broker, &watch->observer);
    free(watch->failure);
    free(watch);
}

void grid_watches_drop(struct grid_broker *broker, struct grid_broker_client *client)
{
    grid_list_each (watch, &client->waiter.listeners, struct watch, listener.link)
        destroy(broker, watch);
}

static void on_offer(struct grid_broker *broker, struct grid_observer *observer,
                     enum grid_event_kind kind, struct grid_space_tuple *tuple)
{
    struct watch *watch = GRID_OWNER(observer, struct watch, observer);
    struct grid_buffer *encoded = &broker->spaces.scratch;
    if (!(watch->kinds & kind) || watch->failure)
        return;
    enum grid_status status =
        grid_template_match(&observer->pattern, grid_tuple_body(tuple), &broker->spaces.effort);
    if (status == GRID_OK) {
        grid_buffer_clear(encoded);
        grid_codec_append(encoded, GRID_LAYOUT(GRID_FEED_EVENT),
                          &(struct grid_feed_event){kind,
                                                    grid_broker_id(broker, tuple->by_serial.key),
                                                    .body = grid_tuple_body(tuple)});
        grid_feed_add(&watch->feed, encoded->failed ? GRID_NO_BYTES : grid_buffer_bytes(encoded),
                      1);
        broker->spaces.effort -= tuple->size / GRID_BYTES_A_STEP;
    } else if (status != GRID_ERR_EMPTY) {
        watch->failure = grid_broker_copy_text(broker, grid_bytes_text(grid_last_error()));
        grid_wait_end(&watch->poll.base, GRID_OK);
    }
}

enum grid_status grid_serve_notify(struct grid_broker *broker, const struct grid_packet *packet)
{
    struct grid_broker_client *client = broker->context->client;
    struct watch *watch = find(client, packet->space_notify.listener);
    if (watch)
        destroy(broker, watch);
    GRID_TRY(grid_waiter_check_listeners(&client->waiter));
    if (!(watch = grid_broker_allocate(broker, sizeof *watch)))
        return grid_fail_memory();
    *watch = (struct watch){.observer = {.is_watch = true, .on_offer = on_offer},
                            .kinds = packet->space_notify.kinds ? packet->space_notify.kinds
                                                                : UINT64_MAX,
                            .poll.base.on_end = end_poll};
    grid_feed_init(&watch->feed, &broker->spaces.feeds);
    grid_feed_cursor_init(&watch->listener.cursor, &watch->feed);
    grid_feed_listener_add(&watch->listener, &client->waiter, packet->space_notify.listener);
    enum grid_status status = grid_observer_init(
        broker, &watch->observer, packet->space_notify.space, packet->space_notify.pattern);
    if (status == GRID_OK)
        status = grid_observer_register(broker, &watch->observer);
    if (status == GRID_OK)
        grid_feed_cursor_read(&watch->listener.cursor, &broker->scratch);
    else
        destroy(broker, watch);
    return status;
}

/* One that has failed is ended once it has been told, and its client then starts it again. */
enum grid_status grid_serve_space_poll(struct grid_broker *broker, const struct grid_packet *packet)
{
    const struct grid_request_context *context = broker->context;
    struct watch *watch = find(context->client, packet->space_poll.listener);
    if (!watch)
        return grid_fail_no_listener();
    grid_wait_cancel(&watch->poll.base);
    watch->poll.context = *context;
    if (grid_feed_cursor_has_events(&watch->listener.cursor) && !packet->space_poll.close) {
        end_poll(broker, &watch->poll.base, GRID_OK);
        return GRID_ERR_PENDING;
    }
    if (packet->space_poll.close || watch->failure) {
        enum grid_status status =
            watch->failure ? grid_fail(GRID_ERR_LIMIT, "%s", watch->failure) : GRID_OK;
        destroy(broker, watch);
        return status;
    }
    GRID_TRY(grid_broker_client_check_waits(context->client));
    grid_wait_begin(&watch->poll.base, &context->client->waiter, &watch->feed.waiting,
                    grid_broker_after(broker, packet->space_poll.wait_ms));
    return GRID_ERR_PENDING;
}
