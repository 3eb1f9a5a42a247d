/* Finds the bytes of a JSON string that need work, eight at a time. Any thread. */
#pragma once

#include "common/bytes.h"

/* The top bit of each byte below `limit`. Only the lowest bit that is set can be relied on. */
static inline uint64_t bytes_below(uint64_t word, unsigned limit) {
    return (word - EACH_BYTE(limit)) & ~word & EACH_BYTE(0x80);
}

/* The number of bytes before the first quote, backslash, or byte below `control_limit`. */
static inline size_t json_plain_size(struct slice text, unsigned control_limit) {
    size_t size = 0;
    for (uint64_t word; text.size - size >= sizeof word; size += sizeof word) {
        memcpy(&word, text.data + size, sizeof word);
        word = le64toh(word);
        uint64_t found = bytes_below(word ^ EACH_BYTE('"'), 1) | bytes_below(word ^ EACH_BYTE('\\'), 1) |
                         bytes_below(word, control_limit);
        if (found)
            return size + (size_t)__builtin_ctzll(found) / 8;
    }
    while (size < text.size && text.data[size] != '"' && text.data[size] != '\\' &&
           (unsigned char)text.data[size] >= control_limit)
        size++;
    return size;
}
