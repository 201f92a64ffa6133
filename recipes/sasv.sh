# shellcheck shell=bash disable=SC2154,SC1090,SC1091
# The six stages of every recipe. A run.sh sets these and then sources this file:
#   recipe      its own folder                 corpus_kind  what prepare-data reads
#   features    whether to cache filterbanks   submission   the format of fuse's submission files
#   base        for a recipe that adds one branch, $added_branch, to another recipe: that one's folder

# shellcheck disable=SC2034
usage="Usage: run.sh --corpus FOLDER [options]
Stages: 1 prepare, 2 extract and augment, 3 train or import, 4 score, 5 fuse, 6 evaluate. A rerun does only what is left.

  --corpus FOLDER    the corpus
  --config FILE      a YAML file, or the name of one in recipes/; otherwise conf/train.yaml
  --set KEY=VALUE    override a setting; may be repeated. For a further corpus for the CM:
                     --set 'corpora.NAME={path: PROTOCOL_OR_FOLDER, weight: 2}'
  --stage N, --stop-stage N
  --dry-run          try every stage on a few utterances, and print the whole run's time, memory and disk
  --ngpu N           GPUs on each node; 0 for the CPU. Otherwise one GPU if there is one
  --nproc N          processes on each node, if not one for each GPU
  --nj N             jobs or threads in stage 2
  --features BOOL    cache filterbanks in stage 2
  --overwrite        train again even where a branch is finished
  --allow-code       run the Python code that the config names: pretrained functions, heads and losses
  --exp FOLDER       the experiment, if not exp/
  --workdir FOLDER   where data/ and exp/ go, if not the recipe's folder${base:+
  --base FOLDER      the folder of the recipe whose experiment gets the new branch}

The corpus is remembered, and each experiment keeps its settings: --set adds to them, and --config replaces them."
# shellcheck disable=SC2034
options="stage stop_stage dry_run corpus config set ngpu nproc nj features overwrite allow_code exp workdir ${base:+base}"
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
stage=1 stop_stage=6 corpus='' config='' ngpu='' nproc='' overwrite=false allow_code=false dry_run=false
exp=${SASVKIT_EXP:-} workdir=$recipe
nj=''
set=()
. "$root/tools/parse_options.sh"

[[ $stage =~ ^[0-6]$ && $stop_stage =~ ^[0-9]+$ ]] || fail "--stage and --stop-stage are numbers from 1 to 6."
((stage <= stop_stage)) || fail "--stage $stage comes after --stop-stage $stop_stage; nothing would run."
[[ $ngpu =~ ^(0|[1-9][0-9]*)?$ && ${nproc:-1} =~ ^[1-9][0-9]*$ && ${nj:-1} =~ ^[1-9][0-9]*$ ]] ||
  fail "--ngpu, --nproc and --nj take whole numbers."
[[ -z $corpus || -d $corpus ]] || fail "the corpus $corpus is not a folder; check the path."
nproc=${nproc:-$((${ngpu:-0} ? ngpu : 1))}
case $ngpu in '') device=() ;; 0) device=(--device cpu) ;; *) device=(--device cuda) ;; esac

