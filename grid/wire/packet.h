/* Packets as structs, and as frames: a 32-bit size, a type byte, and that many bytes of fields. */
#pragma once

#include "codec.h"
#include "requests.h"
#include "role.h"
#include "tail.h"

enum {
    GRID_FRAME_HEADER_SIZE = 5,
    GRID_FRAME_MAX = GRID_BODY_MAX + (64 << 10),
    GRID_PEER_FRAME_MAX = GRID_FRAME_MAX + (4 << 10), /* a node wraps its clients' frames */
    GRID_CLIENT_ID_SIZE = 16,
    GRID_TASK_NAME_MAX = 199, /* MODULE@VERSION.TASK */

    /* What a node holds for one client's unfinished requests, each of which costs its frame and
     * a fixed overhead. libgrid counts the same way, and keeps back what would not fit. */
    GRID_BUFFER_MAX = 128 << 20,
    GRID_REQUEST_OVERHEAD = 512,

    /* How long a session outlives its connection, and so how long a client tries to reconnect. */
    GRID_LINGER_MS = 5000
};

#define GRID_REQUEST_TYPE_(number, NAME, name, right, route, resend, fields) GRID_##NAME = (number),
#define GRID_PACKET_TYPE_(number, NAME, name, lane, fields) GRID_##NAME = (number),
enum grid_packet_type {
    GRID_SLICE = 0, /* a piece of the ordered lane; see channel.h */
    GRID_REQUESTS(GRID_REQUEST_TYPE_, , ) GRID_OTHER_PACKETS(GRID_PACKET_TYPE_, , )
        GRID_TYPE_COUNT = 256
};

/* clang-format off */
struct grid_envelope { GRID_MEMBERS(GRID_ENVELOPE) };
struct grid_description { GRID_MEMBERS(GRID_DESCRIPTION) };
struct grid_progress { GRID_MEMBERS(GRID_PROGRESS) };
struct grid_put_entry { GRID_MEMBERS(GRID_PUT_ENTRY) };
struct grid_accepted { GRID_MEMBERS(GRID_ACCEPTED) };
struct grid_job_item { GRID_MEMBERS(GRID_JOB_ITEM) };
struct grid_delivery { GRID_MEMBERS(GRID_DELIVERY) };
struct grid_job_summary { GRID_MEMBERS(GRID_JOB_SUMMARY) };
struct grid_cached { GRID_MEMBERS(GRID_CACHED) };
struct grid_lookup { uint64_t outcome; struct grid_cached cached; };
struct grid_page { GRID_MEMBERS(GRID_PAGE) };
struct grid_feed_event { GRID_MEMBERS(GRID_FEED_EVENT) };
struct grid_failure_record { GRID_MEMBERS(GRID_FAILURE_RECORD) };
struct grid_build_score { GRID_MEMBERS(GRID_BUILD_SCORE) };
struct grid_member { GRID_MEMBERS(GRID_MEMBER) };
struct grid_heartbeat_reply { GRID_MEMBERS(GRID_HEARTBEAT_REPLY) };
/* clang-format on */

/* How far a node's bulletins had come. It is the reply to a SEND that goes to other nodes, comes
 * back as `after` in that client's sends of the other kind, and passes between nodes as the body of
 * a mark. It is sent as raw bytes, so that it can be written into a request that is encoded. */
struct grid_place {
    uint64_t instance, number;
};

static inline unsigned grid_member_level(const struct grid_member *member)
{
    return GRID_FIRST_LEVEL + (uint16_t)(member->flags >> GRID_MEMBER_LEVEL_SHIFT);
}

#define GRID_PACKET_MEMBER_(number, NAME, name, lane, fields) \
    struct {                                                  \
        fields char end_;                                     \
    } name;
#define GRID_REQUEST_MEMBER_(number, NAME, name, right, route, resend, fields) \
    GRID_PACKET_MEMBER_(number, NAME, name, , fields)

/* Its bytes members are borrowed. */
struct grid_packet {
    enum grid_packet_type type;
    struct grid_envelope envelope; /* of a request */
    union {
        char fields;
        GRID_REQUESTS(GRID_REQUEST_MEMBER_, GRID_NUMBER_MEMBER, GRID_BYTES_MEMBER)
        GRID_OTHER_PACKETS(GRID_PACKET_MEMBER_, GRID_NUMBER_MEMBER, GRID_BYTES_MEMBER)
    };
    struct grid_bytes tail;
};

