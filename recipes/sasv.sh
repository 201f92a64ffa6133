# shellcheck shell=bash disable=SC2154,SC1090,SC1091
# The six stages of every recipe. A run.sh sets these and then sources this file:
#   recipe      its own folder                 corpus_kind  what prepare-data reads
#   features    whether to cache filterbanks   submission   the format of fuse's submission files
#   base        for a recipe that adds one branch, $added_branch, to another recipe: that one's folder

# shellcheck disable=SC2034
usage="Usage: run.sh --corpus FOLDER [options]
Stages: 1 prepare, 2 extract and augment, 3 train, 4 score, 5 fuse, 6 evaluate. A rerun does only what is left.

  --corpus FOLDER    the corpus
  --config FILE      a YAML file, or the name of one in recipes/; otherwise conf/train.yaml
  --set KEY=VALUE    override a setting; may be repeated
  --stage N, --stop-stage N
  --ngpu N           GPUs on each node; 0 for the CPU. Otherwise one GPU if there is one
  --nproc N          processes on each node, if not one for each GPU
  --nj N             jobs or threads in stage 2
  --features BOOL    cache filterbanks in stage 2
  --overwrite        train again even where a branch is finished
  --exp FOLDER       the experiment, if not exp/
  --workdir FOLDER   where data/ and exp/ go, if not the recipe's folder${base:+
  --base FOLDER      the folder of the recipe whose experiment gets the new branch}

--corpus, --config and --set are remembered in .settings until they are given again."
# shellcheck disable=SC2034
options="stage stop_stage corpus config set ngpu nproc nj features overwrite exp workdir ${base:+base}"
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
stage=1 stop_stage=6 corpus='' config='' ngpu='' nproc='' overwrite=false exp=${SASVKIT_EXP:-} workdir=$recipe
nj=$(getconf _NPROCESSORS_ONLN)
set=()
. "$root/tools/parse_options.sh"

[[ $stage =~ ^[0-6]$ && $stop_stage =~ ^[0-9]+$ ]] || fail "--stage and --stop-stage are numbers from 1 to 6."
((stage <= stop_stage)) || fail "--stage $stage comes after --stop-stage $stop_stage; nothing would run."
[[ $ngpu =~ ^(0|[1-9][0-9]*)?$ && ${nproc:-1} =~ ^[1-9][0-9]*$ && $nj =~ ^[1-9][0-9]*$ ]] ||
  fail "--ngpu, --nproc and --nj take whole numbers."
[[ -z $corpus || -d $corpus ]] || fail "the corpus $corpus is not a folder; check the path."
nproc=${nproc:-$((${ngpu:-0} ? ngpu : 1))}
case $ngpu in '') device=() ;; 0) device=(--device cpu) ;; *) device=(--device cuda) ;; esac

