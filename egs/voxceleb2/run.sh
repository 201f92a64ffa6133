#!/usr/bin/env bash
# A second ASV branch, trained on VoxCeleb2, for another recipe's experiment. See README.md, or run with --help.
# shellcheck disable=SC2034
set -euo pipefail
recipe=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

corpus_kind=voxceleb
features=false
submission=kaldi
breakdowns=()
base=$recipe/../spoofceleb
added_branch=asv_vox2

# shellcheck source=recipes/sasv.sh
. "$recipe/../../recipes/sasv.sh"
