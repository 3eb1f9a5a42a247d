/* Group offsets as a leader has them: in its overlay at once, and in the log in batches. */
#include "common/memory.h"
#include "node/broker/shard.h"

enum {
    UNWRITTEN_MAX = 512,
    UNWRITTEN_MAX_BYTES_EACH = 600,
    GROUPS_A_TOPIC_MAX = 10000
};

static bool check_room_for_group(const struct topic *led, const struct topic *stored, struct slice group,
                                 struct ramjet_error *err) {
    size_t count = MAX(HASH_COUNT(led->groups), stored ? HASH_COUNT(stored->groups) : 0);
    return count < GROUPS_A_TOPIC_MAX || topic_find_group(led, group) || topic_find_group(stored, group) ||
           error_set(err, RAMJET_TOO_LARGE, "%s has offsets of %d groups, which is the limit", led->name,
                     GROUPS_A_TOPIC_MAX);
}

const struct group_offset *lead_find_offset(const struct shard *shard, const struct topic *led, struct slice group,
                                            uint32_t queue_id) {
    const struct group_offset *known = topic_find_offset(led, group, queue_id);
    if (!known)
        known = topic_find_offset(lead_stored_under(shard, led), group, queue_id);
    return known && known->mark != OFFSET_DELETED ? known : NULL;
}

bool lead_set_offset(struct shard *shard, struct topic *led, struct slice group, uint32_t queue_id, uint64_t offset,
                     enum offset_mark mark, struct ramjet_error *err) {
    struct lead *lead = &shard->lead;
    const struct topic *stored = lead_stored_under(shard, led);
    const struct group_offset *known = lead_find_offset(shard, led, group, queue_id);
    /* Clients repeat themselves every few seconds. */
    if (known ? known->offset == offset && known->mark == mark : mark == OFFSET_DELETED)
        return true;
    if (!check_room_for_group(led, stored, group, err) ||
        (lead->unwritten_count >= UNWRITTEN_MAX && !lead_write_offsets(shard, err)))
        return false;
    topic_set_offset(led, group, queue_id, offset, 0)->mark = mark;
    if (mark == OFFSET_DELETED)
        lead->deletions_end = UINT64_MAX; /* Until it is written. */
    struct topic *unwritten = tables_ensure_topic(&lead->unwritten, slice_of(led->name));
    lead->unwritten_count += !topic_find_offset(unwritten, group, queue_id);
    topic_set_offset(unwritten, group, queue_id, offset, 0)->mark = mark;
    return true;
}

static bool delete_offsets_in(struct shard *shard, const struct topic *topic, struct slice group,
                              struct ramjet_error *err) {
    const struct topic_group *found = topic_find_group(topic, group);
    struct topic_here here = {.name = slice_of(topic->name), .creation = topic->creation};
    if (!found || !lead_has_topic(shard, &here))
        return true;
    struct topic *led = lead_topic(shard, &here, err);
    bool deleted = led != NULL;
    for (uint32_t id = 0; deleted && id < found->offset_count; id++)
        deleted = lead_set_offset(shard, led, group, id, 0, OFFSET_DELETED, err);
    return deleted;
}

bool lead_delete_offsets(struct shard *shard, struct slice group, struct ramjet_error *err) {
    const struct tables *layers[] = {&shard->store->tables, &shard->lead.overlay};
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        for (const struct topic *topic = layers[i]->topics; topic; topic = topic->hh.next) {
            if (!delete_offsets_in(shard, topic, group, err))
                return false;
        }
    }
    return lead_write_offsets(shard, err);
}

bool lead_force_offsets(struct shard *shard, struct ramjet_error *err) {
    struct lead *lead = &shard->lead;
    for (const struct topic *topic = lead->unwritten.topics; topic; topic = topic->hh.next) {
        struct arena arena = {0};
        Rj__Control control = RJ__CONTROL__INIT;
        control.kind_case = RJ__CONTROL__KIND_OFFSET_COMMITS;
        control.offset_commits = topic_export(topic, UINT64_MAX, &arena);
        bool appended = lead_append_control(shard, &control, ROOM_FOR_UPKEEP, err);
        arena_fini(&arena);
        if (!appended)
            return false;
    }
    if (lead->deletions_end == UINT64_MAX)
        lead->deletions_end = shard->store->log.end;
    tables_fini(&lead->unwritten);
    lead->unwritten_count = 0;
    return true;
}

void lead_forget_deleted_offsets(struct shard *shard) {
    if (!shard->lead.deletions_end || shard->store->dispatched < shard->lead.deletions_end)
        return;
    shard->lead.deletions_end = 0;
    for (struct topic *led = shard->lead.overlay.topics; led; led = led->hh.next)
        topic_drop_deleted_groups(led);
}

bool lead_write_offsets(struct shard *shard, struct ramjet_error *err) {
    size_t most_bytes = shard->lead.unwritten_count * UNWRITTEN_MAX_BYTES_EACH;
    return !shard->lead.unwritten.topics ||
           (lead_make_room(shard, most_bytes, ROOM_FOR_OFFSETS, err) && lead_force_offsets(shard, err));
}
