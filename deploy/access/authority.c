#include "authority.h"

#include <arpa/inet.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"

enum { DAY_S = 86400, LIFETIME_MAX_S = 30 * 365 * DAY_S };

struct subject {
    const char *name;
    int detail_field; /* the role of a principal, or the generation of a CA */
    const char *detail;
    const char *constraints, *usage, *purposes, *hosts; /* the last two are optional */
    uint64_t lifetime_s;
    const uint8_t *serial; /* NULL for a new one */
};

static bool set_serial(X509 *certificate, const uint8_t *given)
{
    uint8_t serial[GRID_SERIAL_SIZE];
    randombytes_buf(serial, sizeof serial);
    serial[0] = (serial[0] & 0x3f) | 0x40; /* positive, and never shorter for a leading zero */
    return ASN1_STRING_set(X509_get_serialNumber(certificate), given ? given : serial,
                           sizeof serial);
}

static bool add_name(X509 *certificate, int field, const char *text)
{
    return X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), field, MBSTRING_UTF8,
                                      (const uint8_t *)text, -1, -1, 0);
}

static bool add_extension(X509 *certificate, int kind, const char *value)
{
    X509_EXTENSION *extension = value ? X509V3_EXT_conf_nid(NULL, NULL, kind, value) : NULL;
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added || !value;
}

/* It starts a day early, for a machine whose clock is behind. */
static bool describe(X509 *certificate, const struct subject *subject)
{
    return X509_set_version(certificate, X509_VERSION_3) &&
           set_serial(certificate, subject->serial) &&
           X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_S) &&
           X509_gmtime_adj(X509_getm_notAfter(certificate),
                           (long)GRID_MIN(subject->lifetime_s, LIFETIME_MAX_S)) &&
           add_name(certificate, NID_commonName, subject->name) &&
           add_name(certificate, subject->detail_field, subject->detail) &&
           add_extension(certificate, NID_basic_constraints, subject->constraints) &&
           add_extension(certificate, NID_key_usage, subject->usage) &&
           add_extension(certificate, NID_ext_key_usage, subject->purposes) &&
           add_extension(certificate, NID_subject_alt_name, subject->hosts);
}

/* With no `issuer`, it signs itself. */
static enum grid_status certify(const struct subject *subject, EVP_PKEY *key,
                                const struct grid_credential *issuer, X509 **made)
{
    X509 *certificate = *made = X509_new();
    if (!key || !certificate || !describe(certificate, subject) ||
        !X509_set_pubkey(certificate, key) ||
        !X509_set_issuer_name(certificate,
                              X509_get_subject_name(issuer ? issuer->authority : certificate)) ||
        !X509_sign(certificate, issuer ? issuer->key : key, NULL))
        return grid_fail_openssl(GRID_ERR_SYSTEM, "cannot make a certificate");
    return GRID_OK;
}

static EVP_PKEY *make_key(void)
{
    return EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
}

/* A link stays one. */
static enum grid_status save_secret(const char *path, const struct grid_buffer *text,
                                    enum grid_save how)
{
    struct grid_path real;
    return grid_file_save(realpath(path, real.text) ? real.text : path, grid_buffer_bytes(text),
                          0600, how);
}

enum grid_status cli_credential_save(const struct grid_credential *credential, const char *path)
{
    GRID_CLEANUP(grid_buffer_wipe) struct grid_buffer text = {0};
    GRID_TRY(grid_credential_write(credential, &text));
    return save_secret(path, &text, GRID_SAVE_REPLACE);
}

static enum grid_status save(const char *path, const struct grid_credential *authority,
                             enum grid_save how)
{
    GRID_CLEANUP(grid_buffer_wipe) struct grid_buffer text = {0};
    GRID_TRY(grid_pem_write(&text, authority->authority, authority->key));
    GRID_TRY(grid_pem_write_bridge(&text, authority));
    return save_secret(path, &text, how);
}

enum grid_status cli_authority_load(const char *path, struct grid_credential *authority)
{
    BIO *file = BIO_new_file(path, "re");
    if (!file)
        return grid_fail_errno("credentials are issued where the CA's key is, and it is not at %s",
                               path);
    authority->authority = PEM_read_bio_X509(file, NULL, NULL, NULL);
    authority->key = PEM_read_bio_PrivateKey(file, NULL, NULL, NULL);
    grid_pem_read_bridge(file, authority);
    BIO_free(file);
    return authority->authority && authority->key
               ? GRID_OK
               : grid_fail(GRID_ERR_DAMAGED, "%s: the CA is damaged", path);
}

/* `old` is NULL for a cluster's first. The name is the cluster's, and so passes to the next. */
static enum grid_status create_authority(const char *path, const struct grid_credential *old)
{
    char name[GRID_PRINCIPAL_NAME_MAX + 1], generation[24] = "1";
    snprintf(name, sizeof name, "grid cluster %08x%08x", randombytes_random(),
             randombytes_random());
    if (old) {
        X509_NAME *old_name = X509_get_subject_name(old->authority);
        X509_NAME_get_text_by_NID(old_name, NID_commonName, name, sizeof name);
        snprintf(generation, sizeof generation, "%llu",
                 (unsigned long long)grid_authority_generation(old_name) + 1);
    }
    struct subject subject = {name,
                              NID_serialNumber,
                              generation,
                              "critical,CA:TRUE,pathlen:1",
                              "critical,keyCertSign",
                              .lifetime_s = LIFETIME_MAX_S};
    GRID_CLEANUP(grid_credential_fini) struct grid_credential made = {.key = make_key()};
    GRID_TRY(certify(&subject, made.key, NULL, &made.authority));
    if (!old)
        return save(path, &made, GRID_SAVE_NEW);
    made.former = X509_dup(old->authority);
    GRID_TRY(certify(&subject, made.key, old, &made.bridge));
    return save(path, &made, GRID_SAVE_REPLACE);
}

