#include "images.h"

#include <stdlib.h>

#include "base/log.h"
#include "store/blob.h"

enum {
    SWEEP_MS = 30000,
    STORED_SWEEPS = 2,
    UNLABELLED_SWEEPS = 20, /* ten minutes */
    UNLABELLED_MAX = 32
};

struct image {
    struct grid_list link; /* least recently resolved first */
    struct grid_pool *pool;
    bool unlabelled;
    uint64_t key_id; /* of an unlabelled one */
    unsigned unused_sweeps;
};

struct load {
    struct grid_errand errand;
    struct grid_node *node;
    struct grid_pool *pool;
    struct grid_sealed sealed;
};

static struct image *find(struct grid_node *node, const struct grid_hash *hash)
{
    grid_list_each (image, &node->images, struct image, link)
        if (grid_hash_equal(&image->pool->hash, hash))
            return image;
    return NULL;
}

static void drop(struct grid_node *node, struct image *image)
{
    node->image_generation++;
    grid_list_remove(&image->link);
    grid_pool_release(image->pool);
    free(image);
}

static void condemn(struct grid_node *node, struct image *image, enum grid_status status)
{
    grid_log(GRID_LOG_WARN, "%s", grid_last_error());
    grid_pool_condemn(image->pool, status);
    drop(node, image);
}

static enum grid_status add(struct grid_node *node, struct grid_pool *pool, struct image **added)
{
    struct image *image = *added = calloc(1, sizeof *image);
    if (!image)
        return grid_fail_memory();
    image->pool = pool;
    pool->hold_count++;
    grid_list_append(&node->images, &image->link);
    if (grid_alarm_time(&node->image_alarm) == GRID_NEVER)
        grid_alarm_set(&node->alarms, &node->image_alarm, grid_now_ms() + SWEEP_MS);
    return GRID_OK;
}

static enum grid_status check_trust(const struct grid_node *node, const struct image *image)
{
    const struct grid_manifest *manifest = &image->pool->manifest;
    const struct grid_build *build = grid_build_find(node->registry, &image->pool->hash);
    if (image->unlabelled &&
        grid_signer_check(node->registry, image->key_id, manifest->name, NULL) == GRID_OK)
        return GRID_OK;
    if (build)
        return grid_build_check_trust(node->registry, build);
    return grid_fail(GRID_ERR_UNTRUSTED,
                     "module %s may not run: its key is revoked or no longer trusted for it",
                     manifest->name);
}

void grid_images_review(struct grid_node *node)
{
    node->image_generation++;
    grid_list_each (image, &node->images, struct image, link) {
        enum grid_status status = check_trust(node, image);
        if (status != GRID_OK)
            condemn(node, image, status);
    }
}

/* The store says who signed it, but the node believes only what it has checked on these bytes. */
static enum grid_status verify(const struct grid_node *node, const struct grid_sealed *sealed)
{
    struct grid_hash hash = grid_hash_of(&sealed->digest);
    const struct grid_build *build = grid_build_find(node->registry, &hash);
    for (size_t i = 0; build && i < build->signature_count; i++) {
        const struct grid_signature *signature = &build->signatures[i];
        const struct grid_public_key *key;
        if (grid_signer_check(node->registry, signature->key_id, build->manifest.name, &key) ==
                GRID_OK &&
            grid_signature_holds(signature, key, &sealed->digest))
            return GRID_OK;
    }
    return grid_fail(GRID_ERR_UNTRUSTED, "no trusted signature matches it");
}

static enum grid_status read_blob(struct grid_errand *errand)
{
    struct load *load = GRID_OWNER(errand, struct load, errand);
    enum grid_status status =
        grid_blob_load(load->node->config->blobs.text, &load->pool->hash, &load->sealed);
    grid_sealed_unmap(&load->sealed);
    return status;
}

static void on_blob_read(struct grid_errand *errand, enum grid_status status)
{
    struct load *load = GRID_OWNER(errand, struct load, errand);
    struct grid_pool *pool = load->pool;
    struct image *image = find(load->node, &pool->hash);
    if (status == GRID_OK)
        status = verify(load->node, &load->sealed);
    if (status == GRID_OK) {
        grid_pool_provide(pool, load->sealed.fd);
        load->sealed.fd = -1;
    } else if (image && image->pool == pool) {
        grid_note_context("module %s %s must be pushed again", pool->manifest.name,
                          pool->manifest.version);
        condemn(load->node, image, status);
    }
    grid_sealed_fini(&load->sealed);
    grid_pool_release(pool);
    free(load);
}

