#!/usr/bin/env bash
# Lends a Slurm job's machines to a grid, and drains them before the job's time ends.
# usage: sbatch --nodes=8 --time=4:00:00 lend-nodes.sbatch CREDENTIAL [SETTING...]
#
# The credential has the role node, and every machine must be able to read it. A setting is an
# option of gridd, such as --tag=slurm. Running tasks get the five minutes below to finish.
# GRID_LISTEN may name the address to listen on, and GRID_SCRATCH a folder other than /tmp.
#SBATCH --job-name=grid
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --signal=B:USR1@300
set -euo pipefail

credential=$(realpath -e "${1:?name a credential with the role node}")
shift
data=${GRID_SCRATCH:-/tmp}/grid-$SLURM_JOB_ID.${SLURM_RESTART_COUNT:-0} # on each machine's own disk
each() { srun --overlap --cpu-bind=none "$@"; }

# Each node keeps its credential there, so it must not be a folder that another user has made.
each mkdir -m 700 "$data"

# Slurm's own signal would reach the workers too, so each node is asked through its socket.
trap 'each env -u GRID_CREDENTIAL GRID_HOME="$data" grid down' USR1
each env GRID_HOME="$data" gridd --join "$credential" --listen "${GRID_LISTEN:-0.0.0.0}:0" \
    --drain-timeout 280s "$@" &
nodes=$!

status=0
while kill -0 "$nodes" 2>/dev/null; do
    wait "$nodes" && status=0 || status=$? # the signal also ends a wait
done
wait "$nodes" && status=0 || status=$?
each rm -rf "$data"
exit "$status"
