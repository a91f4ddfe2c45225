/* Values as C programs build them, against a real node. */
#include <grid/space.h>

#include <malloc.h>
#include <math.h>
#include <pthread.h>

#include "suite.h"

static void assert_formats(struct grid_value value, const char *expected)
{
    char *text;
    assert_ok(grid_value_format(value, &text));
    assert_string_equal(text, expected);
    free(text);
}

TEST(a_value_keeps_what_it_was_built_of_though_the_buffers_are_reused)
{
    GRID_VALUE_SCOPE;
    struct grid_value rows[3], fields[3], items[2];
    struct grid_tuple *tuple;
    static char word[2]; /* whose address is a constant, though it is no literal */
    for (int i = 0; i < 3; i++) {
        word[0] = (char)('a' + i);
        items[0] = grid_str(word);
        items[1] = grid_blob(TEXT(word));
        rows[i] = grid_array(items, 2);
        fields[i] = grid_field(word, i ? GRID_ARRAY(grid_f64(i)) : grid_i64(i));
    }
    assert_formats(grid_object(fields, 3), "{\"a\":0,\"b\":[1.0],\"c\":[2.0]}");
    assert_ok(grid_space_write_batch(client, "rows", rows, 3, NULL, NULL));
    assert_ok(
        grid_space_read(client, "rows", GRID_ARRAY(grid_str("b"), grid_null()), NULL, &tuple));
    struct grid_value kept = GRID_ARRAY(tuple->value);
    grid_tuple_free(tuple);
    assert_formats(kept, "[[\"b\",{\"$base64\":\"Yg==\"}]]");
}

TEST(values_that_share_a_part_are_freed_in_any_order)
{
    struct grid_value legs = GRID_ARRAY(grid_i64(1)), parsed, copy;
    struct grid_value a = GRID_OBJECT(grid_field("legs", legs)), b = GRID_ARRAY(legs, legs);
    grid_value_free(a);
    assert_formats(legs, "[1]");
    grid_value_free(legs);
    grid_value_free(legs);
    assert_formats(b, "[[1],[1]]");
    grid_value_free(b);
    assert_fails(grid_value_copy(b, &copy), GRID_ERR_INVALID, "used after grid_value_free");
    assert_fails(grid_value_copy(GRID_ARRAY(a), &copy), GRID_ERR_INVALID, "after grid_value_free");

    assert_ok(grid_value_parse(TEXT("[\"part\"]"), &parsed));
    grid_value_free(grid_value_at(parsed, 0));
    grid_value_free(grid_str("literal"));
    grid_value_free(grid_array(NULL, 0));
    assert_formats(parsed, "[\"part\"]");
    grid_value_free(parsed);
}

static struct grid_value make_row(const char *word)
{
    return GRID_OBJECT(grid_field(word, GRID_ARRAY(grid_str(word))),
                       grid_field("a", grid_str(word)));
}

