# Sourced by `check` and `lint`: enters this folder, and makes .venv match requirements.txt.
cd "$(dirname "$0")"
[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
if ! cmp -s requirements.txt .venv/installed.txt; then
    .venv/bin/python -m pip install --quiet -r requirements.txt
    cp requirements.txt .venv/installed.txt
fi
PATH="$PWD/.venv/bin:$PATH"
