#!/usr/bin/env bash
# USE on ASVspoof 2019 LA. See README.md, or run with --help.
# shellcheck disable=SC2034
set -euo pipefail
recipe=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

corpus_kind=asvspoof2019
features=true
submission=kaldi
breakdowns=(--by attack)
base=''

# shellcheck source=recipes/sasv.sh
. "$recipe/../../recipes/sasv.sh"
