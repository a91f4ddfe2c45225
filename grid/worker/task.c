/* What a task can ask of its worker. */
#include "host.h"

#include <grid/host.h>
#include <grid/task.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/list.h"
#include "data.h"
#include "objects.h"
#include "threads.h"
#include "wire/requests.h"

enum { PROGRESS_INTERVAL_MS = 50 };

static struct grid_host *host_of(struct grid_task *task)
{
    return GRID_OWNER(task, struct grid_host, task);
}

/* The first failure stands. Hooks have no entry, so nothing of theirs goes into the ring. */
static enum grid_status conclude(struct grid_host *host, enum grid_status status,
                                 struct grid_pieces body)
{
    pthread_mutex_lock(&host->lock);
    if (host->status == GRID_OK && host->serving) {
        host->result_size = grid_pieces_size(body);
        uint8_t *room = grid_ring_reserve(&host->ring, host->result_size);
        for (size_t i = 0; i < body.count; i++)
            room = grid_short_copy(room, body.items[i]);
        host->replied = true;
        if (status != GRID_OK) /* in case it now crashes or never ends */
            snprintf(host->ring.control->failure, sizeof host->ring.control->failure, "%.*s",
                     GRID_SHOW(body.items[0]));
    }
    if (host->status == GRID_OK)
        host->status = status;
    status = host->status;
    pthread_mutex_unlock(&host->lock);
    return status;
}

static enum grid_status conclude_with(struct grid_host *host, enum grid_status status,
                                      struct grid_bytes body)
{
    return conclude(host, status, (struct grid_pieces){&body, 1});
}

enum grid_status grid_host_fail(struct grid_host *host, enum grid_status status)
{
    return conclude_with(host, status, grid_bytes_text(grid_last_error()));
}

enum grid_status grid_host_reply(struct grid_host *host, struct grid_pieces result)
{
    uint64_t size = grid_pieces_size(result);
    return size <= GRID_BODY_MAX
               ? conclude(host, GRID_OK, result)
               : grid_host_fail(host, grid_check_size("the result", size, GRID_BODY_MAX));
}

static enum grid_status reply(struct grid_task *task, struct grid_bytes output)
{
    struct grid_host *host = host_of(task);
    struct grid_encoded_bytes room;
    enum grid_status status = output.size < GRID_OBJECT_MIN
                                  ? GRID_ERR_EMPTY
                                  : grid_reply_with_object(host, grid_encode_bytes(&room, output));
    return status == GRID_ERR_EMPTY ? grid_host_reply(host, (struct grid_pieces){&output, 1})
                                    : status;
}

GRID_PRINTF(3, 0)
static enum grid_status fail_as(struct grid_task *task, enum grid_status status, const char *format,
                                va_list arguments)
{
    char text[GRID_MESSAGE_SIZE];
    vsnprintf(text, sizeof text, format, arguments);
    const struct grid_denials *denials = &host_of(task)->ring.control->denials;
    struct grid_buffer explained = {0};
    if (denials->count > 0) {
        grid_buffer_printf(&explained, "%.*s", GRID_MESSAGE_SIZE / 2, text); /* so that they fit */
        grid_denials_describe(denials, &explained);
    }
    status = conclude_with(host_of(task), grid_fail(status, "%s", text),
                           explained.end ? grid_buffer_bytes(&explained) : grid_bytes_text(text));
    grid_buffer_fini(&explained);
    return status;
}

static void note_shortage(struct grid_host *host, int error)
{
    host->has_run_short = true;
    host->ring.control->shortage = error;
}

/* Of the shortages, only a full disk is sure to have been an error: errno is often EAGAIN. */
GRID_PRINTF(2, 0)
static enum grid_status fail(struct grid_task *task, const char *format, va_list arguments)
{
    struct grid_host *host = host_of(task);
    if (host->serving && (errno == ENOSPC || errno == EDQUOT))
        note_shortage(host, errno);
    return fail_as(task, host->has_run_short ? GRID_ERR_RETRY : GRID_ERR_TASK, format, arguments);
}

GRID_PRINTF(2, 0)
static enum grid_status retry(struct grid_task *task, const char *format, va_list arguments)
{
    return fail_as(task, GRID_ERR_RETRY, format, arguments);
}

GRID_PRINTF(2, 0)
static void log_line(struct grid_task *task, const char *format, va_list arguments)
{
    (void)task;
    fflush(stdout);
    flockfile(stderr);
    vfprintf(stderr, format, arguments);
    if (!*format || format[strlen(format) - 1] != '\n')
        fputc('\n', stderr);
    funlockfile(stderr);
}

