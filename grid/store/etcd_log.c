#include "etcd_log_internal.h"

#include <assert.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

#define HEAD_KEY "head"
#define TAKEOVERS_KEY "takeovers"
#define WITNESS_KEY "witness"

/* clang-format off */
#define HEAD(NUMBER, BYTES) NUMBER(format) BYTES(cluster) NUMBER(epoch) NUMBER(volume) NUMBER(first)

/* A commit that is too large for one entry is cut into parts, and counts once its last is there. */
#define ENTRY(NUMBER, BYTES) NUMBER(checksum) NUMBER(part) NUMBER(is_last) BYTES(piece)

#define WITNESS(NUMBER, BYTES) \
    NUMBER(epoch) NUMBER(volume) NUMBER(next) NUMBER(has_mirror) BYTES(address)

struct head { GRID_MEMBERS(HEAD) };
struct entry { GRID_MEMBERS(ENTRY) };
struct witness { GRID_MEMBERS(WITNESS) };
/* clang-format on */

enum {
    TRY_MS = 1500,
    PATIENCE_MS = 4000,
    LAPSE_MS = 8000, /* for a lease that has come back with a snapshot to end */
    PIECE_SIZE = GRID_ENTRY_PIECE_SIZE,
    PIECES_A_TRANSACTION = 4, /* etcd refuses one of over 1.5 MiB */
    ENTRIES_A_READ = 256,
    ENTRY_OVERHEAD = 256
};

/* The steps by which the head is read. */
enum { READ_HEAD, READ_LEADERSHIP, READ_TAKEOVERS, READ_COPY, READ_WITNESS };

enum grid_status grid_etcd_log_init(struct grid_etcd_log *etcd_log,
                                    const struct grid_etcd_log_settings *settings,
                                    const char *folder)
{
    *etcd_log = (struct grid_etcd_log){settings, .recovery = settings->recovery};
    grid_etcd_init(&etcd_log->etcd, &settings->etcd, TRY_MS, PATIENCE_MS);
    GRID_TRY(grid_path_format(&etcd_log->mirror_folder, "%s/" GRID_MIRROR_NAME, folder));
    GRID_TRY(grid_mark_open(&etcd_log->mark, folder, settings->cluster));
    return grid_leadership_init(&etcd_log->leadership, &settings->etcd);
}

void grid_etcd_log_fini(struct grid_etcd_log *etcd_log)
{
    grid_leadership_resign(&etcd_log->leadership, &etcd_log->etcd);
    grid_leadership_fini(&etcd_log->leadership);
    grid_etcd_fini(&etcd_log->etcd);
    grid_fd_close(&etcd_log->mark.fd);
    grid_buffer_fini(&etcd_log->takeovers);
}

struct grid_etcd_key grid_etcd_log_key(uint64_t volume, uint64_t number)
{
    struct grid_etcd_key key;
    snprintf(key.text, sizeof key.text, GRID_LOG_START "%016" PRIx64 "/%016" PRIx64, volume,
             number);
    return key;
}

enum grid_status grid_etcd_log_advance_mark(struct grid_etcd_log *etcd_log, bool has_mirror)
{
    return grid_mark_move(&etcd_log->mark, grid_etcd_log_end(etcd_log), has_mirror);
}

/* A snapshot from this very term would have the leader's key unchanged, so every write also depends
 * on the last entry. */
static void guard_end(struct grid_etcd_log *etcd_log)
{
    etcd_log->leadership.guard.present =
        etcd_log->next > etcd_log->first ? grid_etcd_log_key(etcd_log->volume, etcd_log->next - 1)
                                         : (struct grid_etcd_key){""};
}

