#include "node/access/access.h"

#include <netinet/in.h>

#include "common/log.h"
#include "common/secret.h"

bool access_set_up(struct config *config, struct ramjet_error *err) {
    if (!secret_read(config->admin_secret_file, "RAMJET_ADMIN_SECRET", &config->admin_secret, err) ||
        (access_is_checked(config) && !user_secret_check(config->admin_secret.text, err)))
        return error_wrap(err, *config->admin_secret_file ? "admin_secret_file" : "the admin's secret");
    return config_is_on_loopback(config) || access_is_checked(config) || config->allow_anonymous ||
           error_set(err, RAMJET_INVALID,
                     "listen: anyone who reaches %s could read, write and delete everything; set admin_secret_file to "
                     "turn authentication on (make one with: openssl rand -hex 32), or else allow_anonymous = true",
                     config->listen);
}

void access_log_mode(const struct config *config) {
    if (config->admin_secret.is_exposed)
        log_warn("every user of this machine can read %s; run chmod o-r on it", config->admin_secret_file);
    if (access_is_enforced(config))
        log_info("authentication is on");
    else if (access_is_checked(config) || !config_is_on_loopback(config))
        log_warn("allow_anonymous is set: clients without credentials have every right");
}

static const Rj__UserRecord *find_user(const struct catalog *catalog, struct slice name) {
    if (slice_is(name, USER_ADMIN))
        return &user_admin;
    return catalog ? user_table_find(catalog->users, name) : NULL;
}

/* A stranger's is checked against the admin's, so that the time taken does not tell which users exist. */
static const char *secret_of(const struct config *config, const Rj__UserRecord *user) {
    return user && user != &user_admin ? user->secret : config->admin_secret.text;
}

static const Rj__UserRecord *authenticate(struct gate *gate, const struct config *config, const struct catalog *catalog,
                                          const struct remoting_command *command, struct ramjet_error *err) {
    struct slice name = remoting_field(command, FIELD_ACCESS_KEY);
    if (name.size == 0 && config->allow_anonymous) /* The C++ client sends an empty one. */
        return &user_anonymous;
    const Rj__UserRecord *user = find_user(catalog, name);
    if (name.size == 0)
        error_format(err, RAMJET_FORBIDDEN,
                     "this cluster needs credentials: give the client an access key and its secret, or ramjet its "
                     "--user and --secret-file");
    else if (!user && !catalog)
        error_format(err, RAMJET_UNAVAILABLE,
                     "%s does not know the users until it has heard from a controller; a majority of the nodes must "
                     "be running",
                     config->name);
    else if (signer_verifies(&gate->signer, command, secret_of(config, user)) && user)
        return user;
    else
        error_format(err, RAMJET_FORBIDDEN,
                     "the credentials are wrong: there is no such user, or it has another secret");
    return NULL;
}

/* An access key that is no user's is left out: it may be a secret, typed in the wrong place. */
static void log_refusal(const struct catalog *catalog, const struct origin *origin,
                        const struct remoting_command *command, const struct ramjet_error *err) {
    const Rj__UserRecord *named = find_user(catalog, remoting_field(command, FIELD_ACCESS_KEY));
    log_warn("refused request %d from %s%s%s: %s", command->code, endpoint_text(origin->born_host).text,
             named ? " as " : "", named ? named->name : "", err->message);
}

const Rj__UserRecord *gate_admit(struct gate *gate, const struct config *config, const struct catalog *catalog,
                                 const struct origin *origin, const struct remoting_command *command, need_fn *need,
                                 struct ramjet_error *err) {
    if (!access_is_checked(config) || need == need_nothing)
        return &user_anonymous;
    const Rj__UserRecord *user = authenticate(gate, config, catalog, command, err);
    if (user == &user_anonymous && !origin->client->was_anonymous) {
        origin->client->was_anonymous = true;
        log_warn("served %s without credentials; it will be refused once allow_anonymous is off",
                 endpoint_text(origin->born_host).text);
    }
    if (user && (user == &user_anonymous || need(&(struct claim){user, command, config}, err)))
        return user;
    if (err->code == RAMJET_FORBIDDEN)
        log_refusal(catalog, origin, command, err);
    return NULL;
}

void gate_end_request(struct gate *gate, const struct config *config, const Rj__UserRecord *user,
                      struct remoting_writer *writer) {
    if (user != &user_anonymous)
        signer_sign_request(&gate->signer, writer, user->name, secret_of(config, user), (struct slice){0});
    remoting_end(writer, 0);
}

void gate_fini(struct gate *gate) { signer_fini(&gate->signer); }

enum password_verdict access_check_password(const struct config *config, const struct catalog *catalog,
                                            const char *name, const char *secret) {
    if (!access_is_enforced(config))
        return PASSWORD_ALLOWED;
    if (!name || !secret)
        return PASSWORD_UNKNOWN;
    const Rj__UserRecord *user = find_user(catalog, slice_of(name));
    if (!user && !catalog)
        return PASSWORD_TOO_EARLY;
    if (!secret_equal(slice_of(secret), slice_of(secret_of(config, user))) || !user)
        return PASSWORD_UNKNOWN;
    return user_may(user, DEED_MONITOR, slice_of("")) ? PASSWORD_ALLOWED : PASSWORD_FORBIDDEN;
}