# Paths are the caller's, so they are made absolute before the script moves.
absolute() { if [[ $1 == /* ]]; then echo "$1"; else echo "$PWD/$1"; fi; }
caller=$PWD workdir=$(absolute "$workdir") base=${base:+$(absolute "$base")}
exp=$(absolute "${exp:-${base:-$workdir}/exp}")
[[ -z $config || -f $config || ! -f $root/$config ]] || config=$root/$config
. "$recipe/path.sh"
. "$recipe/cmd.sh"
. "$root/tools/launch.sh"
command -v sasvkit >/dev/null || fail "sasvkit is not installed; run \`make install\` in $root."
[[ $backend =~ ^(local|slurm)$ ]] || fail "backend in cmd.sh must be local or slurm."
[[ ${cpus_per_gpu:=8} =~ ^[1-9][0-9]*$ ]] || fail "cpus_per_gpu in cmd.sh must be a whole number."
if [[ $backend == slurm ]]; then nj=${nj:-$((nproc * cpus_per_gpu))}; fi # this machine is only the login node
nj=${nj:-$(getconf _NPROCESSORS_ONLN)}

again=() code=()
if $overwrite; then again=(--overwrite); fi
if $allow_code; then code=(--allow-code); fi
given=(--workdir "$workdir" --exp "$exp" --default-config "$recipe/conf/train.yaml" --submission "$submission")
given+=(--stage "$stage" --stop-stage "$stop_stage" "${again[@]}")
given+=(${corpus:+--corpus "$corpus"} ${config:+--config "$config"})
given+=(${base:+--base "$base" --added-branch "$added_branch"})
for assignment in "${set[@]}"; do given+=(--set "$assignment"); done

# plan [--save]: checks the settings, and sets the variables that the stages use (see Plan in sasvkit/stages/plan.py).
plan() {
  local variables
  variables=$(cd "$caller" && sasvkit plan "${given[@]}" "$@") || exit
  eval "$variables"
}

begins() {
  ((stage <= $1 && $1 <= stop_stage)) && echo "Stage $1: $2" >&2
}

if [[ -n $ngpu && $ngpu != 0 && $backend == local ]] && ((stage <= 4 && stop_stage >= 3)); then
  (($(nvidia-smi -L 2>/dev/null | grep -c ^GPU) >= ngpu)) ||
    fail "--ngpu $ngpu, but nvidia-smi shows fewer GPUs here. Use --ngpu 0 --config recipes/hybrid.yaml on a CPU."
fi

if $dry_run; then
  script=(bash "$recipe/run.sh" --nproc "$nproc" --nj "$nj" --features "$features" "${code[@]}")
  script+=(${ngpu:+--ngpu "$ngpu"} ${base:+--base "$base"})
  machine=(--nj "$nj" --ranks "$nproc")
  if [[ $backend == slurm ]]; then machine=(--nj "$nj" --ranks $((nproc * nodes))); fi
  if [[ $ngpu != 0 && ($backend == slurm || $(nvidia-smi -L 2>/dev/null) == GPU*) ]]; then machine+=(--gpu); fi
  exec sasvkit plan "${given[@]}" "${machine[@]}" "${script[@]/#/--dry-run=}"
fi

if ((stage <= 1)); then plan; fi # so that a mistake in the settings shows at once
mkdir -p "$workdir"
cd "$workdir" || exit
if begins 1 "prepare the data"; then
  sasvkit prepare-data "$corpus_kind" "$corpus"
  for arguments in "${preparations[@]}"; do eval "sasvkit prepare-data $arguments"; done # quoted by the plan
fi
plan --save

if begins 2 "extract filterbanks and augment" && ((${#trained[@]} + ${#continued[@]})); then
  cached=("${training_sets[@]}" "${dev_sets[@]}")
  for entry in "${augmented[@]}"; do
    kind=${entry%%:*} data=${entry#*:}
    on_cores "augment-$kind" augment "$data" --kind "$kind"
    cached+=("${data}_$kind")
  done
  if $features; then on_cores features extract --skip-unusable "${cached[@]}"; fi
fi

# train NAME:TASK OPTION...
train() {
  local name=${1%:*} entry own=()
  for entry in "${set_options[@]}"; do
    if [[ $entry == "$name":* ]]; then own+=("${entry#*:}"); fi
  done
  on_devices "train-$name" train-branch --exp "$exp" --branch "$name" --task "${1#*:}" "${own[@]}" "${device[@]}" \
    "${code[@]}" "${@:2}"
}

if begins 3 "import and train the branches"; then
  for branch in "${imported[@]}"; do
    directly "import-${branch%:*}" sasvkit import-branch --exp "$exp" --branch "${branch%:*}" --task "${branch#*:}" \
      --config "$settings" "${again[@]}" "${code[@]}"
  done
  for branch in "${continued[@]}"; do train "$branch"; done
  for branch in "${trained[@]}"; do train "$branch" --config "$settings" "${again[@]}"; done
fi

cd "${base:-.}" || exit # an added branch is scored on the other recipe's sets

if begins 4 "score the trials"; then
  if ((nproc > 1)) || [[ $backend == slurm ]]; then # in shards on the devices, so that `score` finds all of it done
    extract=(extract --exp "$exp" "${scoring_branches[@]}" "${device[@]}" "${compile_options[@]}" "${code[@]}")
    on_devices extract "${extract[@]}" --trials-only "${sets[@]}"
    ((!as_norm)) || on_devices cohort "${extract[@]}" --bonafide-only data/train
    compile_options=()
  fi
  on_one_device score score --exp "$exp" "${score_options[@]}" "${device[@]}" "${compile_options[@]}" "${code[@]}" \
    "${sets[@]}"
fi

if begins 5 "fuse the scores"; then
  sasvkit fuse --exp "$exp" "${fuse_options[@]}" --format "$submission"
fi

if begins 6 "evaluate"; then
  sasvkit evaluate --exp "$exp" --metric adcf --metric eer "${breakdowns[@]}"
fi
