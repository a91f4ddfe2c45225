#include "ring.h"

#include <assert.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

/* The parts, in order, each a multiple of the largest page size. The worker may write the first
 * and the last. */
enum {
    HEADER_SIZE = 64 << 10,
    ORDERS_AT = HEADER_SIZE,
    ATTEMPTS_AT = ORDERS_AT + GRID_RING_ENTRIES * sizeof(struct grid_order),
    INPUTS_AT = ORDERS_AT + HEADER_SIZE,
    RESULTS_AT = INPUTS_AT + GRID_RING_AREA_SIZE,
    RING_SIZE = RESULTS_AT + GRID_RING_AREA_SIZE
};

enum {
    ALIGNMENT = 16,
    WRAP_SIZE = 128 << 10,
    /* The node must take all results that are ready before it can stop the entries behind them. */
    RESULTS_SHARED_SIZE = 4 << 20,
    FIELD_BITS = 28,
    COLLECT_NS = 60000 /* a node that takes longer is probably waiting for this very core */
};

_Static_assert(sizeof(struct grid_ring_control) <= HEADER_SIZE, "the control block fits");
_Static_assert(ATTEMPTS_AT + GRID_RING_ENTRIES * sizeof(struct grid_attempt) <= INPUTS_AT,
               "the orders fit");
_Static_assert(GRID_RING_AREA_SIZE < 1 << FIELD_BITS, "an offset or a size fits its field");

static uint64_t word_of(uint64_t number, enum grid_entry_state state)
{
    return number << 2 | state;
}

static struct grid_ring_entry *entry_of(const struct grid_ring *ring, uint64_t number)
{
    return &ring->control->entries[number % GRID_RING_ENTRIES];
}

static bool swap_state(struct grid_ring *ring, uint64_t number, enum grid_entry_state to)
{
    uint64_t queued = word_of(number, GRID_ENTRY_QUEUED);
    return atomic_compare_exchange_strong(&entry_of(ring, number)->word, &queued,
                                          word_of(number, to));
}

static void futex(_Atomic uint32_t *word, int operation, uint32_t value,
                  const struct timespec *timeout)
{
    syscall(SYS_futex, word, operation, value, timeout, NULL, 0);
}

/* Finds room for entry `number` while those from `oldest` on are in use. It goes back to the start
 * as soon as there is ample room there, so small bodies stay within a few warm pages. Only a
 * body that has the area to itself goes past `shared_size`. */
static bool place(struct grid_arena *arena, uint64_t oldest, uint64_t number, size_t body_size,
                  uint32_t shared_size)
{
    uint32_t size =
        (uint32_t)(body_size + ALIGNMENT) & ~(ALIGNMENT - 1U); /* with a zero after it */
    uint32_t start = 0;
    if (oldest < number) {
        uint32_t first = arena->starts[oldest % GRID_RING_ENTRIES];
        uint32_t end = arena->ends[(number - 1) % GRID_RING_ENTRIES];
        bool wrapped = end <= first;
        bool fits_at_end = end + size <= (wrapped ? first : shared_size);
        if (fits_at_end && (wrapped || first < GRID_MAX(WRAP_SIZE, 2 * (end - first + size))))
            start = end;
        else if (wrapped || size > first)
            return false;
    }
    arena->starts[number % GRID_RING_ENTRIES] = start;
    arena->ends[number % GRID_RING_ENTRIES] = start + size;
    return true;
}

