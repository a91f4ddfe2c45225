#include "listeners.h"

#include <inttypes.h>
#include <stdlib.h>

struct listener {
    struct grid_table_entry entry;
    struct grid_list link;
    struct grid_session *session;
    struct grid_follower follower;
    struct grid_request poll; /* open while it has a session */
    struct grid_alarm alarm;
};

enum { KEPT_SIZE = 256 << 10 };

enum grid_status grid_handle_send(struct grid_incoming *incoming)
{
    const struct grid_packet *packet = &incoming->packet;
    return grid_board_send(&incoming->session->node->board, packet->send.channel,
                           packet->send.reply_to, packet->send.bodies);
}

static uint64_t key_of(const struct grid_session *session, uint64_t number)
{
    return grid_table_pair(&session->node->listeners, session->token, number);
}

static struct listener *find(const struct grid_session *session, uint64_t number)
{
    struct grid_table_entry *entry =
        grid_table_find(&session->node->listeners, key_of(session, number));
    return entry ? GRID_OWNER(entry, struct listener, entry) : NULL;
}

static void end_poll(struct listener *listener, enum grid_status status)
{
    struct grid_node *node = listener->session->node;
    if (!listener->poll.session)
        return;
    grid_alarm_set(&node->alarms, &listener->alarm, GRID_NEVER);
    grid_list_remove(&listener->follower.link);
    if (status == GRID_OK && grid_session_is_choked(listener->session))
        grid_codec_append(&node->page, GRID_LAYOUT(GRID_PAGE),
                          &(struct grid_page){listener->follower.number, .more = true});
    else if (status == GRID_OK)
        grid_follower_read(&listener->follower, &node->page);
    grid_request_conclude(&listener->poll, status, &node->page);
    grid_buffer_clear(&node->page);
    grid_buffer_trim(&node->page, KEPT_SIZE);
}

static void cancel_poll(struct grid_request *request)
{
    if (request->session)
        end_poll(GRID_OWNER(request, struct listener, poll),
                 grid_fail(GRID_ERR_CANCELLED, "the wait was ended"));
}

static void on_poll_over(struct grid_alarm *alarm)
{
    end_poll(GRID_OWNER(alarm, struct listener, alarm), GRID_OK);
}

void grid_listeners_step(struct grid_node *node)
{
    for (struct listener *listener;
         (listener = grid_list_pop(&node->board.feeds.stirred, struct listener, follower.link));)
        end_poll(listener, GRID_OK);
}

static void destroy(struct listener *listener)
{
    struct grid_node *node = listener->session->node;
    cancel_poll(&listener->poll);
    grid_board_leave(&node->board, &listener->follower);
    grid_table_remove(&node->listeners, &listener->entry);
    grid_list_remove(&listener->link);
    listener->session->listener_count--;
    free(listener);
}

void grid_listeners_drop(struct grid_session *session)
{
    grid_list_each (listener, &session->listeners, struct listener, link)
        destroy(listener);
}

enum grid_status grid_handle_listen(struct grid_incoming *incoming)
{
    struct grid_session *session = incoming->session;
    const struct grid_packet *packet = &incoming->packet;
    uint64_t kind = packet->listen.kind;
    struct listener *listener = find(session, packet->listen.listener);
    if (kind != GRID_EVENT_BULLETIN && kind != GRID_EVENT_INVALIDATION)
        return grid_fail(GRID_ERR_INVALID, "unknown kind of listener %" PRIu64, kind);
    if (listener)
        destroy(listener);
    GRID_TRY(grid_listeners_check(session->listener_count));
    if (!(listener = malloc(sizeof *listener)))
        return grid_fail_memory();
    *listener = (struct listener){
        .session = session, .poll.cancel = cancel_poll, .alarm.on_due = on_poll_over};
    enum grid_status status = grid_board_join(&session->node->board, (enum grid_event_kind)kind,
                                              packet->listen.channel, &listener->follower);
    if (status != GRID_OK) {
        free(listener);
        return status;
    }
    grid_table_add(&session->node->listeners, &listener->entry,
                   key_of(session, packet->listen.listener));
    grid_list_append(&session->listeners, &listener->link);
    session->listener_count++;
    grid_follower_read(&listener->follower, incoming->report);
    return GRID_OK;
}

enum grid_status grid_handle_poll(struct grid_incoming *incoming)
{
    struct grid_session *session = incoming->session;
    const struct grid_packet *packet = &incoming->packet;
    struct listener *listener = find(session, packet->poll.listener);
    if (!listener)
        return grid_fail_no_listener();
    if (packet->poll.close) {
        destroy(listener);
        return GRID_OK;
    }
    cancel_poll(&listener->poll);
    grid_request_open(&listener->poll, session, packet->envelope.sequence);
    if (grid_follower_has_news(&listener->follower)) {
        end_poll(listener, GRID_OK);
    } else {
        grid_follower_wait(&listener->follower);
        grid_alarm_set(&session->node->alarms, &listener->alarm,
                       grid_deadline(grid_now_ms(), packet->poll.wait_ms));
    }
    return GRID_ERR_PENDING;
}
