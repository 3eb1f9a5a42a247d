/* Gives the space of deleted CommitLog files back a little at a time. For the loop that owns the store.
 *
 * Where the file system discards freed blocks, every flush on the disk waits meanwhile, for a time that grows with how
 * many are freed at once. */
#pragma once

#include "storage/commitlog.h"

struct reclaim {
    struct job job;
    const char *dir;
    struct deleted_file *queued, *taken; /* The job has the latter while it runs. */
    uint64_t owed_bytes, step_bytes, log_end;
    size_t room_wanted;
    bool is_running;
};

/* Takes over the last hold on the mapping of a file that was unlinked. */
void reclaim_add(struct reclaim *reclaim, struct mapping *mapping);
/* Call this a few times a second. It frees more than the log has grown by, and all if the disk is short of space. */
void reclaim_tick(struct reclaim *reclaim, const struct commitlog *log, struct worker *worker);
/* For these two the worker must have stopped. The second frees, on this thread, the rest that nobody holds. */
void reclaim_hold_files(const struct reclaim *reclaim, struct held_mappings *held);
void reclaim_fini(struct reclaim *reclaim);
