/* Counts the words of a data set, by halves: each half is a call, and their counts are merged.
 *
 *     grid push words.c
 *     grid data put text book.txt
 *     grid call words.count --with text
 *
 * The result has a line for each word, as from tr -s '[:space:]' '\n' | LC_ALL=C sort | uniq -c. */
#define _POSIX_C_SOURCE 200809L

#include <grid/client.h>
#include <grid/task.h>

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

GRID_MODULE("words", "1.0.0");

enum { PIECE_SIZE = 256 << 10 };

struct tally {
    struct grid_bytes word;
    unsigned long long count;
};

static int compare(const void *a, const void *b)
{
    struct grid_bytes first = ((const struct tally *)a)->word,
                      second = ((const struct tally *)b)->word;
    int order =
        memcmp(first.data, second.data, first.size < second.size ? first.size : second.size);
    return order ? order : (first.size > second.size) - (first.size < second.size);
}

/* Sorts them, and prints each word once. */
static struct grid_bytes print(struct tally *tallies, size_t count)
{
    size_t room = 1;
    for (size_t i = 0; i < count; i++)
        room += tallies[i].word.size + sizeof "18446744073709551615 ";
    char *lines = grid_alloc(room), *at = lines;
    qsort(tallies, count, sizeof *tallies, compare);
    for (size_t i = 0; lines && i < count; i++) {
        if (i + 1 < count && compare(&tallies[i], &tallies[i + 1]) == 0) {
            tallies[i + 1].count += tallies[i].count;
            continue;
        }
        at += snprintf(at, room - (size_t)(at - lines), "%7llu ", tallies[i].count);
        memcpy(at, tallies[i].word.data, tallies[i].word.size);
        at += tallies[i].word.size;
        *at++ = '\n';
    }
    return grid_bytes_of(lines, (size_t)(at - lines));
}

/* A word belongs to the piece that it starts in. */
static struct grid_bytes count_here(struct grid_bytes text, size_t start, size_t end)
{
    const unsigned char *bytes = text.data;
    struct tally *tallies = grid_alloc(((end - start) / 2 + 1) * sizeof *tallies);
    size_t count = 0;
    if (!tallies)
        return grid_bytes_text("");
    for (size_t at = start; at < end; at++) {
        if (isspace(bytes[at]) || (at > 0 && !isspace(bytes[at - 1])))
            continue;
        size_t size = 1;
        while (at + size < text.size && !isspace(bytes[at + size]))
            size++;
        tallies[count++] = (struct tally){{bytes + at, size}, 1};
    }
    return print(tallies, count);
}

static struct grid_bytes merge(const struct grid_bytes halves[2])
{
    struct tally *tallies =
        grid_alloc(((halves[0].size + halves[1].size) / sizeof "      1 a" + 1) * sizeof *tallies);
    size_t count = 0;
    if (!tallies)
        return grid_bytes_text("");
    for (const struct grid_bytes *half = halves; half < halves + 2; half++) {
        for (char *at = (char *)half->data, *end = at + half->size; at < end; at++) {
            tallies[count].count = strtoull(at, &at, 10);
            char *word = at + 1;
            at = memchr(word, '\n', (size_t)(end - word));
            tallies[count++].word = grid_bytes_of(word, (size_t)(at - word));
        }
    }
    return print(tallies, count);
}

/* While it waits for its halves, its slot is free to run them. */
static struct grid_bytes count_halves(uint64_t start, uint64_t end)
{
    struct grid_task *task = grid_task_current();
    const union grid_scalar bounds[] = {
        {.u64 = start}, {.u64 = start + (end - start) / 2}, {.u64 = end}};
    struct grid_future *futures[2] = {0};
    struct grid_bytes halves[2] = {{0}}, merged = {0};
    enum grid_status status = GRID_OK;
    for (int i = 0; status == GRID_OK && i < 2; i++)
        status = grid_function_start(grid_task_client(task), "words.count_between", "yuu",
                                     bounds + i, NULL, &futures[i]);
    for (int i = 0; i < 2; i++) {
        struct grid_reply *reply = NULL;
        if (status != GRID_OK)
            grid_future_free(futures[i]);
        else if ((status = grid_future_collect(futures[i], &reply)) == GRID_OK)
            status = grid_result_read(grid_reply_bytes(reply), GRID_BYTES, &halves[i]);
        grid_reply_free(reply);
    }
    if (status == GRID_OK)
        merged = merge(halves);
    else
        grid_task_fail(task, "%s", grid_last_error());
    free((void *)halves[0].data);
    free((void *)halves[1].data);
    return merged;
}

static struct grid_bytes count_between(uint64_t start, uint64_t end)
{
    struct grid_bytes text = grid_task_data(grid_task_current(), "text");
    if (!text.data) {
        grid_task_fail(grid_task_current(), "it counts the data set named text: add --with text");
        return text;
    }
    end = end < text.size ? end : text.size;
    start = start < end ? start : end;
    return end - start > PIECE_SIZE ? count_halves(start, end) : count_here(text, start, end);
}
GRID_FUNCTION(count_between, bytes, u64, u64);
GRID_TASK_FLAGS(count_between, GRID_IDEMPOTENT | GRID_DATA_PER_CALL);

static struct grid_bytes count(void)
{
    return count_between(0, UINT64_MAX);
}
GRID_FUNCTION(count, bytes);
GRID_TASK_FLAGS(count, GRID_IDEMPOTENT | GRID_DATA_PER_CALL);
