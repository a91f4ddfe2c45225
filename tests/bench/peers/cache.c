/* The cache workload on Redis or memcached: cache redis|memcached PORT. With a COUNT after that, it
 * only puts so many keys. */
#include <stdbool.h>

#include "bare.h"

enum { KEY_COUNT = 1 << 14, DEPTH = 64 };

static const struct dialect {
    const char *put, *stored, *get, *found, *put_more;
} redis = {"*3\r\n$3\r\nSET\r\n$8\r\nk0000000\r\n$64\r\n", "+OK\r\n",
           "*2\r\n$3\r\nGET\r\n$8\r\nk0000000\r\n", "$64\r\n", "$8\r\nk0000000\r\n$64\r\n"},
  memcached = {"set k0000000 0 0 64\r\n", "STORED\r\n", "mg k0000000 v\r\n", "VA 64\r\n",
               "set k0000000 0 0 64 noreply\r\n"},
  *dialect;

static struct link server;
static size_t next, depth, key_count = KEY_COUNT;
static uint64_t serials[KEY_COUNT];

/* Valid until the next call. */
static const char *naming(const char *command, size_t number)
{
    static char text[64];
    char *digit = strchr(memcpy(text, command, strlen(command) + 1), 'k') + 7;
    for (number %= key_count; number > 0; number /= 10)
        *digit-- = (char)('0' + number % 10);
    return text;
}

static long put_some(void)
{
    for (size_t i = 0; i < depth; i++, next++)
        link_send(&server, naming(dialect->put, next), serials[next % KEY_COUNT] = ++last_serial);
    for (size_t i = 0; i < depth; i++)
        link_expect(&server, dialect->stored);
    return (long)depth;
}

static long get_some(void)
{
    for (size_t i = 0; i < depth; i++)
        link_say(&server, naming(dialect->get, next + i));
    for (size_t i = 0; i < depth; i++)
        link_expect_payload(&server, dialect->found, serials[next++ % KEY_COUNT]);
    return (long)depth;
}

/* The same keys in one command. memcached has none for puts, so all but its last are silent. */
static long put_batch(void)
{
    if (dialect == &redis)
        link_say(&server, "*129\r\n$4\r\nMSET\r\n");
    for (size_t i = 0; i < DEPTH; i++, next++)
        link_send(&server,
                  naming(dialect == &memcached && i == DEPTH - 1 ? dialect->put : dialect->put_more,
                         next),
                  serials[next % KEY_COUNT] = ++last_serial);
    link_expect(&server, dialect->stored);
    return DEPTH;
}

static long get_batch(void)
{
    bool is_redis = dialect == &redis;
    link_say(&server, is_redis ? "*65\r\n$4\r\nMGET\r\n" : "get");
    for (size_t i = 0; i < DEPTH; i++)
        link_say(&server, naming(is_redis ? "$8\r\nk0000000\r\n" : " k0000000", next + i));
    link_say(&server, is_redis ? "" : "\r\n");
    link_expect(&server, is_redis ? "*64\r\n" : "");
    for (size_t i = 0; i < DEPTH; i++, next++)
        link_expect_payload(&server,
                            is_redis ? dialect->found : naming("VALUE k0000000 0 64\r\n", next),
                            serials[next % KEY_COUNT]);
    link_expect(&server, is_redis ? "" : "END\r\n");
    return DEPTH;
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3 || argc == 4);
    dialect = strcmp(argv[1], "redis") == 0 ? &redis : &memcached;
    key_count = argc == 4 ? strtoul(argv[3], NULL, 10) : KEY_COUNT;
    REQUIRE(key_count > 0);
    link_open(&server, (int)strtol(argv[2], NULL, 10));
    for (depth = DEPTH; next < key_count;)
        put_some();
    if (argc == 4)
        return 0;
    double get_64 = measure_rate(get_some), put_64 = measure_rate(put_some);
    double puts = measure_rate(put_batch), gets = measure_rate(get_batch);
    depth = 1;
    double get = measure_rate(get_some), put = measure_rate(put_some);
    printf("{\"value\": %.0f, \"put\": %.0f, \"get_64\": %.0f, \"put_64\": %.0f, "
           "\"put_batch\": %.0f, \"get_batch\": %.0f}\n",
           get, put, get_64, put_64, puts, gets);
}