enum grid_status grid_etcd_log_write_head(struct grid_etcd_log *etcd_log)
{
    uint8_t bytes[128];
    struct head head = {etcd_log->level,
                        {etcd_log->settings->cluster, sizeof etcd_log->settings->cluster},
                        etcd_log->epoch,
                        etcd_log->volume,
                        etcd_log->first};
    size_t size = (size_t)(grid_codec_put(bytes, GRID_LAYOUT(HEAD), &head) - bytes);
    struct grid_etcd_step steps[4] = {
        {GRID_ETCD_PUT, {HEAD_KEY}, .value = {bytes, size}},
        {GRID_ETCD_PUT, {TAKEOVERS_KEY}, .value = grid_buffer_bytes(&etcd_log->takeovers)}};
    grid_compaction_plan_search(etcd_log, steps + 2);
    GRID_TRY(grid_buffer_status(&etcd_log->takeovers));
    GRID_TRY(grid_leadership_transact_once(&etcd_log->leadership, &etcd_log->etcd, steps,
                                           etcd_log->has_dead ? 2 : GRID_COUNT(steps)));
    if (!etcd_log->has_dead)
        grid_compaction_note_search(etcd_log, 3); /* the step for the leader's key comes first */
    guard_end(etcd_log);
    return GRID_OK;
}

static enum grid_status decode_head(struct grid_etcd_log *etcd_log, struct grid_bytes value)
{
    const char *prefix = etcd_log->settings->etcd.prefix;
    struct grid_bytes cluster = {etcd_log->settings->cluster, sizeof etcd_log->settings->cluster};
    struct head head = {GRID_FIRST_LEVEL, cluster};
    struct grid_cursor cursor = grid_cursor_over(value);
    if (cursor.left > 0)
        grid_codec_get(&cursor, GRID_LAYOUT(HEAD), &head);
    if (head.format > GRID_LEVEL)
        return grid_fail(GRID_ERR_INVALID,
                         "the store in etcd has format %" PRIu64
                         ", and this gridd reads up to %d: upgrade it",
                         head.format, GRID_LEVEL);
    if (!grid_cursor_done(&cursor))
        return grid_fail(GRID_ERR_DAMAGED,
                         "the store in etcd is damaged: %s" HEAD_KEY " is malformed", prefix);
    if (!grid_bytes_equal(head.cluster, cluster))
        return grid_fail(
            GRID_ERR_DENIED,
            "the store at %s in etcd is another cluster's: use --join, or end --store with /NAME",
            prefix);
    etcd_log->level = head.format;
    etcd_log->epoch = head.epoch;
    etcd_log->volume = head.volume;
    etcd_log->first = head.first;
    return GRID_OK;
}

static struct grid_witness decode_witness(struct grid_bytes value)
{
    struct grid_cursor cursor = grid_cursor_over(value);
    struct witness read;
    grid_codec_get(&cursor, GRID_LAYOUT(WITNESS), &read);
    if (cursor.failed)
        return (struct grid_witness){0};
    struct grid_witness witness = {{read.epoch, read.volume, read.next}, read.has_mirror};
    grid_bytes_to_text(read.address, witness.address, sizeof witness.address);
    return witness;
}

static enum grid_status count_from(struct grid_etcd_log *etcd_log,
                                   const struct grid_etcd_guard *head, uint64_t number)
{
    struct grid_etcd_step count = {GRID_ETCD_COUNT, grid_etcd_log_key(etcd_log->volume, number),
                                   grid_etcd_log_key(etcd_log->volume, UINT64_MAX)};
    GRID_TRY(grid_etcd_transact(&etcd_log->etcd, head, &count, 1));
    etcd_log->next = number + grid_etcd_count(&etcd_log->etcd, 0);
    return GRID_OK;
}

/* A standby does this five times a second, so it counts only from the last entry that it saw. */
static enum grid_status find_end(struct grid_etcd_log *etcd_log, const struct grid_etcd_guard *head)
{
    struct grid_position seen = etcd_log->mark.own_record.seen;
    if (seen.volume == etcd_log->volume && seen.next > etcd_log->first) {
        GRID_TRY(count_from(etcd_log, head, seen.next - 1));
        if (etcd_log->next >= seen.next)
            return GRID_OK;
    }
    return count_from(etcd_log, head, etcd_log->first);
}

