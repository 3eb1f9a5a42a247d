#include "common/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/error.h"
#include "common/memory.h"

void buffer_grow(struct buffer *buffer, size_t room) {
    buffer->capacity = MAX(MAX(buffer->capacity * 2, buffer->size + room), 256);
    buffer->data = must_realloc(buffer->data, buffer->capacity, 1);
}

void buffer_fini(struct buffer *buffer) {
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    ASSERT(length >= 0);
    va_start(arguments, format);
    vsnprintf(buffer_reserve(buffer, (size_t)length + 1), (size_t)length + 1, format, arguments);
    va_end(arguments);
    buffer->size += (size_t)length;
}

void buffer_consume(struct buffer *buffer, size_t size) {
    ASSERT(size <= buffer->size);
    buffer->size -= size;
    if (size && buffer->size)
        memmove(buffer->data, buffer->data + size, buffer->size);
}
