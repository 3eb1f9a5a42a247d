#include "client/lib/admin/backup_writer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/memory.h"
#include "proto/sealed.h"

/* The catalog has users' secrets, so all is for the owner alone. */
enum {
    DIRECTORY_MODE = 0700,
    FILE_MODE = 0600
};

static char *path_in(struct backup_writer *writer, const char *name) {
    return arena_adopt(&writer->arena, must_printf("%s/%s", writer->dir, name));
}

static char *shard_path(struct backup_writer *writer, size_t shard, const char *rest) {
    return arena_adopt(&writer->arena, must_printf("%s/shard-%zu%s", writer->dir, shard, rest));
}

static char *file_path(struct backup_writer *writer, size_t shard, size_t index) {
    uint64_t offset = writer->manifest.logs[shard]->start + index * writer->segment_bytes;
    return arena_adopt(&writer->arena, must_printf("%s/shard-%zu/commitlog/%020" PRIu64, writer->dir, shard, offset));
}

static bool make_directory(const char *path, struct ramjet_error *err) {
    if (mkdir(path, DIRECTORY_MODE) == 0)
        return true;
    /* Not made here, since it may be a volume that is not mounted. */
    return errno == ENOENT
               ? error_set(err, RAMJET_NOT_FOUND, "cannot make %s: its parent directory does not exist", path)
               : error_errno(err, "cannot make the directory %s", path);
}

static bool flush_and_close(int fd, const char *path, struct ramjet_error *err) {
    bool flushed = fsync(fd) == 0 || error_errno(err, "cannot flush %s", path);
    return (close(fd) == 0 || !flushed || error_errno(err, "cannot close %s", path)) && flushed;
}

static bool flush_directory(const char *path, struct ramjet_error *err) {
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 ? flush_and_close(fd, path, err) : error_errno(err, "cannot open %s", path);
}

static bool create_file(struct backup_writer *writer, const char *path, struct ramjet_error *err) {
    writer->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
    return writer->fd >= 0 || error_errno(err, "cannot create %s", path);
}

static bool write_all(const struct backup_writer *writer, struct slice bytes, struct ramjet_error *err) {
    while (bytes.size) {
        ssize_t written = write(writer->fd, bytes.data, bytes.size);
        if (written < 0 && errno != EINTR)
            return error_errno(err, "cannot write to %s", writer->dir);
        bytes = slice_from(bytes, (size_t)MAX(written, 0));
    }
    return true;
}

static bool end_file(struct backup_writer *writer, struct ramjet_error *err) {
    int fd = writer->fd;
    writer->fd = -1;
    return fd < 0 || flush_and_close(fd, writer->dir, err);
}

static int is_content(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
           strcmp(entry->d_name, "lost+found") != 0;
}

bool backup_writer_open(struct backup_writer *writer, const char *dir, struct ramjet_error *err) {
    *writer = (struct backup_writer){.dir = dir, .manifest = RJ__BACKUP__INIT, .fd = -1};
    struct dirent **entries;
    int count = scandir(dir, &entries, is_content, NULL);
    if (count < 0)
        return errno == ENOENT ? (writer->made_dir = make_directory(dir, err)) : error_errno(err, "cannot use %s", dir);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return count == 0 || error_set(err, RAMJET_EXISTS, "%s is not empty; give each backup a new directory", dir);
}

static bool delete_files(struct backup_writer *writer, size_t shard, struct ramjet_error *err) {
    if (!end_file(writer, err))
        return false;
    for (Rj__BackupLog *log = writer->manifest.logs[shard]; log->n_files; log->n_files--) {
        const char *path = file_path(writer, shard, log->n_files - 1);
        if (unlink(path) != 0)
            return error_errno(err, "cannot delete %s", path);
    }
    return true;
}

/* Whatever cannot be deleted is harmless: with no manifest, it is no backup. */
static void delete_all(struct backup_writer *writer) {
    struct ramjet_error ignored;
    (void)end_file(writer, &ignored);
    if (writer->manifest.n_logs) {
        (void)unlink(path_in(writer, "manifest.tmp"));
        (void)unlink(path_in(writer, "manifest"));
    }
    for (size_t shard = 0; shard < writer->manifest.n_logs; shard++) {
        (void)delete_files(writer, shard, &ignored);
        (void)rmdir(shard_path(writer, shard, "/commitlog"));
        (void)rmdir(shard_path(writer, shard, ""));
    }
    if (writer->made_dir)
        (void)rmdir(writer->dir);
}

void backup_writer_close(struct backup_writer *writer, bool keep) {
    if (!keep)
        delete_all(writer);
    for (size_t shard = 0; shard < writer->manifest.n_logs; shard++)
        free(writer->manifest.logs[shard]->files);
    free(writer->manifest.logs);
    arena_fini(&writer->arena);
}

bool backup_writer_add_log(struct backup_writer *writer, struct ramjet_error *err) {
    Rj__Backup *manifest = &writer->manifest;
    size_t shard = manifest->n_logs;
    /* Of two backups into one directory, only one gets past this. */
    if (!end_file(writer, err) || !make_directory(shard_path(writer, shard, ""), err))
        return false;
    manifest->logs = must_realloc(manifest->logs, ++manifest->n_logs, sizeof *manifest->logs);
    manifest->logs[shard] = arena_message(&writer->arena, &rj__backup_log__descriptor);
    return make_directory(shard_path(writer, shard, "/commitlog"), err);
}

bool backup_writer_restart_log(struct backup_writer *writer, uint64_t start, struct ramjet_error *err) {
    if (!delete_files(writer, writer->manifest.n_logs - 1, err))
        return false;
    backup_writer_log(writer)->start = backup_writer_log(writer)->end = start;
    return true;
}

bool backup_writer_append(struct backup_writer *writer, struct slice records, uint64_t end, struct ramjet_error *err) {
    Rj__BackupLog *log = backup_writer_log(writer);
    if (log->end % writer->segment_bytes == 0) {
        if (!end_file(writer, err) ||
            !create_file(writer, file_path(writer, writer->manifest.n_logs - 1, log->n_files), err))
            return false;
        log->files = must_realloc(log->files, log->n_files + 1, sizeof *log->files);
        log->files[log->n_files++] = arena_message(&writer->arena, &rj__backup_file__descriptor);
    }
    Rj__BackupFile *file = log->files[log->n_files - 1];
    file->size += records.size;
    file->checksum = libdeflate_crc32(file->checksum, records.data, records.size);
    log->end = end;
    return write_all(writer, records, err);
}

bool backup_writer_finish(struct backup_writer *writer, struct ramjet_error *err) {
    bool durable = end_file(writer, err);
    for (size_t shard = 0; durable && shard < writer->manifest.n_logs; shard++)
        durable = flush_directory(shard_path(writer, shard, "/commitlog"), err) &&
                  flush_directory(shard_path(writer, shard, ""), err);
    const char *temporary = path_in(writer, "manifest.tmp"), *path = path_in(writer, "manifest");
    struct buffer sealed = {0};
    state_seal(&sealed, &writer->manifest.base);
    durable = durable && create_file(writer, temporary, err) && write_all(writer, buffer_slice(&sealed), err) &&
              end_file(writer, err) &&
              (rename(temporary, path) == 0 || error_errno(err, "cannot rename %s", temporary)) &&
              flush_directory(writer->dir, err) && (!writer->made_dir || flush_directory(path_in(writer, ".."), err));
    buffer_fini(&sealed);
    return durable;
}