/* GRID_ERR_CONFLICT if the head has moved meanwhile. *leadership has no value. */
static enum grid_status read_head(struct grid_etcd_log *etcd_log, struct grid_etcd_pair *leadership)
{
    const struct grid_etcd_step steps[] = {
        [READ_HEAD] = {GRID_ETCD_READ, {HEAD_KEY}},
        [READ_LEADERSHIP] = {GRID_ETCD_READ, {GRID_LEADERSHIP_KEY}},
        [READ_TAKEOVERS] = {GRID_ETCD_READ, {TAKEOVERS_KEY}},
        [READ_COPY] = {GRID_ETCD_READ, {GRID_COPY_KEY}},
        [READ_WITNESS] = {GRID_ETCD_READ, {WITNESS_KEY}}};
    GRID_TRY(grid_etcd_transact(&etcd_log->etcd, NULL, steps, GRID_COUNT(steps)));
    struct grid_etcd_pair head = grid_etcd_found(&etcd_log->etcd, READ_HEAD, 0);
    GRID_TRY(decode_head(etcd_log, head.value));
    *leadership = grid_etcd_found(&etcd_log->etcd, READ_LEADERSHIP, 0);
    grid_bytes_to_text(leadership->value, etcd_log->leader, sizeof etcd_log->leader);
    leadership->value = GRID_NO_BYTES;
    grid_buffer_clear(&etcd_log->takeovers);
    grid_buffer_append(&etcd_log->takeovers,
                       grid_etcd_found(&etcd_log->etcd, READ_TAKEOVERS, 0).value);
    grid_compaction_resume(etcd_log, grid_etcd_found(&etcd_log->etcd, READ_COPY, 0).value);
    etcd_log->witness = decode_witness(grid_etcd_found(&etcd_log->etcd, READ_WITNESS, 0).value);
    return find_end(etcd_log, &(struct grid_etcd_guard){HEAD_KEY, head.revision});
}

static bool lacks(const struct grid_etcd_log *etcd_log, struct grid_position seen)
{
    return grid_position_is_ahead(seen, grid_etcd_log_end(etcd_log),
                                  grid_buffer_bytes(&etcd_log->takeovers));
}

/* What this node has seen or heard of, if the store lacks it. */
static struct grid_witness own_witness(const struct grid_etcd_log *etcd_log,
                                       struct grid_position heard, const char *address)
{
    const struct grid_mark_record *own_record = &etcd_log->mark.own_record;
    struct grid_witness own = {0};
    if (lacks(etcd_log, own_record->seen))
        own = (struct grid_witness){own_record->seen, own_record->has_mirror};
    if (lacks(etcd_log, heard) && grid_position_compare(heard, own.seen) > 0)
        own = (struct grid_witness){heard};
    snprintf(own.address, sizeof own.address, "%s", address);
    return own;
}

/* The latest epoch counts most, and within it the node that can recover the store. */
static bool is_better_witness(const struct grid_witness *a, const struct grid_witness *b)
{
    return a->seen.epoch == b->seen.epoch && a->has_mirror != b->has_mirror
               ? a->has_mirror
               : grid_position_compare(a->seen, b->seen) > 0;
}

/* Also ends the term of a leader that took over with no such mark. The guard ensures that a node
 * which is just taking over either loses its term too, or finds the witness. */
static enum grid_status publish_witness(struct grid_etcd_log *etcd_log,
                                        const struct grid_witness *own,
                                        struct grid_etcd_pair leadership)
{
    uint8_t bytes[sizeof *own + 64];
    struct witness witness = {own->seen.epoch, own->seen.volume, own->seen.next, own->has_mirror,
                              grid_bytes_text(own->address)};
    size_t size = (size_t)(grid_codec_put(bytes, GRID_LAYOUT(WITNESS), &witness) - bytes);
    struct grid_etcd_step steps[] = {{GRID_ETCD_PUT, {WITNESS_KEY}, .value = {bytes, size}},
                                     {GRID_ETCD_REMOVE, {GRID_LEADERSHIP_KEY}}};
    GRID_TRY(grid_etcd_transact(&etcd_log->etcd,
                                &(struct grid_etcd_guard){GRID_LEADERSHIP_KEY, leadership.revision},
                                steps, GRID_COUNT(steps)));
    if (leadership.lease)
        grid_etcd_revoke(&etcd_log->etcd, leadership.lease);
    etcd_log->witness = *own;
    return GRID_OK;
}

