# shellcheck shell=bash
# Source this after defining variables: `--stop-stage 3` or `--stop-stage=3` then sets $stop_stage.
# Only the names in $options are accepted. A true/false variable needs no value, and an array takes one for each use.
# Any other option is refused if it is given twice.

fail() {
  echo "${0##*/}: error: $*" >&2
  exit 2
}

options_given=''
while (($#)); do
  case $1 in
    -h | --help)
      echo "${usage:?}"
      exit 0
      ;;
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
  esac
  option=${1#--}
  option=${option//-/_}
  [[ $1 == --* && " ${options:?} " == *" $option "* ]] || fail "unknown option $1; see --help."
  if [[ ${!option-} =~ ^(true|false)$ && ! ${2-} =~ ^(true|false)$ ]]; then
    set -- "$1" true "${@:2}"
  fi
  (($# > 1)) || fail "$1 needs a value; see --help."
  if [[ $(declare -p "$option") == "declare -a"* ]]; then
    eval "$option+=(\"\$2\")"
  else
    [[ " $options_given " != *" $option "* ]] || fail "$1 is given twice; give it once."
    options_given+=" $option"
    printf -v "$option" %s "$2"
  fi
  shift 2
done
