#include "topic_tree.h"

#include <assert.h>
#include <stdlib.h>

#include "service/common/names.h"

/* A part of a pattern, below the parts before it. A cache channel is one part, with no wildcards.
 */
struct grid_topic {
    struct grid_table_entry entry;
    struct grid_topic *parent;
    enum grid_event_kind kind;
    size_t child_count;
    struct grid_feed feed;
    size_t size;
    char part[];
};

enum { KEPT_SIZE = 256 << 10 };

enum grid_status grid_topic_tree_init(struct grid_topic_tree *topics)
{
    *topics = (struct grid_topic_tree){0};
    grid_feeds_init(&topics->feeds);
    for (size_t i = 0; i < GRID_COUNT(topics->exports); i++)
        grid_feed_init(&topics->exports[i], &topics->feeds);
    GRID_TRY(grid_origins_init(&topics->origins));
    return grid_table_init(&topics->topics);
}

void grid_topic_tree_fini(struct grid_topic_tree *topics)
{
    assert(topics->topics.count == 0);
    grid_table_fini(&topics->topics);
    grid_origins_fini(&topics->origins);
    grid_buffer_fini(&topics->encoded);
}

/* Takes the next part off a name that has been checked. */
static struct grid_bytes take_part(struct grid_bytes *rest)
{
    const char *dot = memchr(rest->data, '.', rest->size);
    struct grid_bytes part = {rest->data,
                              dot ? (size_t)(dot - (const char *)rest->data) : rest->size};
    *rest = grid_bytes_from(*rest, part.size + (dot != NULL));
    return part;
}

/* The wildcards of other systems are refused, or a listener with one would just get nothing. */
static const char *find_flaw(struct grid_bytes part, bool is_pattern, bool is_last)
{
    if (part.size == 0)
        return "it has an empty part";
    if (grid_bytes_are(part, ">") || grid_bytes_are(part, "#") || grid_bytes_are(part, "+"))
        return "the wildcards are * for one part and ** for the rest";
    if (!memchr(part.data, '*', part.size))
        return NULL;
    if (!is_pattern)
        return "only a listener can have a wildcard";
    if (grid_bytes_are(part, "**"))
        return is_last ? NULL : "** can only be its last part";
    return part.size == 1 ? NULL : "a wildcard must be a whole part, as in prices.*";
}

static enum grid_status check_name(struct grid_bytes name, const char *what, bool is_pattern)
{
    GRID_TRY(grid_name_check(name, what));
    const char *flaw =
        ((const char *)name.data)[name.size - 1] == '.' ? "it has an empty part" : NULL;
    for (struct grid_bytes rest = name; rest.size > 0 && !flaw;) {
        struct grid_bytes part = take_part(&rest);
        flaw = find_flaw(part, is_pattern, rest.size == 0);
    }
    return flaw ? grid_fail(GRID_ERR_INVALID, "%s, '%.*s', is invalid: %s", what, GRID_SHOW(name),
                            flaw)
                : GRID_OK;
}

static uint64_t key_of(const struct grid_topic_tree *topics, const struct grid_topic *parent,
                       struct grid_bytes part)
{
    return grid_table_key(&topics->topics, part) + (parent ? 3 * parent->entry.key : 0);
}

static struct grid_topic *find(const struct grid_topic_tree *topics, enum grid_event_kind kind,
                               const struct grid_topic *parent, struct grid_bytes part)
{
    for (struct grid_table_entry *entry =
             grid_table_find(&topics->topics, key_of(topics, parent, part));
         entry; entry = grid_table_find_next(entry)) {
        struct grid_topic *topic = GRID_OWNER(entry, struct grid_topic, entry);
        if (topic->parent == parent && topic->kind == kind &&
            grid_bytes_equal(part, grid_bytes_of(topic->part, topic->size)))
            return topic;
    }
    return NULL;
}

static struct grid_topic *find_or_make(struct grid_topic_tree *topics, enum grid_event_kind kind,
                                       struct grid_topic *parent, struct grid_bytes part)
{
    struct grid_topic *topic = find(topics, kind, parent, part);
    if (topic || !(topic = malloc(sizeof *topic + part.size)))
        return topic;
    *topic = (struct grid_topic){.parent = parent, .kind = kind, .size = part.size};
    memcpy(topic->part, part.data, part.size);
    grid_feed_init(&topic->feed, &topics->feeds);
    grid_table_add(&topics->topics, &topic->entry, key_of(topics, parent, part));
    if (parent)
        parent->child_count++;
    return topic;
}

