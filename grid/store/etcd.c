#include "etcd.h"

#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "etcd.pb-c.h"
#include "wire/credential.h"

#define KV "/etcdserverpb.KV/"
#define LEASE "/etcdserverpb.Lease/"
#define MAINTENANCE "/etcdserverpb.Maintenance/"

enum {
    PAUSE_US = 20000,
    TIDYING_MS = 60000,
    INSPECTION_MS = 1000,
    GUARD_LATER = 1,
    GUARD_CHANGED_AT = 2,
    ALARM_CLEAR = 2,
    ALARM_SPACE = 1
};

static enum grid_status read_url(struct grid_etcd_settings *settings, const char *url)
{
    struct grid_grpc_target *target = &settings->target;
    if (strncmp(url, GRID_ETCD_SCHEME, strlen(GRID_ETCD_SCHEME)) != 0)
        return grid_fail(GRID_ERR_INVALID, "expected sqlite, or etcd://HOST:PORT,...");
    url += strlen(GRID_ETCD_SCHEME);
    for (bool more = true; more; url += more) {
        struct grid_bytes endpoint = {url, strcspn(url, ",/")};
        if (target->endpoint_count == GRID_ETCD_ENDPOINTS_MAX)
            return grid_fail(GRID_ERR_INVALID, "expected %d endpoints at most",
                             GRID_ETCD_ENDPOINTS_MAX);
        GRID_TRY(grid_address_parse(grid_text_trim(endpoint),
                                    &target->endpoints[target->endpoint_count++]));
        more = *(url += endpoint.size) == ',';
    }
    const char *name = url[0] && url[1] ? url + 1 : "default";
    if (!grid_text_is_name(grid_bytes_text(name), 63, ".-"))
        return grid_fail(GRID_ERR_INVALID,
                         "after the slash, expected a name of letters, digits and _.-");
    snprintf(settings->prefix, sizeof settings->prefix, "/grid/%s/", name);
    return GRID_OK;
}

enum grid_status grid_etcd_configure(struct grid_etcd_settings *settings, const char *url,
                                     const char *ca, const char *certificate, const char *key)
{
    GRID_TRY(grid_within(read_url(settings, url), "invalid --store '%s'", url));
    if (!ca && !certificate && !key)
        return GRID_OK;
    if (!ca || !certificate || !key)
        return grid_fail(GRID_ERR_INVALID,
                         "TLS to etcd takes all of --etcd-ca, --etcd-cert and --etcd-key");
    SSL_CTX *tls = settings->target.tls = SSL_CTX_new(TLS_client_method());
    if (!tls || !SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION))
        return grid_fail_openssl(GRID_ERR_SYSTEM, "cannot set up TLS");
    SSL_CTX_set_verify(tls, SSL_VERIFY_PEER, NULL);
    const char *unread = !SSL_CTX_load_verify_file(tls, ca)                         ? ca
                         : !SSL_CTX_use_certificate_chain_file(tls, certificate)    ? certificate
                         : !SSL_CTX_use_PrivateKey_file(tls, key, SSL_FILETYPE_PEM) ? key
                                                                                    : NULL;
    return unread ? grid_within(grid_fail_openssl(GRID_ERR_INVALID, "cannot use it"), "%s", unread)
                  : GRID_OK;
}

void grid_etcd_init(struct grid_etcd *etcd, const struct grid_etcd_settings *settings,
                    uint64_t try_ms, uint64_t max_wait_ms)
{
    *etcd = (struct grid_etcd){settings, {&settings->target}, try_ms, max_wait_ms};
}

static void release(void *message)
{
    protobuf_c_message_free_unpacked(message, NULL);
}

void grid_etcd_fini(struct grid_etcd *etcd)
{
    release(etcd->outcome);
    etcd->outcome = NULL;
    grid_grpc_fini(&etcd->grpc);
}

