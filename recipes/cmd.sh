# shellcheck shell=bash disable=SC2034
# Where jobs run. A recipe's own cmd.sh sources this file and then changes what its cluster needs.

backend=${SASVKIT_BACKEND:-local} # local, or slurm to start every heavy step with srun
nodes=${SASVKIT_NODES:-1}         # slurm: nodes for training and extraction, each with --ngpu GPUs
read -ra slurm_options <<<"${SASVKIT_SLURM_OPTIONS:-}" # such as --partition gpu --time 48:00:00 --cpus-per-task 32
read -ra kaldi_cmd <<<"${SASVKIT_KALDI_CMD:-}"         # such as queue.pl --mem 2G: stage 2 then runs as JOB=1:N
