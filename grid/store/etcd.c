#include "etcd.h"

#include <openssl/ssl.h>
#include <stdio.h>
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
                    uint64_t try_ms, uint64_t patience_ms)
{
    *etcd = (struct grid_etcd){settings, {&settings->target}, try_ms, patience_ms};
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

/* For what is only worth one try, and gives nothing but perhaps a revision. */
static int64_t try_once(struct grid_etcd *etcd, const char *method, const ProtobufCMessage *request,
                        uint64_t timeout_ms)
{
    Etcd__Reply *reply;
    grid_grpc_call(&etcd->grpc, method, request, &etcd__reply__descriptor, (void **)&reply,
                   timeout_ms);
    int64_t revision = reply && reply->header ? reply->header->revision : 0;
    release(reply);
    return revision;
}

/* Over its quota, etcd takes nothing until it is compacted, defragmented and told that all is well.
 */
static void make_room(struct grid_etcd *etcd)
{
    Etcd__Nothing nothing = ETCD__NOTHING__INIT;
    Etcd__Compaction compaction = ETCD__COMPACTION__INIT;
    Etcd__AlarmOrder order = ETCD__ALARM_ORDER__INIT;
    Etcd__Alarms *raised;
    grid_log(GRID_LOG_WARN, "%s; compacting and defragmenting it", grid_last_error());
    compaction.revision = try_once(etcd, MAINTENANCE "Status", &nothing.base, etcd->try_ms);
    compaction.waits = true;
    try_once(etcd, KV "Compact", &compaction.base, TIDYING_MS);
    for (size_t i = 0; i < etcd->settings->target.endpoint_count; i++) {
        grid_grpc_fini(&etcd->grpc);
        etcd->grpc.endpoint = i;
        try_once(etcd, MAINTENANCE "Defragment", &nothing.base, TIDYING_MS);
    }
    grid_grpc_call(&etcd->grpc, MAINTENANCE "Alarm", &order.base, &etcd__alarms__descriptor,
                   (void **)&raised, etcd->try_ms);
    for (size_t i = 0; raised && i < raised->n_alarms; i++) {
        order.action = ALARM_CLEAR;
        order.member = raised->alarms[i]->member;
        order.kind = ALARM_SPACE;
        try_once(etcd, MAINTENANCE "Alarm", &order.base, etcd->try_ms);
    }
    release(raised);
}

/* Every endpoint gets a try, however long that takes. */
static enum grid_status call(struct grid_etcd *etcd, const char *method,
                             const ProtobufCMessage *request,
                             const ProtobufCMessageDescriptor *reply_kind, void **reply)
{
    uint64_t until_ms = grid_now_ms() + etcd->patience_ms;
    bool has_made_room = false;
    for (size_t count = 1;; count++) {
        enum grid_status status =
            grid_grpc_call(&etcd->grpc, method, request, reply_kind, reply, etcd->try_ms);
        if (status == GRID_ERR_FULL && !has_made_room) {
            make_room(etcd);
            has_made_room = true;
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
    if (step->verb == GRID_ETCD_PUT)
        out->step.put = &out->put;
    else
        *(step->verb == GRID_ETCD_READ ? &out->step.read : &out->step.remove) = &out->span;
    return &out->step;
}

enum grid_status grid_etcd_transact(struct grid_etcd *etcd, const struct grid_etcd_guard *guard,
                                    const struct grid_etcd_step *steps, size_t count)
{
    struct encoded_step encoded[GRID_ETCD_STEPS_MAX];
    struct full_key guarded;
    Etcd__Step *list[GRID_ETCD_STEPS_MAX];
    Etcd__Guard condition = ETCD__GUARD__INIT, *conditions = &condition;
    Etcd__Transaction transaction = ETCD__TRANSACTION__INIT;
    for (transaction.steps = list; transaction.n_steps < count; transaction.n_steps++)
        list[transaction.n_steps] =
            encode(etcd, &steps[transaction.n_steps], &encoded[transaction.n_steps]);
    if (guard) {
        condition.subject = GUARD_CHANGED_AT;
        condition.key = name_key(etcd, &guarded, guard->key);
        condition.changed_at = guard->revision;
        transaction.guards = &conditions;
        transaction.n_guards = 1;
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
    return (struct grid_etcd_pair){
        {pair->value.data, pair->value.len}, pair->changed_at, pair->lease};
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
    try_once(etcd, LEASE "LeaseRevoke", &request.base, etcd->try_ms);
}

void grid_etcd_compact(struct grid_etcd *etcd)
{
    Etcd__Compaction compaction = ETCD__COMPACTION__INIT;
    compaction.revision = grid_etcd_revision(etcd);
    try_once(etcd, KV "Compact", &compaction.base, etcd->try_ms);
}
