#include "proto/properties.h"

struct slice properties_find(struct slice properties, const char *name) {
    struct slice wanted = slice_of(name), value = {0};
    for (struct property property; properties_next(&properties, &property);) {
        if (slice_equal(property.name, wanted))
            value = property.value;
    }
    return value;
}

struct labels properties_find_labels(struct slice properties) {
    struct labels labels = {0};
    for (struct property property; properties_next(&properties, &property);) {
        if (slice_is(property.name, PROPERTY_UNIQUE_KEY))
            labels.unique_key = property.value;
        else if (slice_is(property.name, PROPERTY_TAGS))
            labels.tags = property.value;
        else if (slice_is(property.name, PROPERTY_KEYS))
            labels.keys = property.value;
    }
    return labels;
}

void properties_add(struct buffer *out, struct slice name, struct slice value) {
    char *at = slice_put(buffer_extend(out, name.size + value.size + 2), name);
    *at++ = PROPERTY_NAME_END;
    *slice_put(at, value) = PROPERTY_VALUE_END;
}

void properties_add_int(struct buffer *out, const char *name, int64_t value) {
    buffer_add_text(out, name);
    *buffer_extend(out, 1) = PROPERTY_NAME_END;
    buffer_add_int(out, value);
    *buffer_extend(out, 1) = PROPERTY_VALUE_END;
}

void properties_copy_except(struct buffer *out, struct slice properties, const char *const *names) {
    for (struct property property; properties_next(&properties, &property);) {
        const char *const *name = names;
        while (*name && !slice_is(property.name, *name))
            name++;
        if (!*name && !slice_is(property.name, PROPERTY_CRC))
            properties_add_taken(out, property);
    }
}
