/* Mutual TLS 1.3 under the cluster's own CA. A peer is known by the role in its certificate, not by
 * a host name. */
#pragma once

#include "credential.h"

/* A client's context accepts only a server whose role is node or coordinator. */
enum grid_status grid_tls_client(const struct grid_credential *credential, SSL_CTX **context);
enum grid_status grid_tls_server(const struct grid_credential *credential, SSL_CTX **context);

/* Who is at the other end of a finished handshake. */
enum grid_status grid_tls_peer(const SSL *tls, struct grid_identity *identity);

/* Explains the failure of the last call on `tls`, and empties OpenSSL's error queue. */
enum grid_status grid_tls_fail(const SSL *tls);