static void prune(struct grid_topic_tree *topics, struct grid_topic *topic)
{
    while (topic && topic->child_count == 0 && !grid_feed_has_cursors(&topic->feed)) {
        struct grid_topic *parent = topic->parent;
        assert(grid_list_empty(&topic->feed.waiting) && !grid_list_linked(&topic->feed.link));
        grid_table_remove(&topics->topics, &topic->entry);
        free(topic);
        if ((topic = parent))
            topic->child_count--;
    }
}

enum grid_status grid_topic_tree_join(struct grid_topic_tree *topics, enum grid_event_kind kind,
                                      struct grid_bytes pattern, struct grid_feed_cursor *cursor)
{
    bool is_dotted = kind == GRID_EVENT_BULLETIN;
    struct grid_topic *topic = NULL;
    GRID_TRY(is_dotted ? check_name(pattern, "the channel's name", true)
                       : grid_name_check(pattern, "the channel's name"));
    do {
        struct grid_topic *child =
            find_or_make(topics, kind, topic, is_dotted ? take_part(&pattern) : pattern);
        if (!child) {
            prune(topics, topic);
            return grid_fail_memory();
        }
        topic = child;
    } while (is_dotted && pattern.size > 0);
    grid_feed_cursor_init(cursor, &topic->feed);
    topics->listener_counts[grid_topic_kind_index(kind)]++;
    topics->is_dropping = false;
    return GRID_OK;
}

void grid_topic_tree_leave(struct grid_topic_tree *topics, struct grid_feed_cursor *cursor)
{
    struct grid_topic *topic = GRID_OWNER(cursor->feed, struct grid_topic, feed);
    assert(topics->listener_counts[grid_topic_kind_index(topic->kind)] > 0);
    topics->listener_counts[grid_topic_kind_index(topic->kind)]--;
    grid_feed_cursor_fini(cursor);
    prune(topics, topic);
}

static void add_to_feed(struct grid_topic_tree *topics, struct grid_feed *feed, uint64_t count)
{
    grid_feed_add(
        feed, topics->encoded.failed ? GRID_NO_BYTES : grid_buffer_bytes(&topics->encoded), count);
}

static void encode(struct grid_topic_tree *topics, const struct grid_feed_event *event)
{
    grid_buffer_clear(&topics->encoded);
    grid_codec_append(&topics->encoded, GRID_LAYOUT(GRID_FEED_EVENT), event);
}