static enum grid_status map(struct grid_ring *ring, int fd, int wake_fd)
{
    uint8_t *memory = mmap(NULL, RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return grid_fail_errno("cannot map a worker's ring");
    ring->control = (struct grid_ring_control *)(void *)memory;
    ring->orders = (struct grid_order *)(void *)(memory + ORDERS_AT);
    ring->attempts = (struct grid_attempt *)(void *)(memory + ATTEMPTS_AT);
    ring->inputs = memory + INPUTS_AT;
    ring->results = memory + RESULTS_AT;
    ring->head = ring->tail = 1;
    ring->wake_fd = wake_fd;
    return GRID_OK;
}

void grid_ring_fini(struct grid_ring *ring)
{
    if (ring->control)
        munmap(ring->control, RING_SIZE);
    ring->control = NULL;
}

enum grid_status grid_ring_create(struct grid_ring *ring, int *fd)
{
    *fd = memfd_create("ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*fd < 0 || ftruncate(*fd, RING_SIZE) != 0 ||
        fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return grid_fail_errno("cannot make a worker's ring");
    return map(ring, *fd, -1);
}

bool grid_ring_offer(struct grid_ring *ring, struct grid_order order, struct grid_bytes input)
{
    /* One short of full, so that the worker's next result never lands on one still in use. */
    if (ring->tail - ring->head == GRID_RING_ENTRIES - 1 ||
        !place(&ring->arena, ring->head, ring->tail, input.size, GRID_RING_AREA_SIZE))
        return false;
    order.offset = ring->arena.starts[ring->tail % GRID_RING_ENTRIES];
    order.size = (uint32_t)input.size;
    if (input.size > 0)
        memcpy(ring->inputs + order.offset, input.data, input.size);
    ring->inputs[order.offset + input.size] = 0;
    ring->orders[ring->tail % GRID_RING_ENTRIES] = order;
    atomic_store_explicit(&entry_of(ring, ring->tail)->word, word_of(ring->tail, GRID_ENTRY_QUEUED),
                          memory_order_release);
    ring->tail++;
    return true;
}

/* The number is used again. That is safe because the worker reads an order only after its swap. */
bool grid_ring_take_back(struct grid_ring *ring)
{
    if (ring->tail == ring->head || !swap_state(ring, ring->tail - 1, GRID_ENTRY_EMPTY))
        return false;
    ring->tail--;
    return true;
}

enum grid_entry_state grid_ring_head_state(const struct grid_ring *ring)
{
    uint64_t word = atomic_load(&entry_of(ring, ring->head)->word);
    return ring->head < ring->tail && word >> 2 == ring->head ? (enum grid_entry_state)(word & 3)
                                                              : GRID_ENTRY_EMPTY;
}

bool grid_ring_result(const struct grid_ring *ring, enum grid_status *status,
                      struct grid_bytes *body)
{
    const uint64_t mask = (1 << FIELD_BITS) - 1;
    uint64_t result =
        atomic_load_explicit(&entry_of(ring, ring->head)->result, memory_order_relaxed);
    uint64_t offset = result & mask, size = result >> FIELD_BITS & mask;
    if (size > GRID_BODY_MAX || offset + size > GRID_RING_AREA_SIZE)
        return false;
    *status = (enum grid_status)(result >> 2 * FIELD_BITS);
    *body = grid_bytes_of(ring->results + offset, size);
    return *status == GRID_OK || *status == GRID_ERR_TASK || *status == GRID_ERR_INVALID ||
           *status == GRID_ERR_LIMIT || *status == GRID_ERR_FULL || *status == GRID_ERR_RETRY;
}

void grid_ring_release(struct grid_ring *ring)
{
    assert(ring->head <= ring->tail);
    atomic_store(&ring->control->collected, ring->head);
    if (atomic_load(&ring->control->wants_room))
        grid_ring_wake_worker(ring);
}

void grid_ring_wake_worker(struct grid_ring *ring)
{
    if (atomic_exchange(&ring->control->worker_asleep, 0))
        futex(&ring->control->worker_asleep, FUTEX_WAKE, 1, NULL);
}

bool grid_ring_node_sleeps(struct grid_ring *ring, uint64_t awaited)
{
    atomic_store(&ring->control->awaited, awaited);
    atomic_store(&ring->control->node_asleep, 1);
    return grid_ring_head_state(ring) != GRID_ENTRY_DONE ||
           (atomic_load(&entry_of(ring, awaited)->word) != word_of(awaited, GRID_ENTRY_DONE) &&
            !atomic_load(&ring->control->wants_room));
}

void grid_ring_describe_task(const struct grid_ring *ring, struct grid_buffer *out)
{
    const struct grid_ring_control *control = ring->control;
    if (control->phase == GRID_RING_SERVING && control->failure[0])
        grid_buffer_printf(out, "\nit had already failed: %.*s", GRID_MESSAGE_SIZE / 4,
                           control->failure);
    grid_denials_describe(&control->denials, out);
}

void grid_ring_begin_output(struct grid_ring *ring)
{
    atomic_fetch_add(&ring->control->output_turn, 1);
}

void grid_ring_end_output(struct grid_ring *ring)
{
    atomic_fetch_add(&ring->control->output_turn, 1);
    futex(&ring->control->output_turn, FUTEX_WAKE, 1, NULL);
}

enum grid_status grid_ring_attach(struct grid_ring *ring, int fd, int wake_fd)
{
    GRID_TRY(map(ring, fd, wake_fd));
    if (mprotect(ring->orders, RESULTS_AT - ORDERS_AT, PROT_READ) != 0)
        return grid_fail_errno("cannot protect the ring");
    return GRID_OK;
}

/* The sleeper raises its flag and looks again; the waker writes and then swaps the flag. */
static void sleep_until(struct grid_ring *ring, bool (*ready)(struct grid_ring *, size_t),
                        size_t size)
{
    while (!ready(ring, size)) {
        int ms = ring->on_idle ? grid_timeout_until(ring->on_idle(ring), grid_now_ms()) : -1;
        atomic_exchange(&ring->control->worker_asleep, 1);
        if (!ready(ring, size))
            futex(&ring->control->worker_asleep, FUTEX_WAIT, 1,
                  ms < 0 ? NULL : &(struct timespec){ms / 1000, ms % 1000 * 1000000L});
        atomic_store_explicit(&ring->control->worker_asleep, 0, memory_order_relaxed);
    }
}

static bool has_work(struct grid_ring *ring, size_t unused)
{
    (void)unused;
    return atomic_load(&entry_of(ring, ring->head)->word) ==
               word_of(ring->head, GRID_ENTRY_QUEUED) ||
           atomic_load(&ring->control->retiring);
}

/* Waking an idle core takes longer than all the rest of a small call. */
static void spin(struct grid_ring *ring, uint64_t since_ns)
{
    const struct grid_ring_control *control = ring->control;
    while (!has_work(ring, 0) && control->may_spin &&
           grid_spin_on(&ring->spin,
                        since_ns +
                            (control->collected == ring->head ? GRID_RING_SPIN_NS : COLLECT_NS)))
        continue;
}

/* It spins only if that would have paid off last time, so a trickle of calls burns nothing. */
static void await_work(struct grid_ring *ring)
{
    uint64_t since_ns = grid_now_ns();
    if (ring->calls_are_close)
        spin(ring, since_ns);
    if (has_work(ring, 0))
        return;
    sleep_until(ring, has_work, 0);
    ring->calls_are_close = grid_now_ns() - since_ns < GRID_RING_SPIN_NS;
}

bool grid_ring_next(struct grid_ring *ring, struct grid_order *order)
{
    while (!swap_state(ring, ring->head, GRID_ENTRY_RUNNING)) {
        if (atomic_load(&ring->control->retiring))
            return false;
        await_work(ring);
    }
    *order = ring->orders[ring->head % GRID_RING_ENTRIES];
    return true;
}

void grid_ring_unclaim(struct grid_ring *ring)
{
    atomic_store(&entry_of(ring, ring->head)->word, word_of(ring->head, GRID_ENTRY_QUEUED));
}

static bool has_room(struct grid_ring *ring, size_t size)
{
    ring->tail = GRID_MAX(atomic_load(&ring->control->collected), 1);
    return place(&ring->arena, ring->tail, ring->head, size, RESULTS_SHARED_SIZE);
}

uint8_t *grid_ring_reserve(struct grid_ring *ring, size_t size)
{
    if (!has_room(ring, size)) {
        atomic_store(&ring->control->wants_room, 1);
        grid_ring_wake_node(ring);
        sleep_until(ring, has_room, size);
        atomic_store(&ring->control->wants_room, 0);
    }
    return ring->results + ring->arena.starts[ring->head % GRID_RING_ENTRIES];
}

void grid_ring_finish(struct grid_ring *ring, enum grid_status status, size_t size)
{
    struct grid_ring_entry *entry = entry_of(ring, ring->head);
    uint64_t offset = ring->arena.starts[ring->head % GRID_RING_ENTRIES];
    atomic_store_explicit(
        &entry->result, offset | (uint64_t)size << FIELD_BITS | (uint64_t)status << 2 * FIELD_BITS,
        memory_order_relaxed);
    atomic_store(&entry->word, word_of(ring->head, GRID_ENTRY_DONE));
    if (ring->head++ >= atomic_load(&ring->control->awaited))
        grid_ring_wake_node(ring);
}

void grid_ring_wake_node(struct grid_ring *ring)
{
    _Atomic uint32_t *asleep = &ring->control->node_asleep;
    if (atomic_load(asleep) && atomic_exchange(asleep, 0))
        eventfd_write(ring->wake_fd, 1);
}

/* An empty pipe is not enough: the node may have read it and not yet looked at who is running. */
void grid_ring_await_output(struct grid_ring *ring, int fd)
{
    _Atomic uint32_t *turn = &ring->control->output_turn;
    for (;;) {
        uint32_t before = atomic_load(turn);
        int unread = 0;
        ioctl(fd, FIONREAD, &unread);
        if (unread == 0 && before % 2 == 0 && atomic_load(turn) == before)
            return;
        futex(turn, FUTEX_WAIT, before, &(struct timespec){.tv_nsec = 100000000});
    }
}
