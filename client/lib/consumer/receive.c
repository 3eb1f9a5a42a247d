/* The application's side of a consumer: takes chunks, hands out their messages, and notes which are finished. */
#include <utlist.h>

#include "client/lib/ask.h"
#include "client/lib/consumer/consumer.h"
#include "common/clock.h"
#include "common/memory.h"

static void hold_next_chunk(struct ramjet_consumer *consumer) {
    struct chunk *chunk = consumer->ready;
    DL_DELETE(consumer->ready, chunk);
    consumer->held = chunk;
    consumer->unread = chunk->records;
}

static void release_chunk(struct ramjet_consumer *consumer) {
    feed_free_chunk(consumer->held);
    consumer->held = NULL;
    consumer->unpacker.count = consumer->finished = 0;
    engine_wake(&consumer->engine);
}

/* Without the lock meanwhile: a feed outlives its chunks, and its names never change. */
static bool unpack_more(struct ramjet_consumer *consumer, struct ramjet_error *err) {
    const struct feed *feed = consumer->held->feed;
    const struct subscription *subscription = feed->subscription;
    struct origin origin = {subscription->shown_topic, feed->shard,
                            subscription->is_retry ? "*" : consumer->engine.options.tags, feed->queue_id,
                            consumer->engine.options.namespace};
    consumer->finished = 0;
    mutex_unlock(&consumer->engine.lock);
    bool ok = unpack(&consumer->unpacker, &origin, &consumer->unread, err);
    mutex_lock(&consumer->engine.lock);
    return ok;
}

/* Goes on until there is an unfinished delivery, or nothing is left. */
static bool find_deliveries(struct ramjet_consumer *consumer, struct ramjet_error *err) {
    while (consumer->held || consumer->ready) {
        if (!consumer->held) {
            hold_next_chunk(consumer);
        } else if (consumer->held->revoked) {
            release_chunk(consumer);
        } else if (consumer->finished < consumer->unpacker.count || !feed_may_deliver(consumer->held->feed)) {
            break;
        } else if (consumer->unread.size == 0) {
            consumer->held->feed->finished_offset = consumer->held->next_offset;
            release_chunk(consumer);
        } else if (!unpack_more(consumer, err)) {
            return false;
        }
    }
    return true;
}

static bool wait_for_deliveries(struct ramjet_consumer *consumer, uint64_t deadline_ms, bool *found,
                                struct ramjet_error *err) {
    for (bool has_time = true;; has_time = engine_wait(&consumer->engine, deadline_ms)) {
        if (!find_deliveries(consumer, err))
            return false;
        /* A lease that has run out is about to be renewed, or its chunks revoked. */
        *found = consumer->finished < consumer->unpacker.count && feed_may_deliver(consumer->held->feed);
        if (*found)
            return true;
        if (consumer->failure.code != RAMJET_OK) {
            *err = consumer->failure;
            consumer->failure.code = RAMJET_OK;
            return false;
        }
        bool was_announced = consumer->end_announced;
        consumer->end_announced = consumer_is_at_end(consumer);
        if (!has_time || (consumer->end_announced && !was_announced))
            return true;
    }
}

bool ramjet_consumer_receive(struct ramjet_consumer *consumer, int timeout_ms,
                             const struct ramjet_delivery **deliveries, size_t capacity, size_t *count,
                             struct ramjet_error *err) {
    *count = 0;
    if (!deliveries || capacity == 0)
        return error_set(err, RAMJET_INVALID, "there is no room for a delivery");
    mutex_lock(&consumer->engine.lock);
    uint64_t deadline_ms = timeout_ms < 0 ? UINT64_MAX : clock_steady_ms() + (uint64_t)timeout_ms;
    bool found = false, ok = wait_for_deliveries(consumer, deadline_ms, &found, err);
    mutex_unlock(&consumer->engine.lock);
    if (found)
        *count = MIN(capacity, consumer->unpacker.count - consumer->finished);
    for (size_t i = 0; i < *count; i++)
        deliveries[i] = &consumer->unpacker.deliveries[consumer->finished + i];
    consumer->handed = consumer->finished + *count;
    return ok;
}

void ramjet_consumer_finish(struct ramjet_consumer *consumer, size_t count) {
    count = MIN(count, consumer->handed - consumer->finished);
    if (count == 0)
        return;
    consumer->finished += count;
    mutex_lock(&consumer->engine.lock);
    if (!consumer->held->is_stale)
        consumer->held->feed->finished_offset = consumer->unpacker.deliveries[consumer->finished - 1].queue_offset + 1;
    if (consumer->held->revoked) /* The queue's next owner is about to ask. */
        engine_wake(&consumer->engine);
    mutex_unlock(&consumer->engine.lock);
}

bool ramjet_consumer_retry(struct ramjet_consumer *consumer, const struct ramjet_delivery *delivery, int delay_level,
                           struct ramjet_error *err) {
    const struct ramjet_options *options = &consumer->engine.options;
    struct offset_id id;
    if (!consumer_has_group(consumer))
        return error_set(err, RAMJET_INVALID, "only a consumer in a group can retry a message");
    if (!delivery || !offset_id_parse(delivery->offset_id, &id) || delay_level < RAMJET_DEAD_LETTER)
        return error_set(err, RAMJET_INVALID, "a retry needs a delivery, and a level from RAMJET_DEAD_LETTER up");
    const struct field *fields = FIELDS(
        {"offset", .number = id.log_offset}, {"group", .text = options->group}, {"delayLevel", .number = delay_level},
        {"originMsgId", .text = delivery->id}, {"originTopic", .text = consumer->subscriptions[0].watch.topic},
        {options->max_retries == GROUPS_OWN_LIMIT ? NULL : "maxReconsumeTimes", .number = options->max_retries});
    struct question question = {CODE_CONSUMER_SEND_MSG_BACK, .fields = fields};
    return ask_shard(&consumer->engine, delivery->shard_name, question, NULL, err) ||
           error_wrap(err, "cannot hand the message %s back", printable(slice_of(delivery->id)).text);
}

bool ramjet_consumer_at_end(struct ramjet_consumer *consumer) {
    mutex_lock(&consumer->engine.lock);
    bool at_end = consumer_is_at_end(consumer);
    mutex_unlock(&consumer->engine.lock);
    return at_end;
}

bool ramjet_consumer_commit(struct ramjet_consumer *consumer, struct ramjet_error *err) {
    struct engine *engine = &consumer->engine;
    uint64_t deadline_ms = clock_steady_ms() + engine->options.timeout_ms;
    mutex_lock(&engine->lock);
    error_format(&consumer->commit_failure, RAMJET_TIMEOUT, "a broker did not answer the commit");
    consumer->wants_commit = true;
    engine_wake(engine);
    while (consumer->wants_commit && engine_wait(engine, deadline_ms)) {
    }
    bool ok = !consumer->wants_commit;
    if (!ok)
        *err = consumer->commit_failure;
    consumer->wants_commit = false;
    mutex_unlock(&engine->lock);
    return ok || error_wrap(err, "the group '%s' may get finished messages again", engine->options.group);
}
