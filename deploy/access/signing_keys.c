/* grid key new and grid sign. Neither needs a node. */
#include "commands.h"

#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "module/secret_key.h"

static enum grid_status read_passphrase(const char *path, struct grid_buffer *passphrase)
{
    GRID_CLEANUP(grid_reader_fini) struct grid_reader reader = {.fd = -1, .ended = true};
    struct grid_bytes line = {0};
    GRID_TRY(cli_read_file(path, GRID_SMALL_FILE_MAX, &reader.buffer));
    enum grid_status status = grid_reader_line(&reader, &line);
    if (status == GRID_ERR_EMPTY || (status == GRID_OK && line.size == 0))
        return grid_fail(GRID_ERR_INVALID, "the first line of %s is empty: expected the passphrase",
                         path);
    GRID_TRY(status);
    grid_buffer_append(passphrase, line);
    return grid_buffer_status(passphrase);
}

static enum grid_status choose_passphrase(const struct cli *cli, struct grid_buffer *passphrase)
{
    if (cli->passphrase_file)
        return read_passphrase(cli->passphrase_file, passphrase);
    if (!isatty(STDIN_FILENO))
        return GRID_OK;
    GRID_TRY(cli_ask_secret("Passphrase (empty for none)", passphrase));
    if (grid_buffer_size(passphrase) == 0)
        return GRID_OK;
    GRID_CLEANUP(grid_buffer_wipe) struct grid_buffer again = {0};
    GRID_TRY(cli_ask_secret("The same again", &again));
    if (!grid_bytes_equal(grid_buffer_bytes(passphrase), grid_buffer_bytes(&again)))
        return grid_fail(GRID_ERR_INVALID, "the passphrases differ, so no key was made");
    return GRID_OK;
}

static enum grid_status save_pair(const char *path, const struct grid_buffer *secret,
                                  const struct grid_buffer *public)
{
    struct grid_path public_path;
    GRID_TRY(grid_buffer_status(secret));
    GRID_TRY(grid_buffer_status(public));
    GRID_TRY(grid_path_format(&public_path, "%s.pub", path));
    GRID_TRY(grid_file_save(path, grid_buffer_bytes(secret), 0600, GRID_SAVE_NEW));
    enum grid_status status =
        grid_file_save(public_path.text, grid_buffer_bytes(public), 0644, GRID_SAVE_NEW);
    if (status != GRID_OK)
        unlink(path);
    return status;
}

static void free_key(struct grid_secret_key **key)
{
    grid_secret_key_free(*key);
}

enum grid_status cli_make_key(const char *path, struct grid_bytes passphrase, uint64_t *id)
{
    GRID_CLEANUP(free_key) struct grid_secret_key *key = NULL;
    GRID_CLEANUP(grid_buffer_wipe) struct grid_buffer secret = {0}, public = {0};
    GRID_TRY(grid_secret_key_generate(&key));
    struct grid_public_key public_key = grid_secret_key_public(key);
    *id = public_key.id;
    if (passphrase.size > 0)
        GRID_TRY(grid_secret_key_lock(key, passphrase));
    grid_secret_key_write(key, &secret);
    grid_public_key_write(&public_key, &public);
    return save_pair(path, &secret, &public);
}

enum grid_status cli_key_new(struct cli *cli)
{
    GRID_CLEANUP(grid_buffer_wipe) struct grid_buffer passphrase = {0};
    const char *path = cli->args[0];
    uint64_t id;
    GRID_TRY(choose_passphrase(cli, &passphrase));
    GRID_TRY(cli_make_key(path, grid_buffer_bytes(&passphrase), &id));
    puts(grid_key_id_text(id).text);
    cli_note("wrote %s%s, and %s.pub for grid trust add", path,
             grid_buffer_size(&passphrase) ? "" : ", with no passphrase", path);
    return GRID_OK;
}

static enum grid_status unlock(const struct cli *cli, struct grid_secret_key *key)
{
    GRID_CLEANUP(grid_buffer_wipe) struct grid_buffer passphrase = {0};
    GRID_TRY(cli->passphrase_file ? read_passphrase(cli->passphrase_file, &passphrase)
                                  : cli_ask_secret("Passphrase", &passphrase));
    return grid_secret_key_unlock(key, grid_buffer_bytes(&passphrase));
}

/* Even on failure, *key is for freeing. */
static enum grid_status load_key(const struct cli *cli, struct grid_secret_key **key)
{
    struct grid_path own;
    if (!cli->key)
        GRID_TRY(grid_path_in_home(&own, CLI_SIGNING_KEY_NAME));
    const char *path = cli->key ? cli->key : own.text;
    GRID_CLEANUP(grid_buffer_wipe) struct grid_buffer text = {0};
    enum grid_status status = cli_read_file(path, GRID_SMALL_FILE_MAX, &text);
    if (status == GRID_ERR_NOT_FOUND && !cli->key)
        status = grid_fail(
            status,
            "there is no signing key at %s: name one with --key, or make it with grid key new",
            path);
    GRID_TRY(status);
    GRID_TRY(grid_within(grid_secret_key_parse(grid_buffer_bytes(&text), key), "%s", path));
    return grid_secret_key_locked(*key) ? grid_within(unlock(cli, *key), "%s", path) : GRID_OK;
}

enum grid_status cli_sign_bytes(const struct cli *cli, struct grid_bytes module, const char *name,
                                struct grid_buffer *signature)
{
    GRID_CLEANUP(free_key) struct grid_secret_key *key = NULL;
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer comment = {0};
    grid_buffer_printf(&comment, "timestamp:%lld\tfile:", (long long)time(NULL));
    grid_text_escape(&comment, grid_bytes_text(basename(name)), "");
    grid_buffer_printf(&comment, "\thashed");
    GRID_TRY(load_key(cli, &key));
    grid_secret_key_sign(key, module, grid_buffer_text(&comment), signature);
    return grid_buffer_status(signature);
}

enum grid_status cli_sign(struct cli *cli)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer module = {0}, signature = {0};
    const char *path = cli->args[0];
    struct grid_path signature_path;
    GRID_TRY(grid_path_format(&signature_path, "%s.minisig", path));
    if (cli_is_source(path))
        return cli_fail_usage(cli, "%s is a source: sign what grid build makes of it", path);
    GRID_TRY(grid_file_read(path, GRID_MODULE_MAX, &module));
    GRID_TRY(cli_sign_bytes(cli, grid_buffer_bytes(&module), path, &signature));
    return grid_file_save(signature_path.text, grid_buffer_bytes(&signature), 0644,
                          GRID_SAVE_REPLACE);
}
