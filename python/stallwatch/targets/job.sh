#!/bin/bash
# Runs the setup commands and then execs the job: job.sh RUN_FOLDER START_FOLDER here|slurm COMMAND...
stallwatch_folder=$1 stallwatch_start=$2 stallwatch_place=$3
stallwatch_command=("${@:4}")
set --

# The setup runs in this shell, so that the job inherits any environment that it activates.
cd "$stallwatch_folder/work" || exit
set -e
. "$stallwatch_folder/setup.sh"
set +e
export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$stallwatch_folder/tool
cd "$stallwatch_start" || exit
[ -e "$stallwatch_folder/started" ] || : >"$stallwatch_folder/started"
[ "$stallwatch_place" = slurm ] || exec "${stallwatch_command[@]}"

# torchrun reads the PET_ variables as its options.
: "${MASTER_ADDR:=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)}"
: "${MASTER_PORT:=$((20000 + SLURM_JOB_ID % 10000))}"
export MASTER_ADDR MASTER_PORT
export PET_MASTER_ADDR=$MASTER_ADDR PET_MASTER_PORT=$MASTER_PORT PET_NNODES=$SLURM_JOB_NUM_NODES
[ -z "${SLURM_CPUS_PER_TASK-}" ] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
# Without --kill-on-bad-exit, the other nodes would wait for one that has failed until the time limit.
exec srun --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 --export=ALL --kill-on-bad-exit=1 \
  bash -c 'PET_NODE_RANK=$SLURM_NODEID exec "$@"' bash "${stallwatch_command[@]}"
