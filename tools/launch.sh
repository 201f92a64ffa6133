# shellcheck shell=bash disable=SC2154
# Starts a recipe's jobs as its cmd.sh says. Sourced by recipes/sasv.sh.

# logged NAME COMMAND...: keeps the output in the experiment's log folder, and fails the stage if the command fails.
logged() {
  local log=$exp/log/$1.log
  shift
  mkdir -p "${log%/*}"
  "$@" 2>&1 | tee -a "$log" >&2 || fail "the job above failed. Its log is $log; mend the cause and run again."
}

# directly NAME COMMAND...: as `logged`, but leaves a terminal to the progress bar.
directly() {
  if [[ -t 2 ]]; then "${@:2}"; else logged "$@"; fi
}

# on_devices NAME ARGUMENT...: one sasvkit process for each GPU of each node.
on_devices() {
  local name=$1 gpus=()
  shift
  if [[ $backend == slurm ]]; then
    [[ $ngpu == 0 ]] || gpus=(--gpus-per-node "$nproc")
    logged "$name" srun --job-name "sasvkit-$name" --nodes "$nodes" --ntasks-per-node 1 --kill-on-bad-exit \
      --cpus-per-task $((nproc * cpus_per_gpu)) "${gpus[@]}" "${slurm_options[@]}" \
      bash "$root/tools/slurm_node.sh" "$nproc" sasvkit "$@"
  elif ((nproc > 1)); then
    logged "$name" torchrun --nproc-per-node "$nproc" --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 \
      --local-addr 127.0.0.1 --no-python sasvkit "$@"
  else
    directly "$name" sasvkit "$@"
  fi
}

# on_one_device NAME ARGUMENT...: one sasvkit process, with one GPU.
on_one_device() {
  local name=$1 gpus=()
  shift
  if [[ $backend == slurm ]]; then
    [[ $ngpu == 0 ]] || gpus=(--gpus-per-node 1)
    logged "$name" srun --job-name "sasvkit-$name" --nodes 1 --ntasks 1 --cpus-per-task "$cpus_per_gpu" \
      "${gpus[@]}" "${slurm_options[@]}" sasvkit "$@"
  else
    directly "$name" sasvkit "$@"
  fi
}

# on_cores NAME ARGUMENT...: --nj jobs through a Kaldi launcher, or else one process with --nj threads.
on_cores() {
  local name=$1
  shift
  if ((${#kaldi_cmd[@]})); then
    rm -f "$exp/log/$name".*.log
    if ! "${kaldi_cmd[@]}" "JOB=1:$nj" "$exp/log/$name.JOB.log" sasvkit "$@" --job JOB --nj "$nj"; then
      tail -n 5 "$exp/log/$name".*.log >&2
      fail "a job failed. The logs are $exp/log/$name.*.log; mend the cause and run again."
    fi
  elif [[ $backend == slurm ]]; then
    logged "$name" srun --job-name "sasvkit-$name" --ntasks 1 "${slurm_options[@]}" --cpus-per-task "$nj" \
      sasvkit "$@" --nj "$nj"
  else
    directly "$name" sasvkit "$@" --nj "$nj"
  fi
}
