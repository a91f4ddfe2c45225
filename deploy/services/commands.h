/* The commands that use the grid's services. */
#pragma once

#include "deploy/common/command.h"

extern const struct cli_command cli_call_commands[], cli_service_commands[];

/* bulletin.c */
cli_run cli_bulletin_send, cli_bulletin_listen, cli_bulletin_ask;

/* cache.c */
cli_run cli_cache_put, cli_cache_get, cli_cache_extract, cli_cache_invalidate, cli_cache_clear,
    cli_cache_listen, cli_cache_stats;

/* call.c */
cli_run cli_call;

/* data.c */
cli_run cli_data_put, cli_data_get, cli_data_list, cli_data_remove;

/* job.c */
cli_run cli_job_wait, cli_job_show, cli_job_logs;

/* job_admin.c */
cli_run cli_job_list, cli_job_cancel, cli_job_retry, cli_job_remove;

/* map.c */
cli_run cli_map;

/* queue.c */
cli_run cli_queue_put, cli_queue_take, cli_queue_request;

/* queue_admin.c */
cli_run cli_queue_bind, cli_queue_unbind, cli_queue_list, cli_queue_stats, cli_queue_peek,
    cli_queue_requeue, cli_queue_purge, cli_queue_pause, cli_queue_resume, cli_queue_set;

/* queue_consume.c */
cli_run cli_queue_consume;

/* space.c */
cli_run cli_space_write, cli_space_read, cli_space_take, cli_space_count, cli_space_renew,
    cli_space_cancel, cli_space_notify, cli_space_purge, cli_space_list;

/* submit.c */
cli_run cli_submit;
