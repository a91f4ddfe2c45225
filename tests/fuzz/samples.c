/* The live node's seeds. They are made from the lists of packets and of tags, so whatever is added
 * there is sent too. A field is filled in by its name. */
#include "node.h"

#include "../../deploy/access/authority.h"
#include "fuzz.h"
#include "live_node.h"
#include "module/secret_key.h"
#include "visitor.h"

#define TEXT grid_bytes_text

enum { FIELDS_MAX = 16 };

#define FIELD_NAME(name) #name,
#define REQUEST_ROW(number, NAME, name, right, route, resend, fields) [number] = {fields NULL},
#define PACKET_ROW(number, NAME, name, lane, fields) [number] = {fields NULL},
static const char *const field_names[GRID_TYPE_COUNT][FIELDS_MAX] = {GRID_REQUESTS(
    REQUEST_ROW, FIELD_NAME, FIELD_NAME) GRID_OTHER_PACKETS(PACKET_ROW, FIELD_NAME, FIELD_NAME)};

#define TAG_ROW(number, NAME, level, is_needed) GRID_TAG_##NAME,
static const enum grid_tag tags[] = {GRID_TAGS(TAG_ROW)};

/* Every value of an enum and one more, every flag, and where sums and narrower types overflow. */
static const uint64_t numbers[] = {
    0,  1,  2,   3,   4,   5,       6,         7,          8,         9,          16,
    32, 64, 100, 101, 256, 1 << 16, INT32_MAX, 1ULL << 32, INT64_MAX, 1ULL << 63, UINT64_MAX};

static bool is_among(const char *name, const char *names)
{
    size_t size = strlen(name);
    for (const char *at = names; (at = strstr(at, name)); at += size)
        if ((at == names || at[-1] == ' ') && (at[size] == ' ' || at[size] == '\0'))
            return true;
    return false;
}

static uint64_t number_for(const char *name)
{
    if (is_among(name, "rank"))
        return GRID_RANK_ZERO;
    if (is_among(name, "type"))
        return GRID_CACHE_GET;
    return is_among(name, "count most job id upload listener size round token order epoch kinds");
}

static void append_public_key(struct grid_buffer *out)
{
    struct grid_secret_key *key;
    fuzz_must(grid_secret_key_generate(&key));
    struct grid_public_key public_key = grid_secret_key_public(key);
    grid_public_key_write(&public_key, out);
    grid_secret_key_free(key);
}

static void append_certificate(struct grid_buffer *out)
{
    struct grid_credential credential;
    fuzz_must(
        cli_authority_issue(live_node_authority(), "demo", GRID_ROLE_CLIENT, 86400, &credential));
    fuzz_must(grid_pem_write(out, credential.certificate, NULL));
    grid_credential_fini(&credential);
}

static void append_structure(struct grid_buffer *out, const char *name)
{
    if (is_among(name, "put_entries"))
        grid_codec_append(
            out, GRID_LAYOUT(GRID_PUT_ENTRY),
            &(struct grid_put_entry){GRID_RANK_ZERO, .ttl_ms = 99, .body = TEXT("a")});
    else if (is_among(name, "member"))
        grid_codec_append(out, GRID_LAYOUT(GRID_MEMBER),
                          &(struct grid_member){
                              7,
                              .flags = (GRID_LEVEL - GRID_FIRST_LEVEL) << GRID_MEMBER_LEVEL_SHIFT,
                              .slots = 1, .address = TEXT("127.0.0.1:2"), .tags = {"\2t", 3}});
    else if (is_among(name, "hash hashes in_use"))
        grid_buffer_append(out, grid_bytes_of(grid_digest_of(node_demo()).bytes, GRID_HASH_SIZE));
    else if (is_among(name, "public_key"))
        append_public_key(out);
    else if (is_among(name, "certificate"))
        append_certificate(out);
    else
        grid_buffer_append(out, TEXT("a"));
}

static void append_bytes_for(struct grid_buffer *out, const char *name)
{
    static const struct {
        const char *names, *text;
    } texts[] = {
        {"signature data node address after expected loader state prefix scores attempts skipped",
         ""},
        {"task", "demo.echo"},
        {"name", "demo"},
        {"version", "1.0.0"},
        {"key_id", "0123456789ABCDEF"},
        {"client_id serial", "sixteen bytes id"},
        {"items pairs inputs list", "\1a\1b"},
        {"keys bodies", "\1a"},
        {"tokens open_takes", "\1\2"},
        {"fields", "\1a\1a\1\1a"},
        {"tuples", "\2\x81\1"},
        {"pattern", "\x81\1"}};
    for (size_t i = 0; i < GRID_COUNT(texts); i++)
        if (is_among(name, texts[i].names)) {
            grid_buffer_append(out, TEXT(texts[i].text));
            return;
        }
    append_structure(out, name);
}

struct sample {
    struct grid_packet packet;
    struct grid_buffer bytes[FIELDS_MAX];
    uint64_t *numbers[FIELDS_MAX];
    size_t number_count;
};