static void progress(struct grid_task *task, uint64_t done, uint64_t total)
{
    struct grid_host *host = host_of(task);
    if (!(host->order.flags & GRID_CALL_PROGRESS))
        return;
    uint64_t now_ms = grid_now_ms();
    if (now_ms < host->progress_due_ms && done != total)
        return;
    host->progress_due_ms = now_ms + PROGRESS_INTERVAL_MS;
    struct grid_ring_control *control = host->ring.control;
    control->progress_total = total;
    control->progress_done = done;
    control->progress_entry = host->ring.head;
    grid_ring_wake_node(&host->ring);
}

static bool cancelled(struct grid_task *task)
{
    const struct grid_ring *ring = &host_of(task)->ring;
    return atomic_load_explicit(&ring->control->cancelled, memory_order_relaxed) == ring->head;
}

static void *state(struct grid_task *task)
{
    return host_of(task)->state;
}

static unsigned slots(struct grid_task *task)
{
    return host_of(task)->slots;
}

static const char *scratch(struct grid_task *task)
{
    return host_of(task)->scratch;
}

static struct grid_bytes data(struct grid_task *task, const char *name)
{
    uint32_t seen;
    struct grid_bytes bytes = grid_data_find(name, &seen);
    grid_host_note_data_seen(host_of(task), seen);
    return bytes;
}

/* Takes the block, and frees it if it cannot be noted. */
static bool note_block(struct grid_host *host, void *block)
{
    pthread_mutex_lock(&host->lock);
    grid_buffer_append(&host->blocks, grid_bytes_of(&block, sizeof block));
    bool is_noted = !host->blocks.failed;
    pthread_mutex_unlock(&host->lock);
    if (!is_noted)
        free(block);
    return is_noted;
}

#define MEMORY_REMEDY "GRID_NEEDS_MEMORY raises the cap"

static void *alloc(struct grid_task *task, size_t size)
{
    void *block = calloc(1, GRID_MAX(size, 1));
    if (block && note_block(host_of(task), block))
        return block;
    grid_task_fail(task, "there is no memory for %zu more bytes: " MEMORY_REMEDY, size);
    return NULL;
}

/* A copy is one block, which starts where it points. */
static void keep(struct grid_task *task, struct grid_value *value)
{
    struct grid_value copy;
    enum grid_status status = grid_value_copy(*value, &copy);
    if (copy.kind >= GRID_VALUE_STR && !note_block(host_of(task), (void *)copy.as.data))
        status = GRID_ERR_NO_MEMORY;
    if (status == GRID_ERR_NO_MEMORY)
        grid_task_fail(task, "there is no memory to copy a value: " MEMORY_REMEDY);
    else if (status != GRID_OK)
        grid_task_fail(task, "%s", grid_last_error());
    *value = grid_field(value->name, status == GRID_OK ? copy : grid_null());
}

/* The client's thread inherits the name, and so is not taken for one that a task left. */
static enum grid_status connect_named(struct grid_host *host)
{
    char name[16];
    prctl(PR_GET_NAME, name);
    prctl(PR_SET_NAME, GRID_OWN_THREAD_NAME);
    enum grid_status status = host->connect(host);
    prctl(PR_SET_NAME, name);
    if (status == GRID_ERR_SYSTEM) /* there is no thread or descriptor to be had */
        note_shortage(host, EAGAIN);
    return status;
}

/* Made on first use, since most modules never need it. */
static struct grid_client *client(struct grid_task *task)
{
    struct grid_host *host = host_of(task);
    pthread_mutex_lock(&host->lock);
    if (host->serving && !host->client && connect_named(host) == GRID_OK)
        grid_host_enter(host->client, host->ring.head);
    pthread_mutex_unlock(&host->lock);
    return host->serving ? host->client : NULL;
}

static struct grid_attempt attempt_of(struct grid_task *task)
{
    const struct grid_host *host = host_of(task);
    return host->serving && (host->order.flags & GRID_ORDER_HAS_ATTEMPT)
               ? host->ring.attempts[host->ring.head % GRID_RING_ENTRIES]
               : (struct grid_attempt){0};
}

static uint64_t job(struct grid_task *task)
{
    return attempt_of(task).job;
}

static uint64_t item(struct grid_task *task)
{
    return attempt_of(task).item;
}

static unsigned attempt(struct grid_task *task)
{
    return (unsigned)attempt_of(task).number;
}

const struct grid_task_table grid_host_table = {.reply = reply,
                                                .fail = fail,
                                                .log = log_line,
                                                .progress = progress,
                                                .cancelled = cancelled,
                                                .state = state,
                                                .slots = slots,
                                                .scratch = scratch,
                                                .client = client,
                                                .retry = retry,
                                                .data = data,
                                                .alloc = alloc,
                                                .keep = keep,
                                                .job = job,
                                                .item = item,
                                                .attempt = attempt,
                                                .reply_ref = grid_reply_with_ref};
