#!/usr/bin/env bash
# USE on ASVspoof5, track 2. See README.md, or run with --help.
# shellcheck disable=SC2034
set -euo pipefail
recipe=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

corpus_kind=asvspoof5
features=false
submission=asvspoof5
breakdowns=(--by attack --by codec)
base=''

# shellcheck source=recipes/sasv.sh
. "$recipe/../../recipes/sasv.sh"
