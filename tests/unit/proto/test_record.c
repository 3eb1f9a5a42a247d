#include <libdeflate.h>

#include "common/buffer.h"
#include "proto/record.h"
#include "tests/unit/common/exact.h"

enum {
    SYS_FLAG_AT = 36,
    BORN_HOST_AT = 48,
    STORE_HOST_AT = 64,
    BODY_SIZE_AT = 84,
    TOPIC_SIZE_AT = 93,
    PROPERTIES_SIZE_AT = 100
};

static const struct record sample = {
    .queue_id = 3,
    .flag = -2,
    .queue_offset = 5,
    .log_offset = 0x100000010,
    .sys_flag = 0x301,
    .born_ms = 1700000000000,
    .born_host = {0x0A000005, 4711},
    .store_ms = 1700000000001,
    .store_host = {0x7F000001, 10911},
    .reconsume_times = 2,
    .body = BYTES("hello"),
    .topic = BYTES("orders"),
    .properties = BYTES("TAGS\1TagA\2"),
};

/* Laid out by another program, with zlib's CRC-32. */
static const struct slice sample_bytes =
    BYTES("\x00\x00\x00\x84\xDA\xA3\x20\xA7\x36\x10\xA6\x86" /* Size, magic, CRC. */
          "\x00\x00\x00\x03\xFF\xFF\xFF\xFE"                 /* Queue, flag. */
          "\x00\x00\x00\x00\x00\x00\x00\x05"                 /* Queue offset. */
          "\x00\x00\x00\x01\x00\x00\x00\x10\x00\x00\x03\x01" /* Offset, flags. */
          "\x00\x00\x01\x8B\xCF\xE5\x68\x00\x0A\x00\x00\x05\x00\x00\x12\x67"
          "\x00\x00\x01\x8B\xCF\xE5\x68\x01\x7F\x00\x00\x01\x00\x00\x2A\x9F"
          "\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x00"
          "\0\0\0\5hello\6orders\0\36TAGS\1TagA\2__CRC32#\0014642520830\2");

static void assert_damaged(struct slice bytes, const char *cause) {
    struct record record;
    struct ramjet_error err;
    assert_false(record_decode(bytes, &record, &err));
    assert_int_equal(err.code, RAMJET_DAMAGED);
    assert_contains(err.message, cause);
}

static void encoding_gives_rocketmqs_bytes(void **state) {
    (void)state;
    assert_int_equal(record_encoded_size(&sample), sample_bytes.size);
    char *out = must_calloc(sample_bytes.size, 1);
    memset(out, 0xEE, sample_bytes.size);
    record_encode(&sample, out);
    assert_memory_equal(out, sample_bytes.data, sample_bytes.size);
    free(out);
}

static void decoding_gives_every_field(void **state) {
    (void)state;
    struct slice bytes = exact_copy(sample_bytes);
    struct record record;
    struct ramjet_error err;
    assert_true(record_verify(bytes, sample.log_offset, &record, &err));
    assert_true(record_body_is_intact(bytes, &record));
    assert_int_equal(record.size, bytes.size);
    assert_slice_is(record.properties, "TAGS\1TagA\2__CRC32#\0014642520830\2");
    char again[132];
    record.properties.size -= RECORD_TRAILER_BYTES;
    record_encode(&record, again);
    assert_memory_equal(again, bytes.data, sizeof again);
    exact_free(bytes);
}

static void the_trailer_spells_any_checksum_backwards(void **state) {
    (void)state;
    for (uint64_t offset = 0; offset < 200000; offset++) {
        char bytes[RECORD_FIXED_BYTES + RECORD_TRAILER_BYTES];
        record_encode(&(struct record){.log_offset = offset}, bytes);
        uint32_t crc = libdeflate_crc32(0, bytes, RECORD_FIXED_BYTES) & 0x7FFFFFFF;
        for (const char *digit = bytes + sizeof bytes - 11; digit < bytes + sizeof bytes - 1; digit++, crc /= 10)
            assert_int_equal(*digit, '0' + crc % 10);
    }
}

static void a_record_cut_at_any_byte_is_refused(void **state) {
    (void)state;
    for (size_t size = 0; size < sample_bytes.size; size++) {
        struct slice bytes = exact_prefix(sample_bytes, size);
        assert_damaged(bytes, size < RECORD_FIXED_BYTES ? "cut short" : "impossible");
        if (size >= RECORD_FIXED_BYTES) {
            put_be32((char *)bytes.data, (uint32_t)size);
            assert_damaged(bytes, "do not add up");
        }
        exact_free(bytes);
    }
}