static void fill(struct sample *sample, enum grid_packet_type type)
{
    *sample = (struct sample){{type}};
    const char *layout = grid_packet_kinds[type].layout;
    char *field = &sample->packet.fields;
    for (size_t i = 0; layout[i]; field += grid_member_size(layout[i++])) {
        if (layout[i] == 'n') {
            sample->numbers[sample->number_count] = (void *)field;
            *sample->numbers[sample->number_count++] = number_for(field_names[type][i]);
        } else {
            append_bytes_for(&sample->bytes[i], field_names[type][i]);
            *(struct grid_bytes *)(void *)field = grid_buffer_bytes(&sample->bytes[i]);
        }
    }
}

static void cue(struct grid_buffer *script, unsigned kind)
{
    grid_frame_append(script, CUE_SENDER, grid_bytes_of(&(uint8_t){(uint8_t)kind}, 1));
}

static void sample_fini(struct sample *sample)
{
    for (size_t i = 0; i < FIELDS_MAX; i++)
        grid_buffer_fini(&sample->bytes[i]);
}

/* Gives a request something to find, under the names that its sample uses. */
static void stock(struct grid_buffer *script, const char *request)
{
    static const struct {
        enum grid_packet_type type;
        const char *requests;
    } makers[] = {{GRID_MAP, "call chunk pause cancel credit"},
                  {GRID_QUEUE_PUT, "queue_take queue_peek queue_sweep"},
                  {GRID_CACHE_PUT, "cache_get cache_gets cache_extract cache_invalidate shard"},
                  {GRID_LISTEN, "send poll"},
                  {GRID_SEND, "poll"},
                  {GRID_SPACE_NOTIFY, "space_write space_poll"},
                  {GRID_SPACE_WRITE, "space_find space_renew space_poll"}};
    struct sample sample;
    for (size_t i = 0; i < GRID_COUNT(makers); i++) {
        fill(&sample, makers[i].type);
        if (is_among(request, makers[i].requests))
            grid_packet_encode(script, &sample.packet);
        sample_fini(&sample);
    }
    for (uint64_t offset = 0; offset < 2 && is_among(request, "data_get data_remove"); offset++)
        grid_packet_encode(
            script, &(struct grid_packet){
                        GRID_DATA_PUT, .data_put = {1, offset, TEXT("demo"), {"a", 1 - offset}}});
}

/* Begins a script whose sender has the right to send the packet. */
static struct grid_buffer script_for(const struct grid_packet *packet)
{
    struct grid_buffer script = {0};
    enum grid_right right = grid_packet_kinds[packet->type].right;
    stock(&script, grid_packet_kinds[packet->type].name);
    cue(&script, grid_role_may(GRID_ROLE_ADMIN, right) ? GRID_ROLE_ADMIN : GRID_ROLE_COORDINATOR);
    return script;
}

static void sow_senders(const struct grid_packet *packet)
{
    struct grid_buffer script = {0};
    for (unsigned kind = 0; kind < VISITOR_KIND_COUNT; kind++) {
        cue(&script, kind);
        grid_packet_encode(&script, packet);
    }
    fuzz_seed_buffer(&script);
}

static void sow_numbers(struct grid_packet *packet, uint64_t *field)
{
    struct grid_buffer script = script_for(packet);
    uint64_t usual = *field;
    for (size_t i = 0; i < GRID_COUNT(numbers); i++) {
        *field = numbers[i];
        grid_packet_encode(&script, packet);
    }
    *field = usual;
    fuzz_seed_buffer(&script);
}

static void sow_tails(struct grid_packet packet)
{
    struct grid_buffer script = script_for(&packet), tail = {0};
    for (size_t i = 0; i < 2 * GRID_COUNT(tags); i++) {
        grid_buffer_clear(&tail);
        grid_tail_add_number(&tail, tags[i / 2], i % 2 ? UINT64_MAX : 1);
        packet.tail = grid_buffer_bytes(&tail);
        grid_packet_encode(&script, &packet);
    }
    grid_buffer_fini(&tail);
    fuzz_seed_buffer(&script);
}

static void sow_envelopes(struct grid_packet packet)
{
    struct grid_buffer script = script_for(&packet);
    const struct grid_envelope envelopes[] = {
        {.timeout_ms = 1}, {.depth = 1},
        {.parent = 1},     {.resent = 1},
        {.settled = 1},    {0, UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX}};
    for (size_t i = 0; i < GRID_COUNT(envelopes); i++) {
        packet.envelope = envelopes[i];
        grid_packet_encode(&script, &packet);
    }
    for (uint64_t sequence = 1; sequence < 16; sequence++)
        grid_packet_encode(&script, &(struct grid_packet){GRID_CANCEL, .cancel = {sequence}});
    fuzz_seed_buffer(&script);
}

void sow_node(void)
{
    struct sample sample;
    for (unsigned type = 0; type < GRID_TYPE_COUNT; type++) {
        if (!grid_packet_kinds[type].name)
            continue;
        fill(&sample, (enum grid_packet_type)type);
        sow_senders(&sample.packet);
        for (size_t i = 0; i < sample.number_count; i++)
            sow_numbers(&sample.packet, sample.numbers[i]);
        if (grid_packet_kinds[type].right) {
            sow_tails(sample.packet);
            sow_envelopes(sample.packet);
        }
        sample_fini(&sample);
    }
}
