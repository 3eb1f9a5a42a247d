#include "node/broker/departures.h"

#include <inttypes.h>
#include <utlist.h>

#include "common/log.h"

struct departure {
    struct job job; /* Its task also carries it between the loops. */
    struct broker *broker;
    uint32_t id;
    struct shard *shard;
    struct held_mappings segments;
    struct departure *next;
};

static struct departure *departure_of(struct task *task) { return CONTAINER_OF(task, struct departure, job.done); }

static void post(struct departure *departure, struct hub *hub, void (*run)(struct task *)) {
    departure->job.done.run = run;
    mailbox_post(&hub->mailbox, &departure->job.done);
}

static struct departure *departure_new(struct broker *broker, uint32_t id) {
    struct ramjet_error err;
    if (!broker->deleter.started && !worker_start(&broker->deleter, "delete", &broker->context.control->mailbox, &err))
        log_fatal("%s", err.message);
    struct departure *departure = must_calloc(1, sizeof *departure);
    *departure = (struct departure){.broker = broker, .id = id, .shard = broker->shards[id]};
    broker->departures++;
    return departure;
}

static void finish(struct task *task) {
    struct departure *departure = departure_of(task);
    struct broker *broker = departure->broker;
    struct remains *remains = &broker->remains[departure->id];
    remains->kind = remains->kind == REMAINS_CLOSING ? REMAINS_CLOSED : REMAINS_NONE;
    broker->departures--;
    broker_place_replica(broker, departure->id);
    free(departure->segments.items);
    free(departure);
}

static void unmap_segments(struct job *job) {
    const struct departure *departure = CONTAINER_OF(job, struct departure, job);
    for (size_t i = 0; i < departure->segments.count; i++)
        mapping_release(departure->segments.items[i]);
}

static void on_back(struct task *task) {
    struct departure *departure = departure_of(task);
    struct broker *broker = departure->broker;
    loop_of(departure->shard)->replica_count--;
    if (departure->shard->store)
        broker->remains[departure->id].promised = shard_read_status(departure->shard).report.epoch;
    shard_free(departure->shard);
    worker_submit(&broker->deleter, &departure->job, unmap_segments, finish);
}

/* On the shard loop. A segment that something here still holds cannot go to another thread. */
static void on_store_freed(struct task *task) {
    struct departure *departure = departure_of(task);
    size_t count = departure->segments.count;
    departure->segments.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (departure->segments.items[i]->pin.holders == 1)
            departure->segments.items[departure->segments.count++] = departure->segments.items[i];
        else
            mapping_release(departure->segments.items[i]);
    }
    post(departure, departure->broker->context.control, on_back);
}

void departures_end_turn(struct shard_loop *loop) {
    for (struct departure *departure = loop->departures, *next; departure; departure = next) {
        next = departure->next;
        if (departure->shard->phase != SHARD_CLOSED)
            continue;
        LL_DELETE(loop->departures, departure);
        LL_DELETE(loop->shards, departure->shard);
        /* Unmapping a large log here would hold up this loop's other shards for long enough to cost them their leads.
         */
        if (departure->shard->store)
            departure->segments = store_hold_files(departure->shard->store);
        post(departure, &loop->hub,
             on_store_freed); /* Behind its workers' last tasks, and the one that frees its store. */
    }
}

static void on_told(struct task *task) {
    struct departure *departure = departure_of(task);
    LL_APPEND(loop_of(departure->shard)->departures, departure);
    shard_stop(departure->shard);
}

void departure_begin(struct broker *broker, uint32_t shard) {
    struct departure *departure = departure_new(broker, shard);
    broker->shards[shard] = NULL;
    broker->remains[shard].kind = REMAINS_CLOSING;
    post(departure, departure->shard->hub, on_told);
}

static struct path replica_path(const struct broker *broker, uint32_t shard, const char *suffix) {
    return path_of("%s/shard-%" PRIu32 "%s", broker->context.config->data_dir, shard, suffix);
}

/* It is renamed first, so that a crash leaves no half of a replica under its name. */
static void delete_files(struct job *job) {
    const struct departure *departure = CONTAINER_OF(job, struct departure, job);
    struct path dir = replica_path(departure->broker, departure->id, ""),
                trash = replica_path(departure->broker, departure->id, ".deleted");
    struct ramjet_error err;
    if (path_remove(trash.text, &err) && (!path_exists(dir.text) || path_rename_durably(dir.text, trash.text, &err)) &&
        path_remove(trash.text, &err))
        log_info("shard-%" PRIu32 ": deleted this node's replica, which has moved away", departure->id);
    else
        log_error("shard-%" PRIu32 ": its replica has moved away, but %s", departure->id, err.message);
}

void departure_delete(struct broker *broker, uint32_t shard) {
    struct departure *departure = departure_new(broker, shard);
    broker->remains[shard].kind = REMAINS_DELETING;
    worker_submit(&broker->deleter, &departure->job, delete_files, finish);
}

void departures_find_remains(struct broker *broker) {
    for (uint32_t id = 0; id < broker->shard_count; id++) {
        if (path_exists(replica_path(broker, id, "").text) || path_exists(replica_path(broker, id, ".deleted").text))
            broker->remains[id].kind = REMAINS_CLOSED;
    }
}