/* The reported position is read before the head, since a healthy log may grow past any reading of
 * it. A node with no mark to show the loss adopts the witness's, so that it will accept etcd's
 * original data if that returns. An empty etcd needs no witness, as no node that has used another
 * will serve it. */
static enum grid_status compare_marks(struct grid_etcd_log *etcd_log, const char *address,
                                      struct grid_etcd_pair *leadership, struct grid_witness *own)
{
    struct grid_position heard = grid_mark_heard(&etcd_log->mark);
    GRID_TRY(read_head(etcd_log, leadership));
    if (!lacks(etcd_log, etcd_log->witness.seen))
        etcd_log->witness = (struct grid_witness){0};
    *own = own_witness(etcd_log, heard, address);
    if (etcd_log->epoch && is_better_witness(own, &etcd_log->witness))
        return publish_witness(etcd_log, own, *leadership);
    if (own->seen.epoch || !etcd_log->witness.seen.epoch)
        return GRID_OK;
    GRID_TRY(grid_mark_hear(&etcd_log->mark, etcd_log->witness.seen));
    return grid_mark_move(&etcd_log->mark, etcd_log->witness.seen, false);
}

static enum grid_status fail_behind(const struct grid_etcd_log *etcd_log,
                                    const struct grid_witness *own)
{
    const struct grid_witness *best =
        is_better_witness(&etcd_log->witness, own) ? &etcd_log->witness : own;
    char found[96] = "is empty", who[sizeof best->address + 16] = "this node";
    if (etcd_log->epoch)
        snprintf(found, sizeof found,
                 "has gone back, and ends at entry %" PRIu64 " of epoch %" PRIu64, etcd_log->next,
                 etcd_log->epoch);
    if (best != own)
        snprintf(who, sizeof who, "the node at %s", best->address);
    return grid_fail(GRID_ERR_DAMAGED,
                     "the store at %s in etcd %s, but %s has seen entry %" PRIu64
                     " of epoch %" PRIu64 ". Nothing has been deleted. Bring back etcd's own data, "
                     "or stop %s and start it with grid up --recover mirror, which writes its copy "
                     "of the store to etcd. Failing those, --recover etcd goes on with what etcd "
                     "has, and loses all later changes, revocations among them",
                     etcd_log->settings->etcd.prefix, found, who, best->seen.next, best->seen.epoch,
                     best->has_mirror ? who : "the node that coordinated last");
}

/* Reads the head, and checks that the log has all that the marks have seen. */
static enum grid_status check_against_marks(struct grid_etcd_log *etcd_log, const char *address,
                                            struct grid_etcd_pair *leadership)
{
    const struct grid_mark_record *own_record = &etcd_log->mark.own_record;
    struct grid_witness own;
    enum grid_status status;
    while ((status = compare_marks(etcd_log, address, leadership, &own)) == GRID_ERR_CONFLICT)
        continue;
    GRID_TRY(status);
    etcd_log->is_behind = (etcd_log->epoch == 0 && etcd_log->settings->has_used_etcd) ||
                          own.seen.epoch || etcd_log->witness.seen.epoch;
    if (etcd_log->is_behind)
        return etcd_log->recovery == GRID_RECOVER_ETCD ||
                       (etcd_log->recovery == GRID_RECOVER_MIRROR && own.has_mirror)
                   ? GRID_OK
                   : fail_behind(etcd_log, &own);
    if (etcd_log->epoch == 0 && !etcd_log->settings->may_found)
        return grid_fail(
            GRID_ERR_NOT_FOUND,
            "etcd has no store at %s: give the same --store as the cluster's first node",
            etcd_log->settings->etcd.prefix);
    etcd_log->recovery = GRID_RECOVER_NEVER;
    return grid_position_compare(grid_etcd_log_end(etcd_log), own_record->seen) == 0
               ? GRID_OK
               : grid_etcd_log_advance_mark(etcd_log, false);
}

