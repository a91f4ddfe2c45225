/* Redis Streams as a work queue, with one consumer group. */
#include <hiredis/hiredis.h>

#include "cycles.h"

static redisContext *contexts[CONNECTION_COUNT];

static redisReply *next_reply(redisContext *context)
{
    void *reply = NULL;
    REQUIRE(redisGetReply(context, &reply) == REDIS_OK && reply);
    REQUIRE(((redisReply *)reply)->type != REDIS_REPLY_ERROR);
    return reply;
}

static void cycle(int connection, int count)
{
    redisContext *context = contexts[connection];
    struct payload payload;
    for (int i = 0; i < count; i++)
        redisAppendCommand(context, "XADD work * body %b", issue(&payload), sizeof payload);
    for (int i = 0; i < count; i++)
        freeReplyObject(next_reply(context));

    redisAppendCommand(context, "XREADGROUP GROUP all taker%d COUNT %d STREAMS work >", connection,
                       count);
    redisReply *taken = next_reply(context);
    REQUIRE(taken->elements == 1 && taken->element[0]->element[1]->elements == (size_t)count);
    const char *words[DEPTH + 3] = {"XACK", "work", "all"};
    for (int i = 0; i < count; i++) {
        redisReply **entry = taken->element[0]->element[1]->element[i]->element;
        words[i + 3] = entry[0]->str;
        redeem(entry[1]->element[1]->str, entry[1]->element[1]->len);
    }
    redisReply *acked = redisCommandArgv(context, count + 3, words, NULL);
    REQUIRE(acked && acked->integer == count);
    freeReplyObject(acked);
    freeReplyObject(taken);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    for (int i = 0; i < CONNECTION_COUNT; i++) {
        contexts[i] = redisConnect(HOST, (int)strtol(argv[1], NULL, 10));
        REQUIRE(contexts[i] && !contexts[i]->err);
    }
    redisAppendCommand(contexts[0], "XGROUP CREATE work all 0 MKSTREAM");
    freeReplyObject(next_reply(contexts[0]));
    print_cycles(cycle);
}
