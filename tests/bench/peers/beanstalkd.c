/* beanstalkd, through its text protocol. */
#include <arpa/inet.h>
#include <netinet/tcp.h>

#include "cycles.h"

static struct stream {
    FILE *in, *out;
} streams[CONNECTION_COUNT];

/* Returns the number that follows the word, if there is one. */
static unsigned long expect(const struct stream *stream, const char *word)
{
    char line[80];
    REQUIRE(fflush(stream->out) == 0 && fgets(line, sizeof line, stream->in));
    REQUIRE(strncmp(line, word, strlen(word)) == 0);
    return strtoul(line + strlen(word), NULL, 10);
}

static void cycle(int connection, int count)
{
    const struct stream *stream = &streams[connection];
    struct payload payload;
    unsigned long ids[DEPTH];
    for (int i = 0; i < count; i++) {
        fprintf(stream->out, "put 0 0 60 %zu\r\n", sizeof payload);
        fwrite(issue(&payload), sizeof payload, 1, stream->out);
        fputs("\r\n", stream->out);
    }
    for (int i = 0; i < count; i++)
        expect(stream, "INSERTED");
    for (int i = 0; i < count; i++)
        fputs("reserve\r\n", stream->out);
    for (int i = 0; i < count; i++) {
        ids[i] = expect(stream, "RESERVED");
        redeem(&payload, fread(&payload, 1, sizeof payload, stream->in));
        expect(stream, "\r\n");
    }
    for (int i = 0; i < count; i++)
        fprintf(stream->out, "delete %lu\r\n", ids[i]);
    for (int i = 0; i < count; i++)
        expect(stream, "DELETED");
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)strtol(argv[1], NULL, 10)),
                                  .sin_addr.s_addr = inet_addr(HOST)};
    for (int i = 0; i < CONNECTION_COUNT; i++) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        REQUIRE(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
        REQUIRE(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
        streams[i] = (struct stream){fdopen(fd, "r"), fdopen(fd, "w")};
        REQUIRE(setvbuf(streams[i].out, malloc(1 << 16), _IOFBF, 1 << 16) == 0);
    }
    double singly = measure_cycles(cycle, 1);
    printf("{\"value\": %.0f, \"pipelined\": %.0f}\n", singly, measure_cycles(cycle, DEPTH));
}
