#include "proto/properties.h"
#include "tests/unit/common/exact.h"

static void assert_pairs(struct slice properties, const char *expected) {
    struct buffer seen = {0};
    for (struct property property; properties_next(&properties, &property);)
        buffer_printf(&seen, "%.*s=%.*s;", (int)property.name.size, property.name.data, (int)property.value.size,
                      property.value.data);
    assert_slice_is(buffer_slice(&seen), expected);
    buffer_fini(&seen);
}

static void untidy_pairs_are_read_as_java_reads_them(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", ""},
        {"a\1x\2b\1y\2", "a=x;b=y;"},
        {"a\1x\2b\1y", "a=x;b=y;"},
        {"\2\2a\1x\2\2", "a=x;"},
        {"\1x\2a\1\2junk\2b\1y\2", "b=y;"},
        {"a\1x\1y\2", "a=x\1y;"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct slice text = exact_text(cases[i][0]);
        assert_pairs(text, cases[i][1]);
        exact_free(text);
    }
}

static void properties_cut_at_any_byte_give_what_is_there(void **state) {
    (void)state;
    static const char *const expected[] = {"", "", "", "a=x;", "a=xy;", "a=xy;", "a=xy;", "a=xy;", "a=xy;b=z;"};
    for (size_t size = 0; size < COUNT_OF(expected); size++) {
        struct slice text = exact_prefix(slice_of("a\1xy\2b\1z"), size);
        assert_pairs(text, expected[size]);
        exact_free(text);
    }
}

static void find_takes_the_last_value_of_exactly_that_name(void **state) {
    (void)state;
    struct slice text = exact_text("TAGS\1first\2TAGS\1last\2TAGS2\1no\2XTAGS\1no\2TAGS\1\2x\1KEYS");
    assert_slice_is(properties_find(text, PROPERTY_TAGS), "last");
    assert_null(properties_find(text, PROPERTY_KEYS).data);
    assert_null(properties_find(text, "TAG").data);
    exact_free(text);
}

static void labels_are_the_last_values_of_their_names(void **state) {
    (void)state;
    struct slice text = exact_text("KEYS\1a\2UNIQ_KEY\1the id of the message\2UNIQ_KEYS\1no\2KEYS\1b c\2TAGS\1\2");
    struct labels labels = properties_find_labels(text);
    assert_slice_is(labels.keys, "b c");
    assert_slice_is(labels.unique_key, "the id of the message");
    assert_null(labels.tags.data);
    exact_free(text);
}

static void added_pairs_end_in_a_separator(void **state) {
    (void)state;
    struct buffer out = {0};
    properties_add(&out, slice_of("a"), slice_of("x"));
    properties_add(&out, slice_of("KEYS"), slice_of("k l"));
    assert_slice_is(buffer_slice(&out), "a\1x\2KEYS\1k l\2");
    buffer_fini(&out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(untidy_pairs_are_read_as_java_reads_them),
        cmocka_unit_test(properties_cut_at_any_byte_give_what_is_there),
        cmocka_unit_test(find_takes_the_last_value_of_exactly_that_name),
        cmocka_unit_test(labels_are_the_last_values_of_their_names),
        cmocka_unit_test(added_pairs_end_in_a_separator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
