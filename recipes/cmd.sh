# shellcheck shell=bash disable=SC2034
# Where jobs run. A recipe's own cmd.sh sources this file and then changes what its cluster needs.

backend=${SASVKIT_BACKEND:-local} # local, or slurm to start every heavy step with srun
nodes=${SASVKIT_NODES:-1}         # slurm: nodes for training and extraction, each with --ngpu GPUs
cpus_per_gpu=${SASVKIT_CPUS_PER_GPU:-8} # slurm: cores for each process, which read its audio
read -ra slurm_options <<<"${SASVKIT_SLURM_OPTIONS:-}" # such as --partition gpu --time 48:00:00
read -ra kaldi_cmd <<<"${SASVKIT_KALDI_CMD:-}"         # such as queue.pl --mem 2G: stage 2 then runs as JOB=1:N
