#!/usr/bin/env bash
# Usage: install.sh wheel|sdist|git DIRECTORY
#
# Install the last commit by one route into DIRECTORY/env, and leave its tests in DIRECTORY/clone.
set -euo pipefail

route=$1
directory=$2
root=$(cd "$(dirname "$0")/../.." && pwd)
uv=$root/.venv/bin/uv
python=$root/.venv/bin/python
quick_flags="-O1 -DMRFTEXT_PORTABLE"
export VIRTUAL_ENV=$directory/env

git clone -q "$root" "$directory/clone"
cd "$directory/clone"

case $route in
wheel) # GCC. The checkout tests its optimised kernels, so these are built quickly.
    "$uv" venv -q --python "$python" "$VIRTUAL_ENV"
    CC=gcc MRFTEXT_FLAGS=$quick_flags "$uv" build -q --wheel --python "$VIRTUAL_ENV" --out-dir ../dist
    "$uv" pip install -q ../dist/*.whl pytest pytest-xdist mypy
    ;;
sdist) # Clang, with the kernels optimised as they ship.
    "$uv" venv -q --python "$python" "$VIRTUAL_ENV"
    "$uv" build -q --sdist --python "$VIRTUAL_ENV" --out-dir ../dist
    CC=clang "$uv" pip install -q "$(echo ../dist/*.tar.gz)[test]"
    ;;
git) # Plain pip.
    "$python" -m venv "$VIRTUAL_ENV"
    MRFTEXT_FLAGS=$quick_flags "$VIRTUAL_ENV/bin/pip" install -q --no-compile "git+file://$root"
    "$uv" pip install -q pytest pytest-xdist mypy
    ;;
*)
    echo "the route must be wheel, sdist or git, not $route" >&2
    exit 2
    ;;
esac

# Only the installed package is left to import.
rm -rf mrftext build mrftext.egg-info
