/* The commands that run and inspect nodes, and the parts of them that others use. */
#pragma once

#include "deploy/common/command.h"

extern const struct cli_command cli_node_commands[], cli_crash_commands[], cli_store_commands[];

/* audit.c */
cli_run cli_audit;

/* crashes.c */
cli_run cli_crash_list;

/* A new list of the crashes in the nodes' metrics, newest first. */
json_t *cli_gather_crashes(const json_t *nodes);

/* doctor.c */
cli_run cli_doctor;

/* local_node.c */
cli_run cli_up, cli_down, cli_status;

/* Starts gridd on a data folder, and returns once it serves. That node is for this process alone,
 * and is killed when this one ends, however it does. */
enum grid_status cli_start_node(const char *data, struct grid_settings *settings, pid_t *pid);

/* metrics.c */
cli_run cli_metrics;

/* Every node's metrics, with a note for each that did not give them. */
enum grid_status cli_fetch_metrics(struct cli *cli, json_t **report);

/* node_control.c */
cli_run cli_node_drain, cli_node_resume, cli_node_stop, cli_node_logs, cli_node_forget;

/* store.c */
cli_run cli_store_backup, cli_store_restore, cli_store_check;

/* top.c */
cli_run cli_top;