static enum grid_status start_loading(struct grid_node *node, const struct grid_build *build,
                                      struct image **image)
{
    struct grid_pool *pool;
    GRID_TRY(grid_pool_new(&node->exec, &build->hash, &build->manifest, &pool));
    struct load *load = malloc(sizeof *load);
    if (!load || add(node, pool, image) != GRID_OK) {
        free(load);
        grid_pool_release(pool);
        return grid_fail_memory();
    }
    *load = (struct load){
        .errand = {.work = read_blob, .on_done = on_blob_read}, .node = node, .pool = pool};
    grid_errands_add(&node->blobs, &load->errand);
    return GRID_OK;
}

static enum grid_status find_image(struct grid_node *node, const struct grid_task_name *name,
                                   struct image **image)
{
    struct grid_hash hash;
    if (grid_hash_parse(name->version, &hash) && (*image = find(node, &hash)) &&
        (*image)->unlabelled && grid_bytes_are(name->module, (*image)->pool->manifest.name))
        return GRID_OK;

    const struct grid_build *build;
    GRID_TRY(grid_build_need(node->registry, name->module, name->version, &build));
    GRID_TRY(grid_build_check_trust(node->registry, build));
    *image = find(node, &build->hash);
    return *image ? GRID_OK : start_loading(node, build, image);
}

static struct grid_pool *use(struct grid_node *node, struct image *image)
{
    grid_list_move_to_end(&node->images, &image->link);
    image->unused_sweeps = 0;
    return image->pool;
}

/* A listed image is trusted, or a review would have dropped it. */
enum grid_status grid_images_resolve_hash(struct grid_node *node, const struct grid_hash *hash,
                                          struct grid_pool **pool)
{
    struct image *image = find(node, hash);
    if (!image) {
        const struct grid_build *build = grid_build_find(node->registry, hash);
        if (!build)
            return grid_fail(GRID_ERR_NOT_FOUND, "the module %s is not stored",
                             grid_hash_text(hash).text);
        GRID_TRY(grid_build_check_trust(node->registry, build));
        GRID_TRY(start_loading(node, build, &image));
    }
    *pool = use(node, image);
    return GRID_OK;
}

enum grid_status grid_images_resolve(struct grid_node *node, const struct grid_task_name *name,
                                     struct grid_pool **pool)
{
    struct image *image;
    GRID_TRY(find_image(node, name, &image));
    *pool = use(node, image);
    return GRID_OK;
}

/* An image with workers or calls must stay listed, or a revocation would not find them. */
static bool is_in_use(const struct image *image)
{
    return image->pool->hold_count > 1;
}

static void limit_unlabelled(struct grid_node *node)
{
    size_t count = 0;
    grid_list_each (image, &node->images, struct image, link)
        count += image->unlabelled;
    grid_list_each (image, &node->images, struct image, link) {
        if (count > UNLABELLED_MAX && image->unlabelled && !is_in_use(image)) {
            drop(node, image);
            count--;
        }
    }
}

enum grid_status grid_images_keep(struct grid_node *node, struct grid_pool *pool,
                                  const uint64_t *key_id)
{
    struct image *image = find(node, &pool->hash);
    if (!image)
        GRID_TRY(add(node, pool, &image));
    use(node, image);
    if (key_id) {
        image->unlabelled = true;
        image->key_id = *key_id;
        limit_unlabelled(node);
    }
    return GRID_OK;
}

static void on_sweep(struct grid_alarm *alarm)
{
    struct grid_node *node = GRID_OWNER(alarm, struct grid_node, image_alarm);
    grid_list_each (image, &node->images, struct image, link) {
        image->unused_sweeps = is_in_use(image) ? 0 : image->unused_sweeps + 1;
        if (image->unused_sweeps >= (image->unlabelled ? UNLABELLED_SWEEPS : STORED_SWEEPS))
            drop(node, image);
    }
    if (!grid_list_empty(&node->images))
        grid_alarm_set(&node->alarms, alarm, grid_now_ms() + SWEEP_MS);
}

enum grid_status grid_images_init(struct grid_node *node)
{
    grid_list_init(&node->images);
    grid_list_init(&node->pushes);
    node->image_generation = 1;
    node->image_alarm.on_due = on_sweep;
    return grid_errands_init(&node->blobs, &node->loop);
}

void grid_images_clear(struct grid_node *node)
{
    grid_list_each (image, &node->images, struct image, link)
        drop(node, image);
}
