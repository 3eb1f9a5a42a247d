#include "common/bytes.h"

#include <stdio.h>

#include "common/memory.h"

struct slice slice_trim(struct slice s) {
    while (s.size && (unsigned char)s.data[0] <= ' ')
        s = slice_from(s, 1);
    while (s.size && (unsigned char)s.data[s.size - 1] <= ' ')
        s.size--;
    return s;
}

char *slice_dup(struct slice s) {
    char *copy = must_calloc(s.size + 1, 1);
    slice_put(copy, s);
    return copy;
}

bool slice_copy(struct slice s, char *to, size_t capacity) {
    bool fits = s.size < capacity;
    *(fits ? slice_put(to, s) : to) = '\0';
    return fits;
}

/* Each message has two ids in hex, so this takes four bytes at a time. */
char *slice_put_hex(char *to, struct slice s) {
    for (; s.size >= 4; s = slice_from(s, 4), to += 8) {
        uint64_t digits = get_be32(s.data);
        digits = (digits | digits << 16) & 0x0000FFFF0000FFFFU;
        digits = (digits | digits << 8) & 0x00FF00FF00FF00FFU;
        digits = (digits | digits << 4) & EACH_BYTE(0x0F);
        uint64_t is_letter = (digits + EACH_BYTE(6)) >> 4 & EACH_BYTE(1);
        put_be64(to, digits + EACH_BYTE('0') + is_letter * ('A' - '9' - 1));
    }
    for (size_t i = 0; i < s.size; i++) {
        *to++ = "0123456789ABCDEF"[(unsigned char)s.data[i] >> 4];
        *to++ = "0123456789ABCDEF"[s.data[i] & 15];
    }
    return to;
}

/* Not snprintf: it would be most of the cost of a send's reply. */
char *put_int(char *to, int64_t value) {
    uint64_t magnitude = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    if (value < 0)
        *to++ = '-';
    char *end = to + 1;
    for (uint64_t least = 10; magnitude >= least; least *= 10) /* 10^19 ends it, and still fits. */
        end++;
    for (char *at = end; at - to >= 2; magnitude /= 100) {
        unsigned pair = (unsigned)(magnitude % 100);
        *--at = (char)('0' + pair % 10);
        *--at = (char)('0' + pair / 10);
    }
    if ((end - to) % 2)
        *to = (char)('0' + magnitude);
    return end;
}

/* Not strtoll: a slice has no NUL, and sends parse several numbers each. */
bool slice_to_int(struct slice s, int64_t *value) {
    bool negative = s.size && s.data[0] == '-';
    if (s.size == (size_t)negative || s.size - negative > 19)
        return false;
    uint64_t magnitude = 0;
    for (size_t i = negative; i < s.size; i++) {
        unsigned digit = (unsigned)(s.data[i] - '0');
        if (digit > 9)
            return false;
        magnitude = magnitude * 10 + digit;
    }
    if (magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *value = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}

bool slice_is_utf16(struct slice start) {
    const char *at = start.data;
    return slice_starts_with(start, "\xFF\xFE") || slice_starts_with(start, "\xFE\xFF") ||
           (start.size >= 4 && !at[0] != !at[1] && !at[0] == !at[2] && !at[1] == !at[3]);
}

struct printable printable(struct slice s) {
    struct printable out = {{0}};
    size_t used = 0;
    for (size_t i = 0; i < s.size; i++) {
        unsigned char byte = (unsigned char)s.data[i];
        if (used + sizeof "\\xFF..." > sizeof out.text) {
            memcpy(out.text + used, "...", sizeof "...");
            break;
        }
        if (byte >= ' ' && byte <= '~')
            out.text[used++] = (char)byte;
        else
            used += (size_t)snprintf(out.text + used, sizeof out.text - used, "\\x%02X", byte);
    }
    return out;
}

static int by_text(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

size_t texts_sort_distinct(char **texts, size_t count) {
    qsort(texts, count, sizeof *texts, by_text);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept == 0 || strcmp(texts[kept - 1], texts[i]) != 0)
            texts[kept++] = texts[i];
    }
    return kept;
}