static void post(struct grid_topic_tree *topics, struct grid_topic *topic, uint64_t count)
{
    if (topic)
        add_to_feed(topics, &topic->feed, count);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by the length of a name */
static void fan_out(struct grid_topic_tree *topics, struct grid_topic *parent,
                    struct grid_bytes rest, uint64_t count)
{
    if (rest.size == 0) {
        post(topics, parent, count);
        return;
    }
    const struct grid_bytes parts[] = {take_part(&rest), grid_bytes_text("*")};
    post(topics, find(topics, GRID_EVENT_BULLETIN, parent, grid_bytes_text("**")), count);
    for (size_t i = 0; i < GRID_COUNT(parts); i++) {
        struct grid_topic *child = find(topics, GRID_EVENT_BULLETIN, parent, parts[i]);
        if (child)
            fan_out(topics, child, rest, count);
    }
}

static enum grid_status check_bodies(struct grid_bytes bodies)
{
    GRID_TRY(grid_check_size("the batch", bodies.size, GRID_BATCH_SIZE_MAX));
    struct grid_cursor list = grid_cursor_over(bodies);
    size_t count = 0;
    for (struct grid_bytes body; grid_codec_next(&list, "b", &body);) {
        GRID_TRY(grid_check_size("the bulletin", body.size, GRID_BULLETIN_MAX));
        if (++count > GRID_BULLETIN_BATCH_MAX)
            return grid_fail(GRID_ERR_LIMIT, "a batch may hold %d bulletins at most",
                             GRID_BULLETIN_BATCH_MAX);
    }
    return list.failed ? grid_fail(GRID_ERR_INVALID, "the list of bulletins is malformed")
                       : GRID_OK;
}

enum grid_status grid_topic_tree_admit(struct grid_topic_tree *topics, uint64_t origin)
{
    return grid_origins_admit(&topics->origins, origin)
               ? GRID_OK
               : grid_fail(GRID_ERR_UNREACHABLE, "later bulletins have gone by another node");
}

/* Each event repeats the names, so a batch of tiny bodies is passed on in parts. */
enum grid_status grid_topic_tree_send(struct grid_topic_tree *topics, uint64_t origin,
                                      struct grid_bytes channel, struct grid_bytes reply_to,
                                      struct grid_bytes bodies)
{
    GRID_TRY(check_name(channel, "the channel's name", false));
    if (reply_to.size > 0)
        GRID_TRY(check_name(reply_to, "the reply channel's name", false));
    GRID_TRY(check_bodies(bodies));
    GRID_TRY(grid_topic_tree_admit(topics, origin));
    topics->is_dropping = false;
    struct grid_feed_event event = {GRID_EVENT_BULLETIN,
                                    grid_feed_has_cursors(&topics->exports[0]) ? origin : 0,
                                    channel, reply_to};
    for (struct grid_cursor list = grid_cursor_over(bodies); list.left > 0;) {
        uint64_t count = 0;
        grid_buffer_clear(&topics->encoded);
        for (; topics->encoded.end < KEPT_SIZE && grid_codec_next(&list, "b", &event.body); count++)
            grid_codec_append(&topics->encoded, GRID_LAYOUT(GRID_FEED_EVENT), &event);
        if (!topics->is_deferring)
            fan_out(topics, NULL, channel, count);
        add_to_feed(topics, &topics->exports[0], count);
    }
    return GRID_OK;
}

void grid_topic_tree_mark(struct grid_topic_tree *topics, struct grid_place after)
{
    encode(topics, &(struct grid_feed_event){GRID_FEED_EVENT_MARK, .body = {&after, sizeof after}});
    add_to_feed(topics, &topics->exports[0], 1);
}

/* A listener knows its own channel. */
static void post_invalidation(struct grid_topic_tree *topics, struct grid_feed_event event)
{
    struct grid_topic *topic = topics->listener_counts[1] > 0
                                   ? find(topics, GRID_EVENT_INVALIDATION, NULL, event.channel)
                                   : NULL;
    event.channel = GRID_NO_BYTES;
    if (topic)
        encode(topics, &event);
    post(topics, topic, 1);
}

void grid_topic_tree_invalidate(struct grid_topic_tree *topics, struct grid_bytes channel,
                                struct grid_bytes key, uint64_t older_than)
{
    if (topics->listener_counts[1] > 0 || grid_feed_has_cursors(&topics->exports[1])) {
        struct grid_feed_event event = {GRID_EVENT_INVALIDATION, older_than, channel, .body = key};
        post_invalidation(topics, event);
        encode(topics, &event);
    }
    add_to_feed(topics, &topics->exports[1], 1);
}

static void import_bulletin(struct grid_topic_tree *topics, struct grid_feed_event event)
{
    bool was_dropping = topics->is_dropping;
    topics->is_dropping = !grid_origins_admit(&topics->origins, event.detail);
    if (!topics->is_dropping) {
        event.detail = 0;
        encode(topics, &event);
        fan_out(topics, NULL, event.channel, 1);
    } else if (!was_dropping) {
        grid_topic_tree_note_gap(topics, GRID_EVENT_BULLETIN);
    }
}

void grid_topic_tree_import(struct grid_topic_tree *topics, struct grid_feed_event event)
{
    if (event.kind == GRID_EVENT_INVALIDATION)
        post_invalidation(topics, event);
    else if (event.kind == GRID_EVENT_BULLETIN && event.channel.size <= GRID_CHANNEL_MAX)
        import_bulletin(topics, event);
}

void grid_topic_tree_note_gap(struct grid_topic_tree *topics, enum grid_event_kind kind)
{
    encode(topics, &(struct grid_feed_event){GRID_EVENT_GAP});
    for (size_t place = 0; place < topics->topics.size; place++)
        for (struct grid_table_entry *link = topics->topics.buckets[place]; link; link = link->next)
            if (GRID_OWNER(link, struct grid_topic, entry)->kind == kind)
                post(topics, GRID_OWNER(link, struct grid_topic, entry), 1);
}