/* A node that is to recover the store must not follow one that serves it as it is. */
static enum grid_status take_leadership(struct grid_etcd_log *etcd_log, const char *address)
{
    for (uint64_t until_ms = grid_now_ms() + LAPSE_MS; grid_now_ms() < until_ms; usleep(200000)) {
        struct grid_etcd_pair leadership;
        GRID_TRY(check_against_marks(etcd_log, address, &leadership));
        enum grid_status status =
            grid_leadership_take(&etcd_log->leadership, &etcd_log->etcd, leadership, address);
        if (status != GRID_ERR_PENDING || !etcd_log->is_behind)
            return status;
    }
    return grid_fail(GRID_ERR_CONFLICT,
                     "cannot recover the store while the node at %s coordinates: stop that first",
                     etcd_log->leader);
}

/* The mirror is never synced, so all of it is checked first. */
static enum grid_status write_back_mirror(struct grid_etcd_log *etcd_log)
{
    struct grid_database *mirror;
    struct grid_scan scan = {0};
    GRID_TRY(grid_database_reopen(etcd_log->mirror_folder.text, &mirror));
    enum grid_status status = GRID_OK;
    while (status == GRID_OK && !scan.ended) {
        grid_buffer_clear(&scan.records);
        status = grid_database_scan(mirror, &scan);
    }
    grid_scan_fini(&scan, mirror);
    if (status == GRID_OK)
        status = grid_etcd_log_replace(etcd_log, mirror);
    grid_database_close(mirror);
    return status;
}

/* The head is read again once nobody else can change it. */
enum grid_status grid_etcd_log_take(struct grid_etcd_log *etcd_log, const char *address)
{
    struct grid_etcd_member member = {0};
    GRID_TRY(take_leadership(etcd_log, address));
    GRID_TRY(check_against_marks(etcd_log, address, &(struct grid_etcd_pair){0}));
    grid_etcd_inspect(&etcd_log->etcd.grpc, &member);
    etcd_log->usage = (struct grid_etcd_usage){member.quota};
    uint64_t seen = GRID_MAX(etcd_log->mark.own_record.seen.epoch,
                             grid_mark_heard(&etcd_log->mark).epoch),
             named = GRID_MAX(etcd_log->epoch, etcd_log->witness.seen.epoch);
    struct grid_takeover takeover = {grid_etcd_log_end(etcd_log),
                                     grid_epoch_after(GRID_MAX(seen, named)), etcd_log->is_behind};
    grid_takeovers_add(&etcd_log->takeovers, &takeover);
    etcd_log->epoch = takeover.epoch;
    etcd_log->size = 0;
    etcd_log->has_dead = false;
    guard_end(etcd_log);
    if (etcd_log->is_behind)
        grid_log(GRID_LOG_WARN, "etcd has gone back: going on with the store in %s",
                 etcd_log->recovery == GRID_RECOVER_MIRROR ? etcd_log->mirror_folder.text : "etcd");
    enum grid_status status =
        etcd_log->is_behind && etcd_log->recovery == GRID_RECOVER_MIRROR
            ? grid_within(write_back_mirror(etcd_log), "cannot recover from the mirror")
            : grid_etcd_log_write_head(etcd_log);
    if (status != GRID_OK)
        return status == GRID_ERR_CONFLICT && !etcd_log->is_behind ? GRID_ERR_PENDING : status;
    etcd_log->has_lost_changes = etcd_log->is_behind && etcd_log->recovery == GRID_RECOVER_ETCD;
    etcd_log->is_behind = false;
    etcd_log->recovery = GRID_RECOVER_NEVER;
    return grid_etcd_log_advance_mark(etcd_log, false);
}

