#!/usr/bin/env bash
# USE on SpoofCeleb. See README.md, or run with --help.
# shellcheck disable=SC2034
set -euo pipefail
recipe=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

corpus_kind=spoofceleb
features=false # they would take over 200 GB
submission=wildspoof
breakdowns=(--by attack)
base=''

# shellcheck source=recipes/sasv.sh
. "$recipe/../../recipes/sasv.sh"
