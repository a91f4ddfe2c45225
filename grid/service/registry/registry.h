/* The registry: which keys may sign, which builds exist and are active, who holds credentials,
 * which data sets there are, which nodes keep every blob, and who has changed what.
 *
 * Its memory changes only by replaying records. A change is first planned, which checks it and
 * yields records, and those are replayed once they are durable. So nothing is ever served that a
 * restart would forget. One change must be replayed or dropped before the next is planned. */
#pragma once

#include "audit.h"
#include "base/list.h"
#include "base/table.h"
#include "module/attached_data_sets.h"
#include "service/common/records.h"
#include "wire/credential.h"

enum { GRID_SIGNATURES_MAX = 16 };

/* A signing key. A revoked one is remembered for good. */
struct grid_signer {
    struct grid_list link;
    uint64_t record_id;
    struct grid_public_key key;
    char prefix[GRID_NAME_MAX + 1];
    uint64_t added_at;
    bool revoked;
};

/* A user or node to which a credential was issued. */
struct grid_principal {
    struct grid_list link;
    struct grid_table_entry entry; /* by serial */
    uint64_t record_id;
    struct grid_identity identity;
    bool revoked;
};

enum grid_build_flag {
    GRID_BUILD_ACTIVE = 1,
    GRID_BUILD_WITHDRAWN = 2, /* it was rolled back, so no push may activate it */
    GRID_BUILD_REMOVED = 4,   /* its file is gone, and its label stays taken */
    GRID_BUILD_CANARY = 8     /* it gets a share of the active one's work */
};

struct grid_canary_terms {
    uint64_t percent;
    uint64_t until; /* the soonest that it is promoted, in seconds since 1970 */
};

/* One version of a module. */
struct grid_build {
    struct grid_list link;         /* among its module's, highest first */
    struct grid_table_entry entry; /* by hash */
    uint64_t record_id;
    struct grid_hash hash;
    struct grid_manifest manifest;
    char architecture[16];
    uint64_t size, pushed_at;
    uint64_t flags;
    uint64_t activation; /* orders a module's builds by when they were last made active */
    struct grid_canary_terms terms;
    struct grid_signature signatures[GRID_SIGNATURES_MAX];
    size_t signature_count;
};

struct grid_module {
    struct grid_list link; /* by name */
    struct grid_table_entry entry;
    char name[GRID_NAME_MAX + 1];
    struct grid_list builds;
};

/* A data set, or a standby, whose name is its address. */
struct grid_named_entry {
    struct grid_list link;         /* by name */
    struct grid_table_entry entry; /* of a data set */
    uint64_t record_id;
    struct grid_hash hash;
    union {
        uint64_t size;  /* of a data set */
        uint64_t level; /* of a standby, less the first */
    };
    uint64_t added_at;
    char name[];
};

struct grid_registry {
    struct grid_list signers, principals, modules, data, standbys;
    struct grid_table principals_by_serial, modules_by_name, builds_by_hash, data_by_name;
    uint64_t last_serial;
    unsigned level; /* the highest that has been used */
    struct grid_audit audit;

    /* Borrowed from the node's settings. If there are any, no other key counts. */
    const struct grid_public_key *pins;
    size_t pin_count;
};

enum grid_status grid_registry_new(const struct grid_public_key *pins, size_t pin_count,
                                   struct grid_registry **registry);
void grid_registry_free(struct grid_registry *registry);
enum grid_status grid_registry_replay(struct grid_registry *registry, struct grid_record record);

/* The same for each of a list, up to the first failure. */
enum grid_status grid_registry_replay_all(struct grid_registry *registry,
                                          struct grid_bytes records);

/* Reduces the log of records that it has replayed to what another node needs to replicate it. */
enum grid_status grid_registry_compact_log(const struct grid_registry *registry,
                                           struct grid_buffer *log);

enum grid_status grid_registry_plan_level(unsigned level, struct grid_buffer *records);

/* Signers (signers.c) */

enum grid_status grid_signer_replay(struct grid_registry *registry, struct grid_record record);

/* The key, if it may sign this module now, or with NULL any at all. Else GRID_ERR_UNTRUSTED. */
enum grid_status grid_signer_check(const struct grid_registry *registry, uint64_t key_id,
                                   const char *module, const struct grid_public_key **key);

enum grid_status grid_signer_plan_add(const struct grid_registry *registry,
                                      const struct grid_public_key *key, struct grid_bytes prefix,
                                      uint64_t now, struct grid_buffer *records);
enum grid_status grid_signer_plan_revoke(const struct grid_registry *registry, uint64_t key_id,
                                         struct grid_buffer *records);

/* For a restore: records that keep revoked in `restored` what is revoked in `current`. */
void grid_signers_carry_over(const struct grid_registry *current, struct grid_registry *restored,
                             struct grid_buffer *records);

/* Principals (principals.c) */

enum grid_status grid_principal_replay(struct grid_registry *registry, struct grid_record record);

struct grid_principal *grid_principal_find(const struct grid_registry *registry,
                                           const struct grid_identity *identity);

/* Fails with GRID_ERR_DENIED if the credential is revoked or has expired. */
enum grid_status grid_principal_check(const struct grid_registry *registry,
                                      const struct grid_identity *identity, uint64_t now);

enum grid_status grid_principal_plan_add(const struct grid_registry *registry,
                                         const struct grid_identity *identity,
                                         struct grid_buffer *records);
enum grid_status grid_principal_plan_revoke(const struct grid_registry *registry,
                                            struct grid_bytes name, struct grid_buffer *records);

