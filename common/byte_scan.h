/* Finds separators in short texts, sixteen bytes at a time. Every message has dozens, and a call to memchr for each
 * would cost more than the search. Any thread. */
#pragma once

#include "common/bytes.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

typedef unsigned char sixteen_bytes __attribute__((vector_size(16)));

/* The bytes that end a search: two values, and all below a limit. */
struct stops {
    unsigned char first, second, below;
};

/* Bit N is the top bit of byte N. The product gathers those of a word in its highest byte. */
static inline unsigned top_bits_portably(sixteen_bytes bytes) {
    uint64_t words[2];
    memcpy(words, &bytes, sizeof words);
    unsigned bits = 0;
    for (int i = 0; i < 2; i++)
        bits |= (unsigned)((le64toh(words[i]) & EACH_BYTE(0x80)) * 0x0002040810204081U >> 56) << 8 * i;
    return bits;
}

static inline unsigned stops_among_sixteen(const char *at, struct stops stops) {
    sixteen_bytes bytes;
    memcpy(&bytes, at, sizeof bytes);
    sixteen_bytes found = (sixteen_bytes)((bytes == stops.first) | (bytes == stops.second) | (bytes < stops.below));
#ifdef __SSE2__
    return (unsigned)_mm_movemask_epi8((__m128i)found);
#else
    return top_bits_portably(found);
#endif
}

/* The index of the first stop from `from` on, or the text's size. It may read any byte of the text, and no other. */
__attribute__((always_inline)) static inline size_t slice_find_stop(struct slice text, size_t from,
                                                                    struct stops stops) {
    const size_t width = sizeof(sixteen_bytes);
    for (; from + width <= text.size; from += width) {
        unsigned found = stops_among_sixteen(text.data + from, stops);
        if (found)
            return from + (size_t)__builtin_ctz(found);
    }
    if (text.size >= width) {
        unsigned found = stops_among_sixteen(text.data + text.size - width, stops) | 1U << width;
        return from + (size_t)__builtin_ctz(found >> (from + width - text.size));
    }
    for (; from < text.size; from++) {
        unsigned char byte = (unsigned char)text.data[from];
        if (byte == stops.first || byte == stops.second || byte < stops.below)
            break;
    }
    return from;
}