/* Whether it is a call or a submit that names its task and data sets, and if so where. */
static inline bool grid_packet_names_work(struct grid_packet *packet, struct grid_bytes **task,
                                          struct grid_bytes **data)
{
    bool is_call = packet->type == GRID_CALL;
    *task = is_call ? &packet->call.task : &packet->job_submit.task;
    *data = is_call ? &packet->call.data : &packet->job_submit.data;
    return is_call ? packet->call.map == 0 : packet->type == GRID_JOB_SUBMIT;
}

/* A pack's item has its request's fields from the key on, or for a get only the key. */
#define GRID_ITEM_OFFSET offsetof(struct grid_packet, cache_put.key)
#define GRID_PUT_ITEM_LAYOUT "bnnnbb"

/* Reads a pack's next item into the CACHE_GET or CACHE_PUT that it stands for. */
static inline bool grid_pack_next(struct grid_cursor *items, struct grid_packet *request)
{
    void *key_on = (char *)request + GRID_ITEM_OFFSET;
    return request->type == GRID_CACHE_GET ? grid_codec_next(items, "b", key_on)
                                           : grid_codec_next(items, GRID_PUT_ITEM_LAYOUT, key_on);
}

enum grid_lane { GRID_LANE_CONTROL, GRID_LANE_ORDERED };

enum grid_routing {
    GRID_ROUTE_HERE,       /* the node that the client is connected to */
    GRID_ROUTE_ANYWHERE,   /* any node with a free slot */
    GRID_ROUTE_OWNER,      /* the node that has the cache key */
    GRID_ROUTE_COORDINATOR /* the owner of the durable state */
};

/* What a client does with an unanswered request once the node has lost its session. */
enum grid_resend {
    GRID_RESEND_NEVER,
    GRID_RESEND_IF_IDEMPOTENT,
    GRID_RESEND_ONCE, /* its reply commits with its effect, and a resend gets that reply */
    GRID_RESEND_ALWAYS
};

struct grid_packet_kind {
    const char *name; /* NULL for a number that is not in use */
    const char *layout;
    enum grid_lane lane;
    enum grid_right right; /* zero unless it is a request */
    enum grid_routing route;
    enum grid_resend resend;
};

extern const struct grid_packet_kind grid_packet_kinds[GRID_TYPE_COUNT];

struct grid_frame {
    uint8_t type;
    struct grid_bytes body;
};

/* Writes a frame's header at `to`. */
void grid_frame_begin(uint8_t *to, uint8_t type, size_t size);
void grid_frame_append(struct grid_buffer *out, uint8_t type, struct grid_bytes body);

/* Takes the frame at the front, which stays readable until the buffer is next appended to.
 * Returns GRID_ERR_PENDING, with no message, while it is incomplete. */
enum grid_status grid_frame_take(struct grid_buffer *buffer, size_t limit,
                                 struct grid_frame *frame);

/* The fields of its type and its tail, without a frame or an envelope. */
void grid_fields_append(struct grid_buffer *out, const struct grid_packet *packet);
void grid_fields_get(struct grid_cursor *cursor, struct grid_packet *packet);

/* The least level at which it can be read. */
unsigned grid_packet_level(const struct grid_packet *packet);

/* Fits a request's encoded fields, in place, to `who`, which is at `level`. It loses the tags that
 * are later than that, unless it needs one, which is a failure. */
enum grid_status grid_fields_fit(enum grid_packet_type type, void *fields, size_t *size,
                                 unsigned level, const char *who);

void grid_packet_encode(struct grid_buffer *out, const struct grid_packet *packet);

/* The same frame for a request whose fields are already encoded, but for `later_size` more bytes
 * that the caller sends after them. */
void grid_request_encode(struct grid_buffer *out, enum grid_packet_type type,
                         const struct grid_envelope *envelope, struct grid_bytes fields,
                         size_t later_size);

/* A request whose level is too high is left for its receiver to refuse by itself. */
enum grid_status grid_packet_decode(struct grid_frame frame, enum grid_lane lane,
                                    struct grid_packet *packet);
