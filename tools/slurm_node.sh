#!/usr/bin/env bash
# slurm_node.sh PROCESSES COMMAND...: what srun starts on each node. The job's first node hosts the rendezvous.
set -euo pipefail

leader=127.0.0.1
if ((SLURM_NNODES > 1)); then
  leader=$(scontrol show hostnames "${SLURM_STEP_NODELIST:-$SLURM_JOB_NODELIST}" | sed -n 1p)
fi
# torchrun would give each process one thread, however many cores the job has.
threads=$((${SLURM_CPUS_PER_TASK:-1} / $1))
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$((threads ? threads : 1))}
exec torchrun --nnodes "$SLURM_NNODES" --node-rank "$SLURM_NODEID" --nproc-per-node "$1" \
  --master-addr "$leader" --master-port $((20000 + SLURM_JOB_ID % 10000)) --no-python "${@:2}"
