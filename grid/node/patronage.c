/* Sessions as the broker's patrons, and what the node looks up for their requests. */
#include "journal.h"

#include <stdio.h>

#include "calls.h"
#include "images.h"

/* The credential is part of its name, so that nobody else can come back as it. */
static enum grid_status attach(struct grid_session *session, struct grid_broker *broker)
{
    uint8_t id[GRID_PATRON_ID_SIZE] = {0};
    _Static_assert(sizeof session->client_id + sizeof session->identity.serial <= sizeof id, "");
    memcpy(mempcpy(id, session->client_id, sizeof session->client_id), session->identity.serial,
           sizeof session->identity.serial);
    return grid_patron_attach(broker, session->worker ? NULL : id, &session->patron);
}

static enum grid_status enrol(struct grid_session *session, struct grid_broker **broker)
{
    struct grid_journal *journal = &session->node->journal;
    if (!grid_list_linked(&session->patron_link)) {
        grid_list_append(&journal->patrons, &session->patron_link);
        grid_table_add(&journal->patrons_by_token, &session->patron_entry, session->token);
    }
    if (!(*broker = grid_journal_broker(session->node)))
        return grid_fail(GRID_ERR_FULL, "the store cannot be used now: the node's log says why");
    return session->patron ? GRID_OK : attach(session, *broker);
}

/* A list of open takes is searched for each lease, so it has a limit. */
void grid_patronage_reclaim(struct grid_session *session, const struct grid_packet *packet)
{
    struct grid_broker *broker;
    if (packet->reclaim.open_takes.size <= GRID_SMALL_FILE_MAX &&
        enrol(session, &broker) == GRID_OK)
        grid_patron_reclaim(broker, session->patron, packet->reclaim.tokens,
                            packet->reclaim.open_takes);
}

/* The store may hold leases that a client has ended or never heard of, so each is asked again. */
void grid_patronage_renew(struct grid_node *node)
{
    struct grid_broker *broker = node->journal.broker;
    grid_list_each (session, &node->journal.patrons, struct grid_session, patron_link) {
        session->patron = NULL;
        if (broker && attach(session, broker) == GRID_OK)
            grid_session_send(session, &(struct grid_packet){.type = GRID_RECLAIM});
    }
}

void grid_patronage_cancel(struct grid_session *session, uint64_t sequence)
{
    if (session->patron)
        grid_patron_cancel(grid_journal_broker(session->node), session->patron, sequence);
}

void grid_patronage_review(struct grid_session *session)
{
    if (session->patron)
        grid_patron_set_away(session->node->journal.broker, session->patron,
                             !session->connection || session->caller.paused);
}

/* A client keeps its leases and receipts when it is the node that is going. */
void grid_patronage_end(struct grid_session *session)
{
    struct grid_node *node = session->node;
    if (session->patron && (node->state != GRID_NODE_CLOSING || session->worker))
        grid_patron_detach(grid_journal_broker(node), session->patron, session->parted);
    if (grid_list_linked(&session->patron_link))
        grid_table_remove(&node->journal.patrons_by_token, &session->patron_entry);
    grid_list_remove(&session->patron_link);
}

static enum grid_status write_recipe(struct grid_session *session, struct grid_bytes name,
                                     struct grid_bytes signature, struct grid_recipe *recipe)
{
    struct grid_pool *pool;
    const struct grid_manifest_task *task;
    GRID_TRY(grid_calls_resolve(session, name, &pool, &task));
    GRID_TRY(grid_calls_check_signature(signature, pool, task));
    const struct grid_build *build = grid_build_find(session->node->registry, &pool->hash);
    if (!build || (build->flags & GRID_BUILD_REMOVED))
        return grid_fail(GRID_ERR_NOT_FOUND,
                         "this build of %s is not stored, so it cannot be queued: push it",
                         pool->manifest.name);
    recipe->hash = pool->hash;
    grid_bytes_to_text(grid_bytes_text(pool->manifest.name), recipe->module, sizeof recipe->module);
    grid_bytes_to_text(grid_bytes_text(pool->manifest.version), recipe->version,
                       sizeof recipe->version);
    grid_bytes_to_text(grid_bytes_text(task->name), recipe->task, sizeof recipe->task);
    grid_bytes_to_text(grid_bytes_text(task->signature), recipe->signature,
                       sizeof recipe->signature);
    return GRID_OK;
}

/* If there is no such job, the broker says so. */
static enum grid_status write_retry_recipe(struct grid_session *session,
                                           const struct grid_packet *packet,
                                           struct grid_recipe *recipe)
{
    const struct grid_recipe *old =
        grid_broker_find_recipe(session->node->journal.broker, packet->job_retry.job);
    char name[GRID_TASK_NAME_MAX + 1];
    struct grid_pool *pool;
    if (!old)
        return GRID_OK;
    *recipe = *old;
    if (!packet->job_retry.latest)
        return grid_images_resolve_hash(session->node, &old->hash, &pool);
    snprintf(name, sizeof name, "%s.%s", old->module, old->task);
    return write_recipe(session, grid_bytes_text(name), GRID_NO_BYTES, recipe);
}

static enum grid_status look_up_task(struct grid_session *session, const struct grid_packet *packet,
                                     struct grid_recipe *recipe)
{
    if (packet->type == GRID_JOB_SUBMIT)
        return write_recipe(session, packet->job_submit.task, packet->job_submit.signature, recipe);
    if (packet->type == GRID_JOB_RETRY)
        return write_retry_recipe(session, packet, recipe);
    if (packet->type == GRID_QUEUE_CONFIGURE && packet->queue_configure.task.size > 0)
        return write_recipe(session, packet->queue_configure.task, GRID_NO_BYTES, recipe);
    return GRID_OK;
}

enum grid_status grid_handle_brokered(struct grid_incoming *incoming)
{
    struct grid_session *session = incoming->session;
    const struct grid_exec *exec = &session->node->exec;
    struct grid_broker *broker;
    struct grid_recipe recipe;
    if (session->node->journal.is_sealed && !session->worker)
        return GRID_ERR_PENDING; /* the client sends it again once the node is back */
    GRID_TRY(enrol(session, &broker));
    const struct grid_call *parent =
        session->worker ? grid_worker_running(session->worker, incoming->packet.envelope.parent)
                        : NULL;
    struct grid_asker asker = {
        .patron = session->patron,
        .address = session->token,
        .sequence = incoming->packet.envelope.sequence,
        .depth = parent ? parent->depth + 1 : 0,
        .may_wait = !session->worker || exec->waiting_count + 1 < exec->settings->max_waiting,
        .may_watch = !session->worker ||
                     exec->waiting_count < 4 * (exec->settings->max_waiting + GRID_DEPTH_MAX),
        .recipe = &recipe,
        .refusal = look_up_task(session, &incoming->packet, &recipe)};
    grid_broker_serve(broker, &asker, &incoming->packet);
    return GRID_ERR_PENDING;
}