/* Keyed by all else that is known of it, so that an entry in the wrong place fails too. */
static uint64_t checksum(uint64_t number, const struct entry *entry)
{
    uint64_t key[2] = {number, entry->part << 1 | entry->is_last}, sum;
    crypto_shorthash((uint8_t *)&sum, entry->piece.size ? entry->piece.data : "", entry->piece.size,
                     (const uint8_t *)key);
    return sum;
}

struct replay {
    struct grid_buffer records;
    size_t whole_size; /* of the commits whose last part has come */
};

static bool are_writes(struct grid_bytes records)
{
    struct grid_cursor cursor = grid_cursor_over(records);
    for (struct grid_record record; grid_records_next(&cursor, &record);)
        if (record.id & GRID_RECORD_READ)
            return false;
    return grid_cursor_done(&cursor);
}

static enum grid_status fail_entry(const struct grid_etcd_log *etcd_log, const char *how)
{
    return grid_fail(GRID_ERR_DAMAGED, "the store in etcd is damaged: %s%s %s",
                     etcd_log->settings->etcd.prefix,
                     grid_etcd_log_key(etcd_log->volume, etcd_log->next).text, how);
}

static enum grid_status replay_entry(struct grid_etcd_log *etcd_log, struct replay *replay,
                                     struct grid_bytes value)
{
    assert(replay->whole_size <= grid_buffer_size(&replay->records));
    struct entry entry;
    struct grid_cursor cursor = grid_cursor_over(value);
    grid_codec_get(&cursor, GRID_LAYOUT(ENTRY), &entry);
    if (!grid_cursor_done(&cursor) || entry.checksum != checksum(etcd_log->next, &entry))
        return fail_entry(etcd_log, "is missing or fails its checksum");
    if (entry.part == 0)
        replay->records.end = replay->records.start + replay->whole_size;
    grid_buffer_append(&replay->records, entry.piece);
    GRID_TRY(grid_buffer_status(&replay->records));
    if (entry.is_last &&
        !are_writes(grid_bytes_from(grid_buffer_bytes(&replay->records), replay->whole_size)))
        return fail_entry(etcd_log, "ends a commit that is malformed");
    if (entry.is_last)
        replay->whole_size = grid_buffer_size(&replay->records);
    etcd_log->size += grid_entry_cost(value.size);
    if (++etcd_log->next == etcd_log->copy_first)
        etcd_log->size_before_copy = etcd_log->size;
    return GRID_OK;
}

/* The last read has no end, so a hole in the log is not taken for that. The log cannot change, so
 * the reads need no one revision, which a compaction could take away. */
static enum grid_status replay_all(struct grid_etcd_log *etcd_log, struct grid_database *mirror,
                                   struct replay *replay)
{
    for (bool is_last = false;;) {
        struct grid_etcd_step read = {
            GRID_ETCD_READ, grid_etcd_log_key(etcd_log->volume, etcd_log->next),
            grid_etcd_log_key(etcd_log->volume,
                              is_last ? UINT64_MAX : etcd_log->next + ENTRIES_A_READ)};
        GRID_TRY(grid_etcd_transact(&etcd_log->etcd, &etcd_log->leadership.guard, &read, 1));
        size_t count = 0;
        for (struct grid_etcd_pair pair;
             (pair = grid_etcd_found(&etcd_log->etcd, 0, count)).revision; count++)
            GRID_TRY(replay_entry(etcd_log, replay, pair.value));
        GRID_TRY(grid_database_commit(
            mirror, grid_bytes_of(grid_buffer_bytes(&replay->records).data, replay->whole_size),
            NULL));
        grid_buffer_consume(&replay->records, replay->whole_size);
        replay->whole_size = 0;
        if (is_last)
            return GRID_OK;
        is_last = count < ENTRIES_A_READ;
    }
}

