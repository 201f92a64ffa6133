# shellcheck shell=bash
# Source this to use the checkout's own environment, the one that `make install` builds.
PATH=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)/.venv/bin:$PATH
export PATH
