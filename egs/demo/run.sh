#!/usr/bin/env bash
# Every stage on a folder of speakers; `make demo` runs it on generated voices. See README.md, or run with --help.
# shellcheck disable=SC2034
set -euo pipefail
recipe=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

corpus_kind=folder
features=true
submission=kaldi
breakdowns=(--by attack)
base=''

# shellcheck source=recipes/sasv.sh
. "$recipe/../../recipes/sasv.sh"
