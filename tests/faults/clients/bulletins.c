/* Plain and ordered bulletins, and listeners that hear both. */
#include "actor.h"

#include <grid/bulletin.h>

static enum grid_status start_plain(struct actor *actor, struct grid_bytes payload,
                                    struct grid_future **future)
{
    return grid_bulletin_send_start(actor->client, "news", &payload, 1, NULL, future);
}

static enum grid_status start_ordered(struct actor *actor, struct grid_bytes payload,
                                      struct grid_future **future)
{
    return grid_bulletin_send_start(actor->client, "news", &payload, 1,
                                    &(struct grid_send_options){.ordered = true}, future);
}

void send_plain(struct actor *actor)
{
    play_burst(actor, &(struct burst){"send", start_plain, NULL});
}

void send_ordered(struct actor *actor)
{
    play_burst(actor, &(struct burst){"send-ordered", start_ordered, NULL});
}

void send_both_kinds(struct actor *actor)
{
    send_plain(actor);
    begin(actor);
    send_ordered(actor);
    begin(actor);
    send_plain(actor);
}

void hear_bulletins(struct actor *actor)
{
    const struct grid_event *event;
    if (!actor->listener) {
        if (!succeeds(actor, grid_bulletin_listen(actor->client, "news", NULL, &actor->listener)))
            return;
        record(actor, "listen", GRID_OK, (struct fact){0});
    }
    for (int wait_ms = PATIENCE_MS;
         succeeds(actor, grid_listener_next(actor->listener, wait_ms, &event)); wait_ms = 0) {
        if (event->kind == GRID_EVENT_GAP)
            record(actor, "gap", GRID_OK, (struct fact){0});
        else
            record(actor, "hear", GRID_OK, fact_of(event->body, 0));
    }
}
