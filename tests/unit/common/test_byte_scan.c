#include "common/byte_scan.h"
#include "tests/unit/common/exact.h"

enum {
    LONGEST = 50
};

static const struct stops stops = {'"', '\\', ' '};

static void a_stop_is_found_in_every_place_from_every_start(void **state) {
    (void)state;
    char bytes[LONGEST];
    for (size_t size = 0; size <= LONGEST; size++) {
        for (size_t place = 0; place < LONGEST; place++) {
            memset(bytes, 'a', sizeof bytes);
            bytes[place] = '"';
            struct slice text = exact_copy((struct slice){bytes, size});
            for (size_t from = 0; from <= size; from++)
                assert_int_equal(slice_find_stop(text, from, stops), place >= from ? MIN(place, size) : size);
            exact_free(text);
        }
    }
}

static void only_the_named_bytes_and_those_below_the_limit_are_stops(void **state) {
    (void)state;
    char bytes[LONGEST];
    for (int byte = 0; byte < 256; byte++) {
        memset(bytes, byte, sizeof bytes);
        bool is_stop = byte == '"' || byte == '\\' || byte < ' ';
        for (size_t size = 1; size <= LONGEST; size++)
            assert_int_equal(slice_find_stop((struct slice){bytes, size}, 0, stops), is_stop ? 0 : size);
    }
}

static void the_portable_code_gathers_every_pattern_of_top_bits(void **state) {
    (void)state;
    for (unsigned bits = 0; bits <= UINT16_MAX; bits++) {
        sixteen_bytes bytes = {0};
        for (unsigned i = 0; i < sizeof bytes; i++)
            bytes[i] = bits >> i & 1 ? 0xFF : 0x7F;
        assert_int_equal(top_bits_portably(bytes), bits);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stop_is_found_in_every_place_from_every_start),
        cmocka_unit_test(only_the_named_bytes_and_those_below_the_limit_are_stops),
        cmocka_unit_test(the_portable_code_gathers_every_pattern_of_top_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