/* For what is only worth one try, and gives nothing. */
static enum grid_status order_once(struct grid_etcd *etcd, const char *method,
                                   const ProtobufCMessage *request, uint64_t timeout_ms)
{
    void *reply;
    enum grid_status status = grid_grpc_call(&etcd->grpc, method, request,
                                             &etcd__nothing__descriptor, &reply, timeout_ms);
    release(reply);
    return status;
}

/* This and the next fail only if they are denied, as a member that is down can wait. */
static enum grid_status defragment(struct grid_etcd *etcd)
{
    Etcd__Nothing nothing = ETCD__NOTHING__INIT;
    for (size_t i = 0; i < etcd->settings->target.endpoint_count; i++) {
        grid_grpc_fini(&etcd->grpc);
        etcd->grpc.endpoint = i;
        /* etcd gives this denial no status of its own. */
        if (order_once(etcd, MAINTENANCE "Defragment", &nothing.base, TIDYING_MS) != GRID_OK &&
            strstr(grid_last_error(), "permission denied"))
            return GRID_ERR_DENIED;
    }
    return GRID_OK;
}

static enum grid_status clear_alarms(struct grid_etcd *etcd)
{
    Etcd__AlarmOrder order = ETCD__ALARM_ORDER__INIT;
    Etcd__Alarms *raised;
    enum grid_status status =
        grid_grpc_call(&etcd->grpc, MAINTENANCE "Alarm", &order.base, &etcd__alarms__descriptor,
                       (void **)&raised, etcd->try_ms);
    for (size_t i = 0; raised && i < raised->n_alarms; i++) {
        order.action = ALARM_CLEAR;
        order.member = raised->alarms[i]->member;
        order.kind = ALARM_SPACE;
        status = order_once(etcd, MAINTENANCE "Alarm", &order.base, etcd->try_ms);
    }
    release(raised);
    return status == GRID_ERR_DENIED ? status : GRID_OK;
}

/* Over its quota, etcd takes nothing until it is compacted, defragmented and told that all is well.
 */
static enum grid_status make_room(struct grid_etcd *etcd)
{
    Etcd__Compaction compaction = ETCD__COMPACTION__INIT;
    struct grid_etcd_member member = {0};
    grid_log(GRID_LOG_WARN, "%s; compacting and defragmenting it", grid_last_error());
    grid_etcd_inspect(&etcd->grpc, &member);
    compaction.revision = member.revision;
    compaction.waits = true;
    order_once(etcd, KV "Compact", &compaction.base, TIDYING_MS);
    if (defragment(etcd) == GRID_OK && clear_alarms(etcd) == GRID_OK)
        return GRID_OK;
    return grid_fail(GRID_ERR_DENIED,
                     "etcd has reached its quota, and this node's role there may not mend that "
                     "(%s): as etcd's root, run etcdctl defrag --cluster and etcdctl alarm disarm",
                     grid_last_error());
}

/* Every endpoint gets a try, however long that takes. */
static enum grid_status call(struct grid_etcd *etcd, const char *method,
                             const ProtobufCMessage *request,
                             const ProtobufCMessageDescriptor *reply_kind, void **reply)
{
    uint64_t until_ms = grid_now_ms() + etcd->max_wait_ms;
    bool has_made_room = false;
    for (size_t count = 1;; count++) {
        enum grid_status status =
            grid_grpc_call(&etcd->grpc, method, request, reply_kind, reply, etcd->try_ms);
        if (status == GRID_ERR_FULL && !has_made_room) {
            GRID_TRY(make_room(etcd));
            has_made_room = true;
        } else if (status == GRID_ERR_FULL) {
            return grid_fail(status, "%s: raise its --quota-backend-bytes", grid_last_error());
        } else if (status != GRID_ERR_UNREACHABLE ||
                   (count >= etcd->settings->target.endpoint_count && grid_now_ms() >= until_ms)) {
            return status;
        }
        usleep(PAUSE_US);
    }
}

struct full_key {
    char text[sizeof(struct grid_etcd_key) + sizeof((struct grid_etcd_settings *)0)->prefix];
};

