#!/bin/sh
# Checks binder/ without Docker: repo2docker must recognise it, and its steps, replayed on the
# tracked files in a new environment, must run every notebook. Needs the Python of runtime.txt.
set -eu
cd "$(dirname "$0")/.."
python=$(tr -d - < binder/runtime.txt)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/repo"
git ls-files -z | tar --null --files-from=- -cf - | tar -xf - -C "$scratch/repo"
cd "$scratch"

"$python" -m venv builder
builder/bin/pip install --quiet jupyter-repo2docker
builder/bin/repo2docker --no-build --user-name jovyan --user-id 1000 repo > recipe 2>&1 ||
    { cat recipe >&2; exit 1; }
for step in "python=${python#python}" binder/requirements.txt binder/postBuild; do
    grep -qF "$step" recipe || { echo "repo2docker did not pick up $step" >&2; exit 1; }
done

"$python" -m venv image
export PATH="$scratch/image/bin:$PATH"
export JUPYTER_CONFIG_DIR="$scratch/config" JUPYTER_DATA_DIR="$scratch/data"
cd repo
pip install --quiet -r binder/requirements.txt
binder/postBuild
jupyter execute --timeout=120 notebooks/*.ipynb
echo "binder/ is recognised, and runs every notebook."
