#include "common/secret.h"

#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static bool take(struct slice text, const char *source, struct secret *secret, struct ramjet_error *err) {
    if (text.size > SECRET_MAX_BYTES)
        return error_set(err, RAMJET_INVALID, "%s has over %d bytes, which is too long for a secret", source,
                         SECRET_MAX_BYTES);
    if (slice_is_utf16(text))
        return error_set(err, RAMJET_INVALID, "%s is in UTF-16; save it as UTF-8", source);
    if (memchr(text.data, '\0', text.size))
        return error_set(err, RAMJET_INVALID, "%s is not text; make a secret with: openssl rand -hex 32", source);
    if (slice_starts_with(text, UTF8_MARK))
        text = slice_from(text, strlen(UTF8_MARK));
    text = slice_trim(text);
    if (text.size == 0)
        return error_set(
            err, RAMJET_INVALID,
            "%s is empty; make a node's secret with `openssl rand -hex 32`, and a user's with `ramjet user rotate`",
            source);
    secret->size = text.size;
    return slice_copy(text, secret->text, sizeof secret->text);
}

static bool read_file(const char *path, struct secret *secret, struct ramjet_error *err) {
    FILE *file = fopen(path, "re");
    if (!file)
        return error_errno(err, "cannot open %s", path);
    char bytes[SECRET_MAX_BYTES + 1];
    struct stat status;
    /* Unbuffered, so that no copy stays in freed memory. */
    bool is_open = setvbuf(file, NULL, _IONBF, 0) == 0 && fstat(fileno(file), &status) == 0;
    size_t size = is_open ? fread(bytes, 1, sizeof bytes, file) : 0;
    bool taken = is_open && !ferror(file) ? take((struct slice){bytes, size}, path, secret, err)
                                          : error_errno(err, "cannot read %s", path);
    secret->is_exposed = is_open && status.st_mode & S_IROTH;
    explicit_bzero(bytes, sizeof bytes);
    fclose(file);
    return taken;
}

bool secret_read(const char *path, const char *variable, struct secret *secret, struct ramjet_error *err) {
    secret_wipe(secret);
    if (path && *path)
        return read_file(path, secret, err);
    const char *value = variable ? getenv(variable) : NULL;
    return !value || !*value || take(slice_of(value), variable, secret, err);
}

void secret_wipe(struct secret *secret) { explicit_bzero(secret, sizeof *secret); }

bool secret_equal(struct slice a, struct slice b) {
    return a.size == b.size && CRYPTO_memcmp(a.data, b.data, a.size) == 0;
}
