/* Finds the things that share a key, without a look at the others. Each embeds an entry. One thread at a time. */
#pragma once

#include "common/bytes.h"

/* All zeros is an empty one. It holds memory only while it has entries. */
struct multimap {
    struct multimap_key *keys;
};

struct multimap_entry {
    struct multimap_key *key;
    struct multimap_entry *prev, *next; /* `next` leads through those of its key, oldest first. */
};

/* Copies the key. */
void multimap_add(struct multimap *map, struct slice key, struct multimap_entry *entry);
void multimap_remove(struct multimap *map, struct multimap_entry *entry);
/* NULL if none has that key. */
struct multimap_entry *multimap_first(const struct multimap *map, struct slice key);
size_t multimap_count(const struct multimap *map, struct slice key);
/* The first entry of the key that has the most; NULL if it is empty. It looks at every key. */
struct multimap_entry *multimap_commonest(const struct multimap *map, size_t *count);

/* Of 32 bits, and not proof against chosen input. */
uint64_t slice_hash(struct slice text);
