# shellcheck shell=bash source=recipes/cmd.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../recipes/cmd.sh"

# For Slurm:
# backend=slurm nodes=2 slurm_options=(--partition gpu --time 48:00:00 --cpus-per-task 32)
