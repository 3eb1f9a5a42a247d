#include "proto/remoting_writer.h"

#include "common/byte_scan.h"

enum {
    ESCAPE_BYTES = 6,      /* The most that one byte becomes in JSON. */
    FIELD_FRAME_BYTES = 8, /* What either encoding puts around a name and its value, at most. */
    JSON_HEAD_BYTES = 128
};

static char *put_text(char *at, const char *text) { return slice_put(at, slice_of(text)); }

static void end_at(struct buffer *out, const char *end) { out->size = (size_t)(end - out->data); }

static char *put_json_string(char *at, struct slice text) {
    *at++ = '"';
    for (size_t done = 0;;) {
        size_t stop = slice_find_stop(text, done, (struct stops){'"', '\\', ' '});
        if (stop > done)
            at = mempcpy(at, text.data + done, stop - done);
        if (stop == text.size)
            break;
        unsigned char byte = (unsigned char)text.data[stop];
        if (byte < ' ') {
            at = put_text(at, "\\u00");
            *at++ = (char)('0' + (byte >> 4));
            *at++ = "0123456789abcdef"[byte & 15];
        } else {
            *at++ = '\\';
            *at++ = (char)byte;
        }
        done = stop + 1;
    }
    *at++ = '"';
    return at;
}

void json_add_string(struct buffer *out, struct slice text) {
    end_at(out, put_json_string(buffer_reserve(out, text.size * ESCAPE_BYTES + 2), text));
}

static void begin_json(struct buffer *out, struct remoting_head head) {
    _Static_assert(REMOTING_VERSION == 479, "the version is spelled out below");
    char *at = buffer_reserve(out, JSON_HEAD_BYTES);
    at = put_int(put_text(at, "{\"code\":"), head.code);
    at = put_int(put_text(at, ",\"flag\":"), head.flag);
    end_at(out, put_int(put_text(at, ",\"language\":\"JAVA\",\"version\":479,\"opaque\":"), head.opaque));
    if (head.remark) {
        buffer_add_text(out, ",\"remark\":");
        json_add_string(out, slice_of(head.remark));
    }
    buffer_add_text(out, ",\"extFields\":{");
}

static void begin_binary(struct buffer *out, struct remoting_head head) {
    struct slice remark = slice_of(head.remark ? head.remark : "");
    char *at = buffer_extend(out, 17 + remark.size + 4);
    put_be16(at, (uint16_t)head.code);
    at[2] = 0; /* Java: the one language that every client knows. */
    put_be16(at + 3, REMOTING_VERSION);
    put_be32(at + 5, (uint32_t)head.opaque);
    put_be32(at + 9, (uint32_t)head.flag);
    put_be32(at + 13, (uint32_t)remark.size);
    slice_put(at + 17, remark);
}

struct remoting_writer remoting_begin(struct buffer *out, struct remoting_head head) {
    size_t frame_start = out->size;
    buffer_extend(out, 8);
    if (head.encoding == REMOTING_JSON)
        begin_json(out, head);
    else
        begin_binary(out, head);
    return (struct remoting_writer){out, head.encoding, frame_start, out->size};
}

/* Returns where the value goes, with room for that many bytes. In the binary form its length goes before that. */
static inline char *put_name(struct remoting_writer *writer, struct slice name, size_t value_bytes) {
    char *at = buffer_reserve(writer->out, name.size + value_bytes + FIELD_FRAME_BYTES);
    if (writer->encoding == REMOTING_BINARY) {
        put_be16(at, (uint16_t)name.size);
        return slice_put(at + 2, name) + 4;
    }
    if (writer->out->size > writer->fields_start)
        *at++ = ',';
    *at++ = '"';
    if (name.size == 1)
        *at++ = name.data[0];
    else
        at = slice_put(at, name);
    return put_text(at, "\":");
}

static void end_counted(struct buffer *out, char *start, const char *end) {
    put_be32(start - 4, (uint32_t)(end - start));
    end_at(out, end);
}

void remoting_put(struct remoting_writer *writer, struct slice name, struct slice value) {
    bool is_json = writer->encoding == REMOTING_JSON;
    char *at = put_name(writer, name, is_json ? value.size * ESCAPE_BYTES : value.size);
    if (is_json)
        end_at(writer->out, put_json_string(at, value));
    else
        end_counted(writer->out, at, slice_put(at, value));
}

void remoting_put_int(struct remoting_writer *writer, struct slice name, int64_t value) {
    char *at = put_name(writer, name, INT_CHARS_MAX);
    if (writer->encoding == REMOTING_JSON)
        end_at(writer->out, put_text(put_int(put_text(at, "\""), value), "\""));
    else
        end_counted(writer->out, at, put_int(at, value));
}

void remoting_end(struct remoting_writer *writer, size_t body_size) {
    struct buffer *out = writer->out;
    if (writer->encoding == REMOTING_JSON)
        buffer_add_text(out, "}}");
    else
        end_counted(out, out->data + writer->fields_start, out->data + out->size);
    size_t header_size = out->size - writer->frame_start - 8;
    ASSERT(header_size < 1 << 24);
    put_be32(out->data + writer->frame_start, (uint32_t)(4 + header_size + body_size));
    put_be32(out->data + writer->frame_start + 4, (uint32_t)writer->encoding << 24 | (uint32_t)header_size);
}

void remoting_end_with_body(struct remoting_writer *writer, struct slice body) {
    remoting_end(writer, body.size);
    buffer_add(writer->out, body);
}