static void impossible_lengths_are_refused(void **state) {
    (void)state;
    static const struct {
        size_t at;
        struct slice patch;
        const char *cause;
    } cases[] = {
        {0, BYTES("\0\0\0\0"), "impossible"},
        {0, BYTES("\0\0\0\x5A"), "impossible"},
        {0, BYTES("\xFF\xFF\xFF\xFF"), "impossible"},
        {4, BYTES("\xCB\xD4\x31\x94"), "no record starts there"},
        {BODY_SIZE_AT, BYTES("\xFF\xFF\xFF\xFF"), "do not add up"},
        {BODY_SIZE_AT, BYTES("\0\0\0\x2A"), "do not add up"},
        {TOPIC_SIZE_AT, BYTES("\xFF"), "do not add up"},
        {PROPERTIES_SIZE_AT, BYTES("\0\35"), "do not add up"},
        {PROPERTIES_SIZE_AT, BYTES("\xFF\xFF"), "do not add up"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct slice bytes = exact_copy(sample_bytes);
        slice_put((char *)bytes.data + cases[i].at, cases[i].patch);
        assert_damaged(bytes, cases[i].cause);
        exact_free(bytes);
    }
}

static void any_flipped_bit_fails_verification(void **state) {
    (void)state;
    for (size_t bit = 0; bit < sample_bytes.size * 8; bit++) {
        struct slice bytes = exact_copy(sample_bytes);
        ((unsigned char *)bytes.data)[bit / 8] ^= 1U << bit % 8;
        struct record record;
        struct ramjet_error err;
        assert_false(record_verify(bytes, sample.log_offset, &record, &err));
        assert_int_equal(err.code, RAMJET_DAMAGED);
        if (bit / 8 >= BODY_SIZE_AT + 4 && bit / 8 < TOPIC_SIZE_AT) {
            assert_true(record_decode(bytes, &record, &err));
            assert_false(record_body_is_intact(bytes, &record));
        }
        exact_free(bytes);
    }
}

static void a_whole_record_in_the_wrong_place_fails_verification(void **state) {
    (void)state;
    struct record record;
    struct ramjet_error err;
    assert_false(record_verify(sample_bytes, 0x10, &record, &err));
    assert_contains(err.message, "belongs at offset 4294967312");
}

static void the_smallest_and_the_largest_record_verify(void **state) {
    (void)state;
    char *filling = must_calloc(RECORD_MAX_BODY_BYTES, 1);
    const struct record cases[] = {
        {.topic = {filling, 1}},
        {.body = {filling, RECORD_MAX_BODY_BYTES},
         .topic = {filling, 127},
         .properties = {filling, RECORD_MAX_PROPERTY_BYTES - RECORD_TRAILER_BYTES}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t size = record_encoded_size(&cases[i]);
        assert_int_equal(size, i == 0 ? 112 : RECORD_MAX_BYTES);
        char *out = must_calloc(size, 1);
        record_encode(&cases[i], out);
        struct record record;
        struct ramjet_error err;
        assert_true(record_verify((struct slice){out, size}, 0, &record, &err));
        assert_int_equal(record.body.size, cases[i].body.size);
        free(out);
    }
    free(filling);
}

static void insert_zeros(struct buffer *bytes, size_t at, size_t count) {
    buffer_extend(bytes, count);
    memmove(bytes->data + at + count, bytes->data + at, bytes->size - count - at);
    memset(bytes->data + at, 0, count);
    put_be32(bytes->data, (uint32_t)bytes->size);
}

static void other_brokers_records_may_have_ipv6_hosts_and_wide_topics(void **state) {
    (void)state;
    for (int variant = 1; variant < 8; variant++) {
        bool born_v6 = variant & 1, store_v6 = variant & 2, wide_topic = variant & 4;
        struct buffer made = {0};
        buffer_add(&made, sample_bytes);
        put_be32(made.data + 4, wide_topic ? 0xDAA320AB : RECORD_MAGIC);
        put_be32(made.data + SYS_FLAG_AT, (born_v6 ? 0x10 : 0) | (store_v6 ? 0x20 : 0));
        insert_zeros(&made, TOPIC_SIZE_AT, wide_topic);
        insert_zeros(&made, STORE_HOST_AT, store_v6 ? 12 : 0);
        insert_zeros(&made, BORN_HOST_AT, born_v6 ? 12 : 0);
        struct record record;
        struct ramjet_error err;
        assert_true(record_decode(buffer_slice(&made), &record, &err));
        assert_int_equal(record.born_host.ipv4, born_v6 ? 0 : sample.born_host.ipv4);
        assert_int_equal(record.store_host.port, sample.store_host.port);
        assert_int_equal(record.store_ms, sample.store_ms);
        assert_slice_is(record.topic, "orders");
        assert_slice_is(record.body, "hello");
        for (size_t size = RECORD_FIXED_BYTES; size < made.size; size++) {
            struct slice cut = exact_prefix(buffer_slice(&made), size);
            put_be32((char *)cut.data, (uint32_t)size);
            assert_damaged(cut, "size");
            exact_free(cut);
        }
        buffer_fini(&made);
    }
}

static void a_message_id_is_address_port_and_offset(void **state) {
    (void)state;
    char id[MESSAGE_ID_CHARS];
    message_id_format((struct endpoint){0xC0A80001, 10911}, 0x1234567890AB, id);
    assert_memory_equal(id, "C0A8000100002A9F00001234567890AB", sizeof id);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(encoding_gives_rocketmqs_bytes),
        cmocka_unit_test(decoding_gives_every_field),
        cmocka_unit_test(the_trailer_spells_any_checksum_backwards),
        cmocka_unit_test(a_record_cut_at_any_byte_is_refused),
        cmocka_unit_test(impossible_lengths_are_refused),
        cmocka_unit_test(any_flipped_bit_fails_verification),
        cmocka_unit_test(a_whole_record_in_the_wrong_place_fails_verification),
        cmocka_unit_test(the_smallest_and_the_largest_record_verify),
        cmocka_unit_test(other_brokers_records_may_have_ipv6_hosts_and_wide_topics),
        cmocka_unit_test(a_message_id_is_address_port_and_offset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
