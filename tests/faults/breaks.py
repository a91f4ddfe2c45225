"""Ways to break the product on purpose, each with the checks that must then fail."""
from collections import namedtuple

Break = namedtuple("Break", "checks faults edits options", defaults=[["--faults=12", "--brief"]])

BREAKS = {
    "commits-not-synced": Break(
        ["nothing_lost", "one_result_a_job"], ["black_out"],
        [("grid/store/database.c", "synchronous = FULL", "synchronous = NORMAL")]),
    "unknown-told-as-refused": Break(
        ["nothing_invented"], ["black_out"],
        [("sdk/client/requests/future.c", "? GRID_ERR_NO_MEMORY : status;",
          "|| status == GRID_ERR_UNKNOWN ? GRID_ERR_UNREACHABLE : status;")]),
    "no-receipts": Break(
        ["nothing_stored_twice"], ["kill_node"],
        [("grid/node/broker/clients.c", "part->session->worker ? NULL : name.bytes", "NULL")]),
    "resends-not-marked": Break(
        ["no_call_run_twice"], ["black_out"],
        [("sdk/client/requests/requests.c", ".resent = future->may_have_run", ".resent = 0")]),
    "etcd-trusted": Break(
        ["nothing_lost"], ["restore_etcd"],
        [("grid/store/high_water_mark.c", "return is_ahead;", "return false;")],
        ["--faults=1", "--brief", "--store=etcd"]),
    "unread-results-expire": Break(
        ["unread_results_kept"], ["kill_workers"],
        [("grid/service/broker/job/retention.c",
          "needs_reading(job) ? job->read_at : job->ended_at",
          "job->ended_at")],
        ["--faults=3", "--brief"]),
    "data-sets-not-synced": Break(
        ["files_kept"], ["black_out"],
        [("grid/store/blob.c", " || fsync(writer->fd) != 0", "")]),
    "nested-calls-first": Break(
        ["bystander_served"], ["kill_workers"],
        [("grid/exec/schedule.c", "if (grid_call_is_for_others(call))",
          # For a while after, or a top-level call slips through each gap in a map's window.
          "static uint64_t until_ns; until_ns = call->depth ? exec->now_ns + 500000000 : until_ns;"
          "if (grid_call_is_for_others(call) || (call->depth == 0 && exec->now_ns < until_ns))")],
        ["--faults=1"]),
    "lost-keys-kept": Break(
        ["no_stale_read"], ["restart_node"],
        [("grid/node/cache/owners.c", "owners->slot_salts[slot] = owners->last_salt +=",
          "owners->last_salt +=")]),
    "ordered-as-plain": Break(
        ["bulletins_in_order"], ["kill_workers"],
        [("grid/node/pubsub/pubsub.c", "return incoming->packet.send.ordered;", "return false;")]),
    "no-marks": Break(
        ["bulletins_in_order"], ["pause_node"],
        [("grid/node/pubsub/listeners.c", "grid_ordering_mark(pubsub, place);", "")]),
    "gaps-not-told": Break(
        ["every_gap_told"], ["kill_node"],
        [("sdk/client/pubsub/listener.c", "if (events->has_gap) {", "if (false) {"),
         ("grid/service/pubsub/topic_tree.c",
          "entry)->kind == kind)", "entry)->kind == GRID_EVENT_GAP)")]),
    "no-extracts": Break(
        ["all_parts_played"], ["kill_workers"],
        [("grid/node/cache/requests.c",
          "return serve_extract(incoming);", "return GRID_ERR_FULL;")]),
}