static ProtobufCBinaryData name_key(const struct grid_etcd *etcd, struct full_key *key,
                                    const char *text)
{
    int size =
        *text ? snprintf(key->text, sizeof key->text, "%s%s", etcd->settings->prefix, text) : 0;
    return (ProtobufCBinaryData){(size_t)size, (uint8_t *)key->text};
}

struct encoded_step {
    Etcd__Step step;
    Etcd__Span span;
    Etcd__Put put;
    struct full_key key, end;
};

static Etcd__Step *encode(const struct grid_etcd *etcd, const struct grid_etcd_step *step,
                          struct encoded_step *out)
{
    *out = (struct encoded_step){ETCD__STEP__INIT, ETCD__SPAN__INIT, ETCD__PUT__INIT};
    out->span.key = out->put.key = name_key(etcd, &out->key, step->key.text);
    out->span.end = name_key(etcd, &out->end, step->end.text);
    out->put.value = (ProtobufCBinaryData){step->value.size, (uint8_t *)step->value.data};
    out->put.lease = step->lease;
    out->span.limit = out->span.keys_only = step->verb == GRID_ETCD_FIND;
    out->span.count_only = step->verb == GRID_ETCD_COUNT;
    if (step->verb == GRID_ETCD_PUT)
        out->step.put = &out->put;
    else
        *(step->verb == GRID_ETCD_REMOVE ? &out->step.remove : &out->step.read) = &out->span;
    return &out->step;
}

enum grid_status grid_etcd_transact(struct grid_etcd *etcd, const struct grid_etcd_guard *guard,
                                    const struct grid_etcd_step *steps, size_t count)
{
    struct encoded_step encoded[GRID_ETCD_STEPS_MAX];
    struct full_key guarded, present;
    Etcd__Step *list[GRID_ETCD_STEPS_MAX];
    Etcd__Guard condition = ETCD__GUARD__INIT, presence = ETCD__GUARD__INIT;
    Etcd__Guard *conditions[] = {&condition, &presence};
    Etcd__Transaction transaction = ETCD__TRANSACTION__INIT;
    for (transaction.steps = list; transaction.n_steps < count; transaction.n_steps++)
        list[transaction.n_steps] =
            encode(etcd, &steps[transaction.n_steps], &encoded[transaction.n_steps]);
    if (guard) {
        condition.subject = presence.subject = GUARD_CHANGED_AT;
        condition.key = name_key(etcd, &guarded, guard->key);
        condition.changed_at = guard->revision;
        presence.relation = GUARD_LATER;
        presence.key = name_key(etcd, &present, guard->present.text);
        transaction.guards = conditions;
        transaction.n_guards = 1 + (presence.key.len > 0);
    }
    release(etcd->outcome);
    GRID_TRY(call(etcd, KV "Txn", &transaction.base, &etcd__outcome__descriptor,
                  (void **)&etcd->outcome));
    return etcd->outcome->held
               ? GRID_OK
               : grid_fail(GRID_ERR_CONFLICT, "this node is no longer the coordinator");
}

int64_t grid_etcd_revision(const struct grid_etcd *etcd)
{
    return etcd->outcome && etcd->outcome->header ? etcd->outcome->header->revision : 0;
}

struct grid_etcd_pair grid_etcd_found(const struct grid_etcd *etcd, size_t step, size_t place)
{
    const Etcd__Pairs *read =
        step < etcd->outcome->n_results ? etcd->outcome->results[step]->read : NULL;
    if (!read || place >= read->n_pairs)
        return (struct grid_etcd_pair){GRID_NO_BYTES};
    const Etcd__Pair *pair = read->pairs[place];
    struct grid_etcd_pair found = {
        {pair->value.data, pair->value.len}, pair->changed_at, pair->lease};
    struct grid_bytes key = {pair->key.data, pair->key.len};
    if (grid_bytes_skip(&key, etcd->settings->prefix))
        grid_bytes_to_text(key, found.key.text, sizeof found.key.text);
    return found;
}

