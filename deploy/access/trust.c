/* grid trust: whose signatures the grid accepts. */
#include "commands.h"

/* The key is written out anew, so a secret key that was named by mistake never leaves. */
enum grid_status cli_trust_add(struct cli *cli)
{
    GRID_CLEANUP(grid_buffer_wipe) struct grid_buffer given = {0}, written = {0};
    struct grid_public_key key;
    GRID_TRY(cli_read_file(cli->args[0], GRID_SMALL_FILE_MAX, &given));
    GRID_TRY(
        grid_within(grid_public_key_parse(grid_buffer_bytes(&given), &key), "%s", cli->args[0]));
    grid_public_key_write(&key, &written);
    GRID_TRY(grid_trust_add(cli->client, grid_buffer_bytes(&written), cli->prefix));
    puts(grid_key_id_text(key.id).text);
    return GRID_OK;
}

enum grid_status cli_trust_list(struct cli *cli)
{
    json_auto_t *report = NULL;
    GRID_TRY(cli_fetch(&report, grid_trust_list, cli->client));
    return cli_print_report(cli, report, report, "id state prefix added sole_signer_of",
                            "no keys are trusted: add one with grid trust add");
}

static enum grid_status confirm_revoke(const struct cli *cli, json_t *signer)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer modules = {0};
    cli_format_field(&modules, signer, "sole_signer_of");
    bool stops_any = json_array_size(json_object_get(signer, "sole_signer_of")) > 0;
    return cli_confirm(cli, "this revokes key %s for good, and stops %s", cli_text(signer, "id"),
                       stops_any ? grid_buffer_text(&modules) : "no active module");
}

/* It says nothing if it cannot ask, since an admin may have revoked their own credential. */
void cli_note_unreached(const struct cli *cli)
{
    json_auto_t *report = NULL;
    cli_fetch(&report, grid_cluster_status, cli->client);
    cli_each (node, json_object_get(report, "nodes"))
        if (!cli_is_true(node, "up") || cli_text_is(node, "state", "cut off"))
            cli_note("the node at %s is %s, so it may not know of this. If it is running, it goes "
                     "on as before until it is back in touch, or for its --cut-off-timeout",
                     cli_text(node, "address"), cli_text(node, "state"));
}

enum grid_status cli_trust_revoke(struct cli *cli)
{
    uint64_t id;
    json_auto_t *report = NULL;
    GRID_TRY(cli_misuse(cli, grid_key_id_parse(grid_bytes_text(cli->args[0]), &id)));
    GRID_TRY(cli_fetch(&report, grid_trust_list, cli->client));
    cli_each (signer, report)
        if (cli_text_is(signer, "id", grid_key_id_text(id).text))
            GRID_TRY(confirm_revoke(cli, signer));
    GRID_TRY(grid_trust_revoke(cli->client, cli->args[0]));
    cli_note_unreached(cli);
    return GRID_OK;
}
