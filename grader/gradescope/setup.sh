#!/usr/bin/env bash
# Gradescope runs this once, while it builds the image. Its own Python may be too old.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")"
version=$(cat python-version)

if ! command -v uv >/dev/null; then
    if ! python3 -m pip --version >/dev/null 2>&1; then
        apt-get update
        apt-get install -y python3-pip
    fi
    python3 -m pip install --quiet --upgrade --target .tools uv
    PATH="$PWD/.tools/bin:$PATH"
fi

# uv downloads that Python unless the image has it. Where it cannot, conda-forge may be in reach.
export UV_PYTHON_INSTALL_DIR="$PWD/.python"
rm -rf .environment
uv venv --no-project --python "$version" .environment ||
    micromamba create --yes --quiet --prefix "$PWD/.environment" -c conda-forge "python=$version"

uv pip install --no-cache --compile-bytecode --python .environment/bin/python \
    --constraint constraints.txt ./keras_grader-*.whl

# Grade an empty file, so that a grader that cannot run here fails the build and not the students.
trial=$(mktemp -d)
ln -s "$PWD" "$trial/source"
mkdir "$trial/submission"
: >"$trial/submission/model.keras"
.environment/bin/python -I -m grader.gradescope.autograder "$trial"
rm -r "$trial"
