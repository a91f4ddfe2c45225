#include "authority.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sodium.h>
#include <unistd.h>

#include "base/file.h"

#define AUTHORITY_NAME "ca.key"

enum { DAY_S = 86400, AUTHORITY_DAYS = 30 * 365 };

struct subject {
    const char *name;
    const char *role; /* NULL for the CA */
    const char *usage;
    uint64_t lifetime_s;
};

static bool set_serial(X509 *certificate)
{
    uint8_t serial[GRID_SERIAL_SIZE];
    randombytes_buf(serial, sizeof serial);
    serial[0] = (serial[0] & 0x3f) | 0x40; /* positive, and never shorter for a leading zero */
    return ASN1_STRING_set(X509_get_serialNumber(certificate), serial, sizeof serial);
}

static bool add_name(X509 *certificate, int field, const char *text)
{
    return X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), field, MBSTRING_UTF8,
                                      (const uint8_t *)text, -1, -1, 0);
}

static bool add_extension(X509 *certificate, int kind, const char *value)
{
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, NULL, kind, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

static bool describe(X509 *certificate, const struct subject *subject)
{
    /* It starts a day early, for a machine whose clock is behind. */
    if (!X509_set_version(certificate, X509_VERSION_3) || !set_serial(certificate) ||
        !X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_S) ||
        !X509_gmtime_adj(X509_getm_notAfter(certificate), (long)subject->lifetime_s) ||
        !add_name(certificate, NID_commonName, subject->name))
        return false;
    if (!subject->role)
        return add_extension(certificate, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
               add_extension(certificate, NID_key_usage, "critical,keyCertSign");
    return add_name(certificate, NID_organizationalUnitName, subject->role) &&
           add_extension(certificate, NID_basic_constraints, "critical,CA:FALSE") &&
           add_extension(certificate, NID_key_usage, "critical,digitalSignature") &&
           add_extension(certificate, NID_ext_key_usage, subject->usage);
}

/* Makes made->key and made->certificate. With no `issuer_key`, it signs itself. */
static enum grid_status certify(const struct subject *subject, EVP_PKEY *issuer_key,
                                struct grid_credential *made)
{
    made->key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    made->certificate = X509_new();
    if (!made->key || !made->certificate || !describe(made->certificate, subject) ||
        !X509_set_pubkey(made->certificate, made->key) ||
        !X509_set_issuer_name(
            made->certificate,
            X509_get_subject_name(issuer_key ? made->authority : made->certificate)) ||
        !X509_sign(made->certificate, issuer_key ? issuer_key : made->key, NULL))
        return grid_fail_openssl(GRID_ERR_SYSTEM, "cannot make a certificate");
    return GRID_OK;
}

enum grid_status cli_authority_make(void)
{
    struct grid_path path;
    GRID_TRY(grid_path_in_home(&path, AUTHORITY_NAME));
    if (access(path.text, F_OK) == 0)
        return GRID_OK;

    char name[40];
    snprintf(name, sizeof name, "grid cluster %08x%08x", randombytes_random(),
             randombytes_random());
    struct grid_credential made = {0};
    struct grid_buffer text = {0};
    enum grid_status status =
        certify(&(struct subject){.name = name, .lifetime_s = (uint64_t)AUTHORITY_DAYS * DAY_S},
                NULL, &made);
    if (status == GRID_OK)
        status = grid_pem_write(&text, made.certificate, made.key);
    if (status == GRID_OK)
        status = grid_file_save(path.text, grid_buffer_bytes(&text), 0600, GRID_SAVE_NEW);
    grid_buffer_wipe(&text);
    grid_credential_fini(&made);
    return status;
}

static enum grid_status load(X509 **certificate, EVP_PKEY **key)
{
    struct grid_path path;
    GRID_TRY(grid_path_in_home(&path, AUTHORITY_NAME));
    FILE *file = fopen(path.text, "re");
    if (!file)
        return grid_fail_errno("credentials are issued where the CA's key is, and it is not at %s",
                               path.text);
    *certificate = PEM_read_X509(file, NULL, NULL, NULL);
    *key = PEM_read_PrivateKey(file, NULL, NULL, NULL);
    fclose(file);
    if (!*certificate || !*key)
        return grid_within(grid_fail_openssl(GRID_ERR_DAMAGED, "the CA is damaged"), "%s",
                           path.text);
    return GRID_OK;
}

enum grid_status cli_authority_issue(const char *name, enum grid_role role, uint64_t lifetime_s,
                                     struct grid_credential *credential)
{
    const struct subject subject = {
        .name = name,
        .role = grid_role_name(role),
        .usage = grid_role_may(role, GRID_RIGHT_SERVE) ? "clientAuth,serverAuth" : "clientAuth",
        .lifetime_s = GRID_MIN(lifetime_s, (uint64_t)AUTHORITY_DAYS * DAY_S)};
    EVP_PKEY *key = NULL;
    enum grid_status status = load(&credential->authority, &key);
    if (status == GRID_OK)
        status = certify(&subject, key, credential);
    if (status == GRID_OK)
        status = grid_identity_read(credential->certificate, &credential->identity);
    EVP_PKEY_free(key);
    return status;
}