static size_t heap_size(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

TEST(a_free_or_a_scope_gives_back_all_of_a_value)
{
    size_t before = heap_size();
    for (int i = 0; i < 20000; i++)
        grid_value_free(GRID_ARRAY(make_row("b"), make_row("c")));
    for (int i = 0; i < 20000; i++) {
        GRID_VALUE_SCOPE;
        struct grid_value rows[] = {make_row("b"), make_row("c")};
        grid_array(rows, 2);
    }
    {
        GRID_VALUE_SCOPE;
        struct grid_value chain = grid_null();
        for (int i = 0; i < 300000; i++)
            chain = GRID_ARRAY(chain);
    }
    assert_true(heap_size() < before + (256 << 10));
}

/* Each is a tree of earlier ones, and is kept beside the JSON that it should have. */
static void *build_and_free_at_random(void *seed)
{
    enum { COUNT = 16, SIZE = 400 };
    GRID_VALUE_SCOPE;
    struct grid_value values[COUNT] = {0};
    char texts[COUNT][SIZE], made[3 * SIZE], *text;
    for (size_t i = 0; i < COUNT; i++)
        strcpy(texts[i], "null");
    for (int step = 0; step < 5000; step++) {
        size_t a = rand_r(seed) % COUNT, b = rand_r(seed) % COUNT, to = rand_r(seed) % COUNT;
        struct grid_value value;
        snprintf(made, sizeof made, "%d", step);
        if (strlen(texts[a]) + strlen(texts[b]) > 60 || step % 5 == 0) {
            value = grid_str(made);
            snprintf(made, sizeof made, "\"%d\"", step);
        } else if (step % 2) {
            value = GRID_OBJECT(grid_field(made, values[a]));
            snprintf(made, sizeof made, "{\"%d\":%s}", step, texts[a]);
        } else {
            value = GRID_ARRAY(values[a], GRID_ARRAY(values[b]));
            snprintf(made, sizeof made, "[%s,[%s]]", texts[a], texts[b]);
        }
        grid_value_free(values[to]);
        values[to] = value;
        memcpy(texts[to], made, strlen(made) + 1);
        bool is_same = grid_value_format(values[a], &text) == GRID_OK && !strcmp(text, texts[a]);
        free(text);
        if (!is_same)
            return seed;
    }
    return NULL;
}

TEST(threads_build_share_and_free_as_a_model_says)
{
    pthread_t threads[3];
    unsigned seeds[3];
    void *failures[3];
    const char *seed = getenv("SEED");
    for (unsigned i = 0; i < 3; i++) {
        seeds[i] = i + (seed ? (unsigned)strtoul(seed, NULL, 10) : 1);
        assert_int_equal(pthread_create(&threads[i], NULL, build_and_free_at_random, &seeds[i]), 0);
    }
    for (size_t i = 0; i < 3; i++)
        pthread_join(threads[i], &failures[i]);
    assert_true(!failures[0] && !failures[1] && !failures[2]);
}

TEST(a_bad_read_waits_to_be_checked_and_else_fails_the_next_send)
{
    GRID_VALUE_SCOPE;
    struct grid_value trade = GRID_OBJECT(grid_field("strik", grid_f64(90.5)));
    struct grid_future *future;
    uint64_t count;
    assert_int_equal(grid_value_i64_or(grid_value_get(trade, "size"), 1), 1);
    assert_ok(grid_value_check());
    assert_true(isnan(grid_value_f64(grid_value_get(trade, "strike"))));
    grid_value_str(trade);
    assert_fails(grid_value_check(), GRID_ERR_INVALID,
                 "\"strike\" is missing: the object has \"strik\"");
    assert_ok(grid_value_check());

    int64_t cut = grid_value_i64(grid_value_get(trade, "strik"));
    assert_fails(grid_space_write(client, "bad", GRID_ARRAY(grid_i64(cut)), NULL, NULL),
                 GRID_ERR_INVALID, "\"strik\" is 90.5: expected a whole number");
    union grid_scalar argument = {.boolean = grid_value_bool(trade)};
    assert_fails(grid_function_start(client, "m.f", "bb", &argument, NULL, &future),
                 GRID_ERR_INVALID, "expected true or false");
    assert_fails(grid_space_count(client, "bad", grid_value_get(trade, "pattern"), &count),
                 GRID_ERR_INVALID, "\"pattern\" is missing");
    assert_ok(grid_space_count(client, "bad", grid_null(), &count));
    assert_int_equal(count, 0);
}

TEST(what_json_cannot_hold_is_refused_by_name_and_kept_elsewhere)
{
    GRID_VALUE_SCOPE;
    struct grid_value one = grid_field("a", grid_i64(1)), latin = GRID_ARRAY(grid_str("caf\xe9"));
    struct grid_tuple *tuple;
    char *text;
    assert_fails(grid_value_format(GRID_OBJECT(grid_field("names", latin)), &text),
                 GRID_ERR_INVALID, "\"names[0]\" cannot be written as JSON: its text is not UTF-8");
    assert_fails(grid_value_format(GRID_ARRAY(GRID_OBJECT(one, one)), &text), GRID_ERR_INVALID,
                 "\"[0].a\" cannot be written as JSON: its object has two of that name");
    assert_ok(grid_space_write(client, "latin", latin, NULL, NULL));
    assert_ok(grid_space_read(client, "latin", latin, NULL, &tuple));
    assert_string_equal(grid_value_str(grid_value_at(tuple->value, 0)), "caf\xe9");
    grid_tuple_free(tuple);
}

TEST(a_value_is_refused_as_soon_as_it_passes_the_limit)
{
    enum { WIDTH = 64, DEPTH = 12 }; /* which no memory would hold */
    static struct grid_value levels[DEPTH][WIDTH];
    for (size_t level = 1; level < DEPTH; level++)
        for (size_t i = 0; i < WIDTH; i++)
            levels[level][i] =
                (struct grid_value){GRID_VALUE_ARRAY, .size = WIDTH, .as.items = levels[level - 1]};
    assert_fails(grid_space_write(client, "vast", levels[DEPTH - 1][0], NULL, NULL), GRID_ERR_LIMIT,
                 "over the limit of 262144 bytes");

    GRID_VALUE_SCOPE;
    struct grid_value vast = grid_null();
    for (size_t level = 1; level < GRID_VALUE_DEPTH_MAX; level++)
        vast = GRID_ARRAY(vast, vast, vast, vast);
    assert_fails(grid_value_check(), GRID_ERR_INVALID, "items, over the limit of 67108864");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONNECTED(a_value_keeps_what_it_was_built_of_though_the_buffers_are_reused),
        CONNECTED(values_that_share_a_part_are_freed_in_any_order),
        CONNECTED(a_free_or_a_scope_gives_back_all_of_a_value),
        CONNECTED(threads_build_share_and_free_as_a_model_says),
        CONNECTED(a_bad_read_waits_to_be_checked_and_else_fails_the_next_send),
        CONNECTED(what_json_cannot_hold_is_refused_by_name_and_kept_elsewhere),
        CONNECTED(a_value_is_refused_as_soon_as_it_passes_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
