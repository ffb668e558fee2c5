#!/usr/bin/env bash
# Gradescope runs this once, while it builds the image. Its own Python may be too old.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")"
version=$(cat python-version)

if ! command -v uv >/dev/null; then
    if ! python3 -m pip --version >/dev/null 2>&1; then
        if command -v apt-get >/dev/null; then
            apt-get update
            DEBIAN_FRONTEND=noninteractive apt-get install -y python3-pip
        else  # Gradescope also offers Fedora and Rocky Linux.
            dnf install -y python3-pip
        fi
    fi
    python3 -m pip install --quiet --upgrade --target .tools uv
    PATH="$PWD/.tools/bin:$PATH"
fi

# uv downloads that Python unless the image has it.
export UV_PYTHON_INSTALL_DIR="$PWD/.python"
rm -rf .environment
uv venv --no-project --python "$version" .environment

uv pip install --no-cache --compile-bytecode --python .environment/bin/python \
    --constraint constraints.txt --requirement requirements.txt ./keras_grader-*.whl

# Grade an empty file, so that a grader that cannot run here fails the build and not the students.
trial=$(mktemp -d)
ln -s "$PWD" "$trial/source"
mkdir "$trial/submission"
: >"$trial/submission/model.keras"
.environment/bin/python -I -m grader.exports.gradescope.autograder "$trial"
rm -r "$trial"
