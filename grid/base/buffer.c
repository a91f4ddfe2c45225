#include "buffer.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FIRST_CAPACITY = 128, ALWAYS_MAPPED_SIZE = 32 << 20 };

void grid_buffer_fini(struct grid_buffer *buffer)
{
    free(buffer->memory);
    *buffer = (struct grid_buffer){0};
}

void grid_buffer_wipe(struct grid_buffer *buffer)
{
    if (buffer->memory)
        explicit_bzero(buffer->memory, buffer->capacity);
    grid_buffer_fini(buffer);
}

/* malloc never reuses a block this large, but maps it afresh. A fault for each small page would
 * then cost several times as much as filling it. The advice covers the whole mapping, since realloc
 * cannot move one that is split. */
void grid_advise_huge_pages(void *block, size_t size)
{
    if (size < ALWAYS_MAPPED_SIZE)
        return;
    size_t offset = (uintptr_t)block % (size_t)getpagesize();
    madvise((char *)block - offset, offset + malloc_usable_size(block), MADV_HUGEPAGE);
}

static uint8_t *give_up(struct grid_buffer *buffer)
{
    buffer->failed = true;
    return NULL;
}

uint8_t *grid_buffer_grow(struct grid_buffer *buffer, size_t size)
{
    size_t used = grid_buffer_size(buffer);
    if (buffer->failed || size > SIZE_MAX / 4)
        return give_up(buffer);

    /* Slide only over a gap as large as the contents, which keeps appending linear. */
    if (buffer->start > 0 && buffer->start >= used) {
        memcpy(buffer->memory, buffer->memory + buffer->start, used);
        buffer->start = 0;
        buffer->end = used;
    }
    if (size >= buffer->capacity - buffer->end) {
        size_t capacity = GRID_MAX(buffer->end + size + 1, buffer->capacity * 2);
        capacity = GRID_MAX(capacity, FIRST_CAPACITY);
        uint8_t *memory = realloc(buffer->memory, capacity);
        if (!memory)
            return give_up(buffer);
        grid_advise_huge_pages(memory, capacity);
        buffer->memory = memory;
        buffer->capacity = capacity;
    }
    return buffer->memory + buffer->end;
}

void grid_buffer_printf(struct grid_buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    char *room = (char *)grid_buffer_reserve(buffer, size);
    if (!room)
        return;
    va_start(arguments, format);
    vsnprintf(room, size + 1, format, arguments); /* a reservation has one byte to spare */
    va_end(arguments);
    buffer->end += size;
}

const char *grid_buffer_text(struct grid_buffer *buffer)
{
    uint8_t *end = grid_buffer_reserve(buffer, 0);
    if (!end)
        return "";
    *end = '\0';
    return (const char *)buffer->memory + buffer->start;
}