enum grid_status grid_etcd_log_replay(struct grid_etcd_log *etcd_log, struct grid_database *mirror)
{
    struct replay replay = {0};
    etcd_log->next = etcd_log->first;
    etcd_log->size = 0;
    etcd_log->etcd.try_ms = 10 * TRY_MS; /* a read may be 64 MiB */
    enum grid_status status = replay_all(etcd_log, mirror, &replay);
    etcd_log->etcd.try_ms = TRY_MS;
    grid_buffer_fini(&replay.records);
    return status;
}

static enum grid_status append_some(struct grid_etcd_log *etcd_log, struct grid_bytes *rest,
                                    uint64_t *part, struct grid_buffer *values)
{
    assert(rest->size > 0);
    struct grid_etcd_step steps[PIECES_A_TRANSACTION];
    size_t count = 0;
    grid_buffer_clear(values);
    uint8_t *room =
        grid_buffer_reserve(values, GRID_MIN(rest->size, PIECES_A_TRANSACTION * PIECE_SIZE) +
                                        PIECES_A_TRANSACTION * ENTRY_OVERHEAD);
    if (!room)
        return grid_fail_memory();
    for (; count < PIECES_A_TRANSACTION && rest->size > 0; count++) {
        struct entry entry = {
            0, (*part)++, rest->size <= PIECE_SIZE, {rest->data, GRID_MIN(rest->size, PIECE_SIZE)}};
        entry.checksum = checksum(etcd_log->next, &entry);
        size_t size = (size_t)(grid_codec_put(room, GRID_LAYOUT(ENTRY), &entry) - room);
        steps[count] = (struct grid_etcd_step){
            GRID_ETCD_PUT, grid_etcd_log_key(etcd_log->volume, etcd_log->next++),
            .value = {room, size}};
        room += size;
        etcd_log->size += grid_entry_cost(size);
        *rest = grid_bytes_from(*rest, entry.piece.size);
    }
    GRID_TRY(grid_etcd_transact(&etcd_log->etcd, &etcd_log->leadership.guard, steps, count));
    guard_end(etcd_log);
    return GRID_OK;
}

enum grid_status grid_etcd_log_append(struct grid_etcd_log *etcd_log, struct grid_buffer *records)
{
    struct grid_buffer values = {0};
    struct grid_bytes rest = grid_buffer_bytes(records);
    enum grid_status status = grid_buffer_status(records);
    for (uint64_t part = 0; status == GRID_OK && rest.size > 0;)
        status = append_some(etcd_log, &rest, &part, &values);
    grid_buffer_fini(&values);
    grid_buffer_fini(records);
    return status;
}

/* The head goes first, so that no older program ever meets the record. */
static enum grid_status raise_level(struct grid_etcd_log *etcd_log, struct grid_bytes records)
{
    uint64_t before = etcd_log->level;
    struct grid_cursor cursor = grid_cursor_over(records);
    for (struct grid_record record; before < GRID_LEVEL && grid_records_next(&cursor, &record);)
        etcd_log->level = GRID_MAX(etcd_log->level, grid_record_level(record.id));
    return etcd_log->level > before ? grid_etcd_log_write_head(etcd_log) : GRID_OK;
}

enum grid_status grid_etcd_log_commit(struct grid_etcd_log *etcd_log, struct grid_database *mirror,
                                      struct grid_bytes records, struct grid_buffer *found)
{
    struct grid_buffer writes = {0};
    struct grid_cursor cursor = grid_cursor_over(records);
    GRID_TRY(raise_level(etcd_log, records));
    for (struct grid_record record; grid_records_next(&cursor, &record);)
        if (!(record.id & GRID_RECORD_READ))
            grid_records_add(&writes, record);
    size_t size = writes.end;
    enum grid_status status =
        size > 0 ? grid_compaction_make_room(etcd_log, mirror, size) : GRID_OK;
    if (status != GRID_OK)
        grid_buffer_fini(&writes);
    GRID_TRY(status);
    GRID_TRY(grid_etcd_log_append(etcd_log, &writes));
    GRID_TRY(grid_database_commit(mirror, records, found));
    GRID_TRY(grid_compaction_step(etcd_log, mirror, size));
    return grid_etcd_log_advance_mark(etcd_log, true);
}
