/* RocketMQ's access-key signatures: the HMAC-SHA1, in base64, of a request's field values in the order of their names,
 * and then of its body. A signer is for one thread at a time. */
#pragma once

#include "proto/remoting_writer.h"

#define FIELD_ACCESS_KEY "AccessKey"
#define FIELD_SIGNATURE "Signature"

/* Keeps OpenSSL's state from one request to the next. All zeros is a new one. */
struct signer {
    struct evp_mac_ctx_st *mac;
    struct buffer secret; /* The one that `mac` has. */
    struct buffer decoded;
};

void signer_fini(struct signer *signer);
/* Adds the last fields of a request that will have this body. */
void signer_sign_request(struct signer *signer, struct remoting_writer *writer, const char *user, const char *secret,
                         struct slice body);
/* Whether the request is signed with that secret. It takes as long wherever a wrong signature differs. */
bool signer_verifies(struct signer *signer, const struct remoting_command *request, const char *secret);