enum grid_status cli_authority_make(const char *path)
{
    return access(path, F_OK) == 0 ? GRID_OK : create_authority(path, NULL);
}

enum grid_status cli_authority_replace(const char *path)
{
    GRID_CLEANUP(grid_credential_fini) struct grid_credential old = {0};
    GRID_TRY(cli_authority_load(path, &old));
    if (old.bridge)
        return grid_fail(GRID_ERR_CONFLICT,
                         "the CA is being replaced already: end that with grid access retire-ca");
    return create_authority(path, &old);
}

enum grid_status cli_authority_retire(const char *path)
{
    GRID_CLEANUP(grid_credential_fini) struct grid_credential both = {0};
    GRID_TRY(cli_authority_load(path, &both));
    if (!both.bridge)
        return grid_fail(GRID_ERR_CONFLICT,
                         "there is no former CA: grid access replace-ca comes first");
    struct grid_credential alone = {.authority = both.authority, .key = both.key};
    return save(path, &alone, GRID_SAVE_REPLACE);
}

/* The credential starts as the CA, and leaves with a key of its own. */
static enum grid_status issue(struct subject subject, struct grid_credential *credential)
{
    EVP_PKEY *key = make_key();
    subject.constraints = "critical,CA:FALSE";
    subject.usage = "critical,digitalSignature";
    enum grid_status status = certify(&subject, key, credential, &credential->certificate);
    EVP_PKEY_free(credential->key);
    credential->key = key;
    return status;
}

static enum grid_status issue_to(const char *name, enum grid_role role, uint64_t lifetime_s,
                                 const uint8_t *serial, struct grid_credential *credential)
{
    GRID_TRY(issue((struct subject){name, NID_organizationalUnitName, grid_role_name(role),
                                    .purposes = grid_role_may(role, GRID_RIGHT_SERVE)
                                                    ? "clientAuth,serverAuth"
                                                    : "clientAuth",
                                    .lifetime_s = lifetime_s, .serial = serial},
                   credential));
    return grid_identity_read(credential->certificate, &credential->identity);
}

enum grid_status cli_authority_issue(const char *path, const char *name, enum grid_role role,
                                     uint64_t lifetime_s, struct grid_credential *credential)
{
    GRID_TRY(cli_authority_load(path, credential));
    return issue_to(name, role, lifetime_s, NULL, credential);
}

enum grid_status cli_authority_renew(const char *path, uint64_t lifetime_s,
                                     struct grid_credential *credential)
{
    GRID_CLEANUP(grid_credential_fini) struct grid_credential old = *credential;
    int days = 0, seconds = 0;
    *credential = (struct grid_credential){0};
    GRID_TRY(cli_authority_load(path, credential));
    if (X509_cmp(old.authority, credential->authority) != 0 &&
        !(credential->former && X509_cmp(old.authority, credential->former) == 0))
        return grid_fail(
            GRID_ERR_DENIED,
            "it is from another cluster or a retired CA, not the one at %s: issue a new one", path);
    ASN1_TIME_diff(&days, &seconds, X509_get0_notBefore(old.certificate),
                   X509_get0_notAfter(old.certificate));
    memcpy(credential->addresses, old.addresses, sizeof old.addresses);
    credential->address_count = old.address_count;
    return issue_to(old.identity.name, old.identity.role,
                    lifetime_s ? lifetime_s : (uint64_t)(days - 1) * DAY_S + (uint64_t)seconds,
                    old.identity.serial, credential);
}

/* etcd checks the address that a peer's connection comes from, which on one machine is 127.0.0.1.
 */
enum grid_status cli_authority_certify_host(const char *path, const char *host,
                                            struct grid_buffer pems[3])
{
    GRID_CLEANUP(grid_credential_fini) struct grid_credential made = {0};
    struct in6_addr number;
    char hosts[300];
    bool is_number = inet_pton(AF_INET, host, &number) || inet_pton(AF_INET6, host, &number);
    snprintf(hosts, sizeof hosts, "IP:127.0.0.1,%s:%s", is_number ? "IP" : "DNS", host);
    GRID_TRY(cli_authority_load(path, &made));
    GRID_TRY(issue((struct subject){"etcd", NID_organizationalUnitName, "etcd",
                                    .purposes = "clientAuth,serverAuth", .hosts = hosts,
                                    .lifetime_s = LIFETIME_MAX_S},
                   &made));
    GRID_TRY(grid_pem_write(&pems[0], made.authority, NULL));
    GRID_TRY(grid_pem_write(&pems[1], made.certificate, NULL));
    return grid_pem_write(&pems[2], NULL, made.key);
}
