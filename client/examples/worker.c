/* Works through a group's backlog of large orders, and hands back those that it cannot deal with.
 * Usage: worker SERVERS TOPIC GROUP */
#include <inttypes.h>
#include <ramjet.h>
#include <stdio.h>

static bool ship(const struct ramjet_delivery *order) {
    const char *body = order->body;
    if (body[0] == '!')
        return false;
    printf("shipped %.*s after %" PRIu32 " retries\n", (int)order->body_size, body, order->retry_count);
    return fflush(stdout) == 0;
}

static bool work(struct ramjet_consumer *consumer, struct ramjet_error *err) {
    while (!ramjet_consumer_at_end(consumer)) {
        const struct ramjet_delivery *order;
        size_t count;
        if (!ramjet_consumer_receive(consumer, 1000, &order, 1, &count, err))
            return false;
        /* Where order matters, set the option `orderly`, and leave the message unfinished instead: it comes again. */
        if (count && !ship(order) && !ramjet_consumer_retry(consumer, order, RAMJET_BACK_OFF, err))
            return false;
        ramjet_consumer_finish(consumer, count);
    }
    return ramjet_consumer_commit(consumer, err);
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: %s SERVERS TOPIC GROUP\n", argv[0]);
        return 2;
    }
    struct ramjet_error err, close_err;
    struct ramjet_options *options = ramjet_options_new();
    struct ramjet_consumer *consumer = NULL;
    if (ramjet_options_set(options, "group", argv[3], &err) &&
        ramjet_options_set(options, "sql", "price >= 100.0", &err) &&
        ramjet_options_set(options, "max_retries", "3", &err))
        consumer = ramjet_consumer_open(argv[1], argv[2], options, &err);
    ramjet_options_free(options);

    bool ok = consumer && work(consumer, &err);
    ramjet_consumer_close(consumer, &close_err);
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    return ok ? 0 : 1;
}