/* The same for credentials. Those issued since are listed too, so that they can be revoked. */
void grid_principals_carry_over(const struct grid_registry *current, struct grid_registry *restored,
                                struct grid_buffer *records);

/* Finding builds (builds.c) */

enum grid_status grid_build_replay(struct grid_registry *registry, struct grid_record record);
void grid_build_write(const struct grid_build *build, struct grid_buffer *records);

/* These three give NULL for none. The first two also find what has been removed. */
struct grid_module *grid_module_find(const struct grid_registry *registry, struct grid_bytes name);
struct grid_build *grid_build_find(const struct grid_registry *registry,
                                   const struct grid_hash *hash);
struct grid_build *grid_module_active(const struct grid_module *module);

/* NULL too unless it is trusted, and there is an active build to compare it with. */
struct grid_build *grid_module_canary(const struct grid_registry *registry,
                                      const struct grid_module *module);

bool grid_module_present(const struct grid_module *module);

/* These fail with what there is instead. `version` may be a hash, or empty for the active one. */
enum grid_status grid_module_need(const struct grid_registry *registry, struct grid_bytes name,
                                  const struct grid_module **module);
enum grid_status grid_build_need(const struct grid_registry *registry, struct grid_bytes name,
                                 struct grid_bytes version, const struct grid_build **build);

/* Fails with GRID_ERR_UNTRUSTED unless a key that is trusted for it has signed it. */
enum grid_status grid_build_check_trust(const struct grid_registry *registry,
                                        const struct grid_build *build);

/* The parts of MODULE.TASK or MODULE@VERSION.TASK. A ~ before the version says that it is a canary
 * to which the grid has sent work at random, and not the caller's choice. */
struct grid_task_name {
    struct grid_bytes module, version, task;
    bool is_by_chance;
};

enum grid_status grid_task_name_parse(struct grid_bytes text, struct grid_task_name *name);

/* Changing builds (rollout.c) */

/* A module whose signature the caller has verified. */
struct grid_push {
    struct grid_hash hash;
    const struct grid_manifest *manifest;
    uint64_t size;
    struct grid_signature signature;
    bool activate, by_admin;
    struct grid_canary_terms terms; /* zero unless it is to be a canary first */
};

enum grid_status grid_rollout_plan_push(const struct grid_registry *registry,
                                        const struct grid_push *push, uint64_t now,
                                        struct grid_buffer *records);
enum grid_status grid_rollout_plan_activate(const struct grid_registry *registry,
                                            struct grid_bytes name, struct grid_bytes version,
                                            struct grid_buffer *records);
enum grid_status grid_rollout_plan_rollback(const struct grid_registry *registry,
                                            struct grid_bytes name, struct grid_buffer *records);

/* Promotes a canary, or withdraws it. */
enum grid_status grid_rollout_plan_decision(const struct grid_registry *registry,
                                            const struct grid_build *canary, bool is_sound,
                                            struct grid_buffer *records);

/* With an empty version, removes them all. */
enum grid_status grid_rollout_plan_remove(const struct grid_registry *registry,
                                          struct grid_bytes name, struct grid_bytes version,
                                          struct grid_buffer *records);

/* Data sets and standbys (named_entries.c) */

enum grid_status grid_named_entry_replay(struct grid_registry *registry, struct grid_record record);
struct grid_named_entry *grid_named_entry_find(const struct grid_list *list,
                                               struct grid_bytes name);

/* Adds or replaces one. To remove one, delete its record. */
enum grid_status grid_named_entry_plan_put(const struct grid_registry *registry,
                                           enum grid_record_kind kind, struct grid_bytes name,
                                           const struct grid_named_entry *model,
                                           struct grid_buffer *records);

enum grid_status grid_data_check_name(struct grid_bytes name);
struct grid_named_entry *grid_data_entry(const struct grid_registry *registry,
                                         struct grid_bytes name);
enum grid_status grid_data_need(const struct grid_registry *registry, struct grid_bytes name,
                                const struct grid_named_entry **found);

/* Whether its name still stands for those contents. */
bool grid_data_is_listed(const struct grid_registry *registry,
                         const struct grid_attachment *attachment);

/* Reads NAME, or NAME@HASH, whose blob may be one that the name no longer stands for. */
enum grid_status grid_data_find_hash(const struct grid_registry *registry, struct grid_bytes text,
                                     struct grid_bytes *name, struct grid_hash *hash);

/* The same for several, with commas between. */
enum grid_status grid_data_pin(const struct grid_registry *registry, struct grid_bytes names,
                               struct grid_attachments *pinned);
void grid_report_data(const struct grid_registry *registry,
                      bool (*is_missing)(const void *context, const struct grid_hash *hash),
                      const void *context, struct grid_buffer *out);

/* Fails with `what`, a colon, and the modules and data sets whose hashes these are. */
enum grid_status grid_fail_naming_blobs(const struct grid_registry *registry,
                                        enum grid_status status, const char *what,
                                        struct grid_bytes hashes);

/* Reports in CBOR (reports.c) */

void grid_report_modules(const struct grid_registry *registry, struct grid_buffer *out);

/* Only its fields, so that the caller can add more. */
void grid_report_module(const struct grid_registry *registry, const struct grid_module *module,
                        struct grid_buffer *out);
void grid_report_push(const struct grid_registry *registry, const struct grid_push *push,
                      struct grid_buffer *out);
void grid_report_signers(const struct grid_registry *registry, struct grid_buffer *out);
void grid_report_principals(const struct grid_registry *registry, uint64_t now,
                            struct grid_buffer *out);
