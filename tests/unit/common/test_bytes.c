#include <stdio.h>

#include "tests/unit/common/exact.h"

static void integers_parse_over_the_whole_range(void **state) {
    (void)state;
    static const struct {
        const char *text;
        int64_t value;
    } cases[] = {
        {"0", 0},
        {"-0", 0},
        {"007", 7},
        {"-1", -1},
        {"4294967296", 1LL << 32},
        {"9223372036854775807", INT64_MAX},
        {"-9223372036854775808", INT64_MIN},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct slice text = exact_text(cases[i].text);
        int64_t value = 42;
        assert_true(slice_to_int(text, &value));
        assert_int_equal(value, cases[i].value);
        exact_free(text);
    }
}

static void other_text_is_no_integer_and_leaves_the_value(void **state) {
    (void)state;
    static const char *const malformed[] = {"", "-", "--1", "+1", " 1", "1 ", "1.0", "1e3", "0x1", "/", ":", "\xB1"};
    static const char *const too_large[] = {"9223372036854775808", "-9223372036854775809", "9999999999999999999",
                                            "18446744073709551617"};
    for (size_t i = 0; i < COUNT_OF(malformed) + COUNT_OF(too_large); i++) {
        struct slice text = exact_text(i < COUNT_OF(malformed) ? malformed[i] : too_large[i - COUNT_OF(malformed)]);
        int64_t value = 42;
        assert_false(slice_to_int(text, &value));
        assert_int_equal(value, 42);
        exact_free(text);
    }
}

static void each_place_of_a_long_integer_takes_digits_only(void **state) {
    (void)state;
    for (size_t size = 1; size <= 18; size++) {
        for (size_t place = 0; place < size; place++) {
            for (int byte = 0; byte < 256; byte++) {
                char text[] = "987654321098765439";
                text[place] = (char)byte;
                text[size] = '\0';
                struct slice copy = exact_copy((struct slice){text, size});
                int64_t value = 0;
                bool is_integer = (byte >= '0' && byte <= '9') || (byte == '-' && place == 0 && size > 1);
                assert_int_equal(slice_to_int(copy, &value), is_integer);
                assert_int_equal(value, is_integer ? strtoll(text, NULL, 10) : 0);
                exact_free(copy);
            }
        }
    }
}

static void trim_takes_white_space_from_the_ends_only(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", ""}, {" \t\r\n", ""}, {"a", "a"}, {"  a b\n", "a b"}, {" \xC3\xA9 ", "\xC3\xA9"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct slice text = exact_text(cases[i][0]);
        assert_slice_is(slice_trim(text), cases[i][1]);
        exact_free(text);
    }
}

static void comparisons_stay_within_the_slice(void **state) {
    (void)state;
    for (size_t size = 0; size <= 5; size++) {
        struct slice text = exact_prefix(slice_of("topic"), size);
        assert_int_equal(slice_is(text, "top"), size == 3);
        assert_int_equal(slice_starts_with(text, "top"), size >= 3);
        assert_false(slice_starts_with(text, "tip"));
        exact_free(text);
    }
    assert_true(slice_is((struct slice){0}, ""));
}

static void a_copy_is_whole_or_empty(void **state) {
    (void)state;
    char to[4];
    assert_true(slice_copy((struct slice){"abcd", 3}, to, sizeof to));
    assert_string_equal(to, "abc");
    assert_false(slice_copy(slice_of("wxyz"), to, sizeof to));
    assert_string_equal(to, "");
    char *copy = slice_dup((struct slice){"abcd", 2});
    assert_string_equal(copy, "ab");
    free(copy);
}

static void printable_escapes_all_but_visible_ascii(void **state) {
    (void)state;
    assert_string_equal(printable((struct slice)BYTES("a \0\n\x7F\xFF~")).text, "a \\x00\\x0A\\x7F\\xFF~");
    assert_string_equal(printable((struct slice){0}).text, "");
}

static void printable_marks_what_it_cuts_short(void **state) {
    (void)state;
    char input[200];
    for (size_t plain = 0; plain < sizeof input; plain++) {
        memset(input, 1, sizeof input);
        memset(input, 'a', plain);
        struct printable out = printable((struct slice){input, sizeof input});
        size_t length = strnlen(out.text, sizeof out.text);
        assert_in_range(length, 128, sizeof out.text - 1);
        assert_string_equal(out.text + length - 3, "...");
    }
}

static void big_endian_integers_need_no_alignment(void **state) {
    (void)state;
    char bytes[15] = {0};
    put_be16(bytes + 1, 0x8102);
    put_be32(bytes + 3, 0x83040506);
    put_be64(bytes + 7, 0x8708090A0B0C0D0E);
    assert_memory_equal(bytes, "\0\x81\x02\x83\x04\x05\x06\x87\x08\x09\x0A\x0B\x0C\x0D\x0E", sizeof bytes);
    assert_int_equal(get_be16(bytes + 1), 0x8102);
    assert_int_equal(get_be32(bytes + 3), 0x83040506);
    assert_int_equal(get_be64(bytes + 7), 0x8708090A0B0C0D0E);
}

static void assert_put_as_printed(int64_t value) {
    char put[INT_CHARS_MAX + 1], printed[INT_CHARS_MAX + 1];
    *put_int(put, value) = '\0';
    snprintf(printed, sizeof printed, "%jd", (intmax_t)value);
    assert_string_equal(put, printed);
}

static void integers_of_every_length_are_put_as_printf_does(void **state) {
    (void)state;
    for (int64_t rest = INT64_MAX, power = 1; rest; rest /= 10, power *= rest ? 10 : 1) {
        const int64_t values[] = {power - 1, power, -power, 1 - power, rest, -rest - 1};
        for (size_t i = 0; i < sizeof values / sizeof *values; i++)
            assert_put_as_printed(values[i]);
    }
}

static void every_byte_in_every_place_is_put_in_hex(void **state) {
    (void)state;
    for (int first = 0; first < 256; first++) {
        char bytes[16], put[33], printed[33];
        for (size_t i = 0; i < sizeof bytes; i++) {
            bytes[i] = (char)(first + 37 * (int)i);
            snprintf(printed + 2 * i, 3, "%02X", (unsigned char)bytes[i]);
        }
        *put_hex_words(put, get_be64(bytes), get_be64(bytes + 8)) = '\0';
        assert_string_equal(put, printed);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_parse_over_the_whole_range),
        cmocka_unit_test(other_text_is_no_integer_and_leaves_the_value),
        cmocka_unit_test(each_place_of_a_long_integer_takes_digits_only),
        cmocka_unit_test(integers_of_every_length_are_put_as_printf_does),
        cmocka_unit_test(every_byte_in_every_place_is_put_in_hex),
        cmocka_unit_test(trim_takes_white_space_from_the_ends_only),
        cmocka_unit_test(comparisons_stay_within_the_slice),
        cmocka_unit_test(a_copy_is_whole_or_empty),
        cmocka_unit_test(printable_escapes_all_but_visible_ascii),
        cmocka_unit_test(printable_marks_what_it_cuts_short),
        cmocka_unit_test(big_endian_integers_need_no_alignment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
