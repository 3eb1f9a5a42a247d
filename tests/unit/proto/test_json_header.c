/* The header scanner against jansson, on generated headers and on those with one byte changed. */
#include "proto/json_header.h"
#include "tests/unit/common/exact.h"
#include "tests/unit/dice.h"
#include "tests/unit/proto/header_oracle.h"

enum {
    SEEDS = 3000,
    CHANGES_A_HEADER = 4
};

static struct dice dice;
static struct buffer text;

#define ADD_ONE_OF(...)                                                                                                \
    buffer_add_text(&text, (const char *[]){__VA_ARGS__}[roll(&dice, COUNT_OF(((const char *[]){__VA_ARGS__})))])

static void add_space(void) { ADD_ONE_OF("", "", "", "", " ", "\r\n\t "); }

static void add_symbol(const char *symbol) {
    add_space();
    buffer_add_text(&text, symbol);
    add_space();
}

/* Of every length, since the scanner reads eight bytes at a time. */
static void add_characters(void) {
    for (size_t count = roll(&dice, 12); count; count--)
        ADD_ONE_OF("a", "plain", "{", "]", ",", ":", " ", "\x7F", "é", "消", "😀", "\\\"", "\\\\", "\\/", "\\b", "\\f",
                   "\\n", "\\r", "\\t", "\\u0001", "\\u007f", "\\u0080", "\\u07FF", "\\u0800", "\\uffff",
                   "\\ud83d\\uDE00", "\\uDBFF\\uDFFF", "null");
}

static void add_scalar(void) {
    if (roll(&dice, 3) == 0) {
        ADD_ONE_OF("0", "-17", "1.5", "2E+3", "-4e-2", "true", "false", "null", "9223372036854775807", "\"\\u0000\"");
        return;
    }
    buffer_add_text(&text, "\"");
    add_characters();
    buffer_add_text(&text, "\"");
}

static void add_key(size_t number) {
    buffer_printf(&text, "\"%zu-", number);
    add_characters();
    buffer_add_text(&text, "\"");
    add_symbol(":");
}

static void add_value(size_t depth) { /* NOLINT(misc-no-recursion) */
    size_t kind = depth ? roll(&dice, 3) : 0;
    if (kind == 0) {
        add_scalar();
        return;
    }
    add_symbol(kind == 1 ? "[" : "{");
    for (size_t i = 0, count = roll(&dice, 3); i < count; i++) {
        add_symbol(i ? "," : "");
        if (kind == 2)
            add_key(i);
        add_value(depth - 1);
    }
    add_symbol(kind == 1 ? "]" : "}");
}

static void add_fields(void) {
    add_symbol("{");
    size_t count = roll(&dice, 30) ? roll(&dice, 6) : REMOTING_MAX_FIELDS + roll(&dice, 2);
    for (size_t i = 0; i < count; i++) {
        add_symbol(i ? "," : "");
        add_key(i);
        add_scalar();
    }
    add_symbol("}");
}

static void add_nest(void) {
    size_t depth = REMOTING_MAX_DEPTH + roll(&dice, 2);
    memset(buffer_extend(&text, depth), '[', depth);
    memset(buffer_extend(&text, depth), ']', depth);
}

static void add_member(const char *name) {
    buffer_printf(&text, roll(&dice, 10) ? "\"%c%s\"" : "\"\\u%04x%s\"", name[0], name + 1);
    add_symbol(":");
    if (roll(&dice, 30) == 0 || strcmp(name, "other") == 0)
        roll(&dice, 10) ? add_value(3) : add_nest();
    else if (strcmp(name, "extFields") == 0)
        add_fields();
    else if (strcmp(name, "language") == 0 || strcmp(name, "remark") == 0)
        add_scalar();
    else if (roll(&dice, 30) == 0)
        ADD_ONE_OF("2147483648", "-2147483649", "1.0", "\"\"");
    else
        ADD_ONE_OF("0", "310", "-1", "\"11\"", "2147483647", "-2147483648");
}

static void generate(void) {
    const char *names[] = {"code", "flag", "opaque", "version", "language", "remark", "extFields", "other"};
    text.size = 0;
    add_symbol("{");
    for (size_t left = COUNT_OF(names), unused = roll(&dice, 3); left > unused; left--) {
        size_t chosen = roll(&dice, left);
        add_symbol(left < COUNT_OF(names) ? "," : "");
        add_member(names[chosen]);
        names[chosen] = names[left - 1];
    }
    add_symbol("}");
}

static enum header_verdict compare(uint32_t seed, size_t *accepted) {
    struct slice header = exact_copy(buffer_slice(&text));
    struct buffer scratch = {0};
    struct remoting_command command = {0};
    bool is_accepted = json_header_scan(header, &scratch, &command) && !command.is_over_limit;
    enum header_verdict verdict = compare_with_jansson(header, is_accepted ? &command : NULL);
    if (verdict == HEADER_DIFFERS)
        fail_msg("seed %u: jansson reads this otherwise: %.*s", seed, (int)header.size, header.data);
    *accepted += is_accepted;
    buffer_fini(&scratch);
    exact_free(header);
    return verdict;
}

static void generated_headers_mean_what_jansson_says(void **state) {
    (void)state;
    size_t accepted = 0, changed_and_judged = 0;
    for (uint32_t seed = 1; seed <= SEEDS; seed++) {
        dice = dice_of(seed);
        generate();
        assert_int_equal(compare(seed, &accepted), HEADER_AGREES);
        for (int i = 0; i < CHANGES_A_HEADER; i++) {
            static const char bytes[] = "\"\\{}[],:0-eu ";
            char *place = &text.data[roll(&dice, text.size)], before = *place;
            *place = bytes[roll(&dice, sizeof bytes - 1)];
            changed_and_judged += compare(seed, &(size_t){0}) == HEADER_AGREES;
            *place = before;
        }
    }
    assert_in_range(accepted, SEEDS / 2, SEEDS - SEEDS / 10);
    assert_true(changed_and_judged > SEEDS / 2);
    buffer_fini(&text);
}

/* It takes every short cut of the scanner. */
static void a_send_s_header_changed_or_cut_anywhere_means_what_jansson_says(void **state) {
    (void)state;
    static const char header[] =
        "{\"code\":310,\"extFields\":{\"a\":\"\",\"b\":\"t\",\"e\":\"7\",\"f\":\"\\\"\",\"g\":\"17\","
        "\"i\":\"TAGS\\u0001a\\u0002\",\"k\":0},\"flag\":0,\"language\":\"JAVA\","
        "\"opaque\":2147483647,\"remark\":\"r\",\"version\":123456789}";
    size_t accepted = 0;
    for (size_t at = 0; at < strlen(header); at++) {
        text.size = 0;
        buffer_add(&text, (struct slice){header, at});
        compare(0, &accepted);
        assert_int_equal(accepted, 0);
        buffer_add_text(&text, header + at);
        assert_int_equal(compare(0, &(size_t){0}), HEADER_AGREES);
        for (int byte = 1; byte < 256; byte++) {
            text.data[at] = (char)byte;
            compare(0, &(size_t){0});
        }
    }
    buffer_fini(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(generated_headers_mean_what_jansson_says),
        cmocka_unit_test(a_send_s_header_changed_or_cut_anywhere_means_what_jansson_says),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
