#include "common/memory.h"
#include "storage/consumequeue.h"
#include "tests/unit/scratch.h"

/* Each queue here is the same one on disk, and maps that file anew. */
static void many_replicas_stay_within_the_kernels_limit_on_mappings(void **state) {
    (void)state;
#ifdef __SANITIZE_THREAD__
    skip(); /* ThreadSanitizer's own mappings for each of these would pass the limit. */
#endif
    enum {
        REPLICAS = 5
    };
    struct ramjet_error err;
    struct path dir = scratch_make();
    struct topic topic = {.name = "orders"};
    struct consumequeues replicas[REPLICAS];
    struct queue *queues = must_calloc((size_t)REPLICAS * QUEUE_FILES_OPEN_MAX, sizeof *queues), *queue = queues;
    size_t mapped = 0;
    for (size_t i = 0; i < REPLICAS; i++) {
        replicas[i] = (struct consumequeues){.dir = dir.text, .max_open = QUEUE_FILES_OPEN_MAX};
        for (size_t count = 0; count < QUEUE_FILES_OPEN_MAX; count++, queue++) {
            *queue = (struct queue){.topic = &topic, .next_offset = queue != queues};
            if (queue == queues)
                assert_succeeds(consumequeue_append(replicas, queue, (struct queue_entry){7, 100, 0}, &err), err);
            struct slice entries;
            struct mapping *file;
            assert_succeeds(consumequeue_entries(&replicas[i], queue, 0, &entries, &file, &err), err);
            assert_int_equal(queue_entry_at(entries.data).log_offset, 7);
        }
        assert_true(replicas[i].open_count >= 128);
        mapped += replicas[i].open_count;
    }
    assert_in_range(mapped, 3 * QUEUE_FILES_OPEN_MAX, 50000);
    for (size_t i = 0; i < REPLICAS; i++)
        consumequeues_close_all(&replicas[i]);
    free(queues);
    scratch_remove(&dir);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_replicas_stay_within_the_kernels_limit_on_mappings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