uint64_t grid_etcd_count(const struct grid_etcd *etcd, size_t step)
{
    const Etcd__StepResult *result =
        step < etcd->outcome->n_results ? etcd->outcome->results[step] : NULL;
    if (result && result->read)
        return (uint64_t)result->read->count;
    return result && result->remove ? (uint64_t)result->remove->count : 0;
}

static enum grid_status call_for_lease(struct grid_etcd *etcd, const char *method,
                                       const ProtobufCMessage *request, int64_t *seconds,
                                       int64_t *id)
{
    Etcd__Lease *lease;
    GRID_TRY(call(etcd, method, request, &etcd__lease__descriptor, (void **)&lease));
    *seconds = lease->seconds;
    *id = lease->id;
    release(lease);
    return GRID_OK;
}

enum grid_status grid_etcd_grant(struct grid_etcd *etcd, int64_t *seconds, int64_t *lease)
{
    Etcd__Grant grant = ETCD__GRANT__INIT;
    grant.seconds = *seconds;
    return call_for_lease(etcd, LEASE "LeaseGrant", &grant.base, seconds, lease);
}

/* The method is a stream both ways, here of one message each. */
enum grid_status grid_etcd_renew(struct grid_etcd *etcd, int64_t lease, int64_t *seconds)
{
    Etcd__LeaseId request = ETCD__LEASE_ID__INIT;
    request.id = lease;
    return call_for_lease(etcd, LEASE "LeaseKeepAlive", &request.base, seconds, &lease);
}

void grid_etcd_revoke(struct grid_etcd *etcd, int64_t lease)
{
    Etcd__LeaseId request = ETCD__LEASE_ID__INIT;
    request.id = lease;
    order_once(etcd, LEASE "LeaseRevoke", &request.base, etcd->try_ms);
}

void grid_etcd_compact(struct grid_etcd *etcd, bool waits)
{
    Etcd__Compaction compaction = ETCD__COMPACTION__INIT;
    compaction.revision = grid_etcd_revision(etcd);
    compaction.waits = waits;
    order_once(etcd, KV "Compact", &compaction.base, waits ? TIDYING_MS : etcd->try_ms);
}

/* Before 3.6, etcd tells it only among its metrics. */
static uint64_t read_quota(const struct grid_grpc *grpc)
{
    static const char name[] = "\netcd_server_quota_backend_bytes ";
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer page = {0};
    if (grid_grpc_get_page(grpc, "/metrics", INSPECTION_MS, &page) != GRID_OK)
        return 0;
    const char *line = strstr(grid_buffer_text(&page), name);
    double quota = line ? strtod(line + strlen(name), NULL) : GRID_ETCD_DEFAULT_QUOTA;
    return quota > 0 && quota < (double)(1ULL << 50) ? (uint64_t)quota : 1ULL << 50; /* none */
}

/* A quota changes only with a restart, which ends the connection. */
void grid_etcd_inspect(struct grid_grpc *grpc, struct grid_etcd_member *member)
{
    Etcd__Nothing nothing = ETCD__NOTHING__INIT;
    Etcd__Status *status;
    uint64_t quota = grpc->session ? member->quota : 0;
    *member = (struct grid_etcd_member){member->quota};
    if (grid_grpc_call(grpc, MAINTENANCE "Status", &nothing.base, &etcd__status__descriptor,
                       (void **)&status, INSPECTION_MS) != GRID_OK) {
        snprintf(member->fault, sizeof member->fault, "%s", grid_last_error());
        return;
    }
    member->quota = quota ? quota : read_quota(grpc);
    member->size = (uint64_t)status->size;
    member->used_size = (uint64_t)status->used_size;
    member->revision = status->header ? status->header->revision : 0;
    if (status->n_errors > 0)
        snprintf(member->fault, sizeof member->fault, "etcd at %.100s: %.140s",
                 grpc->target->endpoints[grpc->endpoint].text, status->errors[0]);
    release(status);
}
