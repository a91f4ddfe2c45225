#include "commands.h"

#include "deploy/access/commands.h"
#include "deploy/bench/commands.h"
#include "deploy/fleet/commands.h"
#include "deploy/modules/commands.h"
#include "deploy/operate/commands.h"
#include "deploy/services/commands.h"

const struct cli_command *const cli_command_tables[] = {
    cli_node_commands,    cli_init_commands,    cli_deploy_commands, cli_build_commands,
    cli_signing_commands, cli_push_commands,    cli_call_commands,   cli_crash_commands,
    cli_replay_commands,  cli_service_commands, cli_store_commands,  cli_module_commands,
    cli_access_commands,  cli_bench_commands,   cli_help_commands,   NULL,
};