# Paths are the caller's, so they are made absolute before the script moves.
absolute() { if [[ $1 == /* ]]; then echo "$1"; else echo "$PWD/$1"; fi; }
corpus=${corpus:+$(absolute "$corpus")} exp=${exp:+$(absolute "$exp")} base=${base:+$(absolute "$base")}
if [[ -f $config ]]; then config=$(absolute "$config"); elif [[ -f $root/$config ]]; then config=$root/$config; fi
for index in "${!set[@]}"; do
  if [[ ${set[index]} == *model.backbone=?* && -d ${set[index]#*=} ]]; then
    set[index]=${set[index]%%=*}=$(absolute "${set[index]#*=}")
  fi
done
. "$recipe/path.sh"
. "$recipe/cmd.sh"
. "$root/tools/launch.sh"
command -v sasvkit >/dev/null || fail "sasvkit is not installed; run \`make install\` in $root."
[[ $backend =~ ^(local|slurm)$ ]] || fail "backend in cmd.sh must be local or slurm."
mkdir -p "$workdir"
cd "$workdir" || exit

# recall FOLDER: fills in what was not given from that folder's .settings, which has `name value` lines.
recall() {
  local name value keep_set=false
  [[ -f $1/.settings ]] || return 0
  [[ -n $config ]] || ((${#set[@]})) || keep_set=true
  while read -r name value; do
    case $name in
      corpus) [[ $1 != . ]] || corpus=${corpus:-$value} ;;
      config) config=${config:-$value} ;;
      set) if $keep_set; then set+=("$value"); fi ;;
      submission) submission=$value ;;
    esac
  done <"$1/.settings"
}

read_config() {
  local found assignment
  settings=(--config "${config:-$recipe/conf/train.yaml}")
  for assignment in "${set[@]}"; do settings+=(--set "$assignment"); done
  found=$(sasvkit config "${settings[@]}" --get system.branches --get system.fusion --get system.as_norm) || exit
  { read -ra branches && read -r fusion && read -r as_norm; } <<<"$found"
}

recall .
if [[ -n $base ]]; then
  exp=${exp:-$base/exp}
  [[ -f $base/data/dev/trials ]] || fail "$base has no experiment yet; run its recipe first, or give --base."
  recall "$base"
fi
exp=${exp:-exp}
read_config
[[ -z $base ]] || branches=("$added_branch:asv")
if [[ -n $ngpu && $ngpu != 0 && $backend == local ]] && ((stage <= 4 && stop_stage >= 3)); then
  (($(nvidia-smi -L 2>/dev/null | grep -c ^GPU) >= ngpu)) ||
    fail "--ngpu $ngpu, but nvidia-smi shows fewer GPUs here. Use --ngpu 0 --config recipes/cpu.yaml on a CPU."
fi

begins() {
  ((stage <= $1 && $1 <= stop_stage)) && echo "Stage $1: $2" >&2
}

if begins 1 "prepare the data"; then
  [[ -n $corpus ]] || fail "give the corpus's folder with --corpus; see $recipe/README.md."
  sasvkit prepare-data "$corpus_kind" "$corpus"
fi
[[ -n $(compgen -G 'data/*/wav.scp') ]] || fail "$PWD has no data yet; run stage 1 first: run.sh --corpus FOLDER."
{
  printf '%s %s\n' corpus "$corpus" config "$config" submission "$submission"
  for assignment in "${set[@]}"; do echo "set $assignment"; done
} >.settings.new
mv .settings.new .settings
[[ -z $config ]] || echo "Config: $config ${set[*]}" >&2

if begins 2 "extract filterbanks and augment"; then
  kinds=$(for branch in "${branches[@]}"; do
    sasvkit config "${settings[@]}" --branch "${branch#*:}" --get training.augment || exit
  done | tr ' ' '\n' | sort -u)
  cached=(data/train data/dev)
  for kind in $kinds; do
    on_cores "augment-$kind" augment data/train --kind "$kind"
    cached+=("data/train_$kind")
  done
  if $features; then on_cores features extract --skip-unusable "${cached[@]}"; fi
fi

if begins 3 "train the branches"; then
  again=()
  if $overwrite; then again=(--overwrite); fi
  for branch in "${branches[@]}"; do
    on_devices "train-${branch%:*}" train-branch --exp "$exp" --branch "${branch%:*}" --task "${branch#*:}" \
      "${settings[@]}" "${device[@]}" "${again[@]}"
  done
fi

if [[ -n $base ]]; then # from here on, the other recipe's sets and settings count
  cd "$base" || exit
  config='' set=()
  recall .
  read_config
fi

if begins 4 "score the trials"; then
  sets=() named=()
  for list in data/*/trials; do sets+=("${list%/*}"); done
  [[ -d ${sets[0]} ]] || fail "no set in $PWD/data has trials; prepare a corpus with its protocols (stage 1)."
  for branch in "${branches[@]}" ${base:+"$added_branch"}; do named+=(--branch "${branch%:*}"); done
  if ((nproc > 1)) || [[ $backend == slurm ]]; then # in shards on the devices, so that `score` finds all of it done
    on_devices extract extract --exp "$exp" "${named[@]}" "${device[@]}" --trials-only "${sets[@]}"
    ((!as_norm)) || on_devices cohort extract --exp "$exp" "${named[@]}" "${device[@]}" --bonafide-only data/train
    device=()
  fi
  for branch in "${branches[@]}"; do
    [[ -f $exp/${branch%:*}/weights.safetensors || -f $exp/${branch%:*}/imported.json ]] ||
      fail "the branch $exp/${branch%:*} is not trained yet; run with --stage 3."
  done
  directly score sasvkit score --exp "$exp" --as-norm "$as_norm" "${device[@]}" "${sets[@]}"
fi

if begins 5 "fuse the scores"; then
  deciding=(--method "$fusion")
  [[ ${branches[-1]#*:} != sasv ]] || deciding=(--branch "${branches[-1]%:*}")
  sasvkit fuse --exp "$exp" "${deciding[@]}" --format "$submission"
fi

if begins 6 "evaluate"; then
  sasvkit evaluate --exp "$exp" --metric adcf --metric eer "${breakdowns[@]}"
fi
