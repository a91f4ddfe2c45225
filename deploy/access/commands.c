#include "commands.h"

/* clang-format off */
const struct cli_command cli_init_commands[] = {
    {"init", "", 0, 0, cli_init, 0, "",
     "Make the CA, a signing key and the node's credential",
     "Makes only what is missing from GRID_HOME. It is needed just to run gridd by hand.",
     "grid init && gridd"},
    {0},
};

const struct cli_command cli_signing_commands[] = {
    {"key new", "FILE", 1, 1, cli_key_new, 0, "passphrase-file",
     "Make a signing key, as FILE and FILE.pub",
     "Prints its id. On a terminal it asks for a passphrase. The files are in minisign's format.",
     "grid key new release.key"},
    {"sign", "M.so", 1, 1, cli_sign, 0, "key passphrase-file",
     "Sign a module, as M.so.minisig",
     "It needs no node.",
     "grid sign pricing.so --key release.key"},
    {0},
};

const struct cli_command cli_access_commands[] = {
    {"trust add", "PUBLIC_KEY_FILE", 1, 1, cli_trust_add, CLI_CONNECTS, "prefix",
     "Trust a signing key",
     "Prints its id. Adding a key again sets its prefix anew.",
     "grid trust add risk-team.key.pub --prefix risk-"},
    {"trust list", "", 0, 0, cli_trust_list, CLI_CONNECTS, "json",
     "List the signing keys", NULL,
     "grid trust list"},
    {"trust revoke", "KEY_ID", 1, 1, cli_trust_revoke, CLI_CONNECTS, "yes",
     "Revoke a signing key, for good",
     "Modules that no other trusted key has signed stop at once. To rotate a key with no failed\n"
     "call, first add the new one, and sign and push each module with it.",
     "grid trust revoke 6F2A90C1D4B7E358"},
    {"access issue", "NAME", 1, 1, cli_access_issue, CLI_CONNECTS, "role address expires",
     "Print a new credential",
     "It is signed with the CA's key in GRID_HOME and recorded on the node. It holds a private key.",
     "grid access issue laptop --role client > laptop.credential"},
    {"access renew", "FILE...", 1, CLI_ANY, cli_access_renew, 0, "expires:TERM",
     "Extend credentials, rewriting their files",
     "Each gets as long as it had, unless told otherwise. Open connections go on, and a node or a\n"
     "client takes up its rewritten file by itself.",
     "grid access renew laptop.credential"},
    {"access replace-ca", "", 0, 0, cli_access_replace_ca, 0, "yes",
     "Make a new CA, trusted beside the old one",
     "Then renew every credential, in any order, and retire the old CA.",
     "grid access replace-ca"},
    {"access retire-ca", "", 0, 0, cli_access_retire_ca, CLI_CONNECTS, "yes force",
     "End the trust in the CA that was replaced",
     "It takes effect on each node when its credential is next renewed.",
     "grid access retire-ca"},
    {"access list", "", 0, 0, cli_access_list, CLI_CONNECTS, "json",
     "List the credentials that were issued", NULL,
     "grid access list"},
    {"access revoke", "NAME", 1, 1, cli_access_revoke, CLI_CONNECTS, "yes",
     "Revoke the credentials issued under a name",
     "Their connections are closed and their calls cancelled.",
     "grid access revoke laptop"},
    {0},
};
/* clang-format on */
