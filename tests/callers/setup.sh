# Sourced in this folder. Installs the clients, and puts their Python and Node 22 or later on PATH.

# `need` would take any Node, so an older one gets a newer beside it.
if ! node -e 'process.exit(parseInt(process.versions.node) >= 22 ? 0 : 1)' 2>/dev/null; then
  . ../../scripts/tools.sh
  if [[ ! -x $tools/node22/bin/node ]]; then
    command -v micromamba >/dev/null || { echo "install micromamba, or Node 22 or later" >&2 && exit 2; }
    micromamba create --quiet --yes --prefix "$tools/node22" --channel conda-forge nodejs=22
  fi
  PATH=$tools/node22/bin:$PATH
fi

if ! cmp -s package-lock.json node_modules/installed.json; then
  npm ci --silent --no-audit --no-fund
  cp package-lock.json node_modules/installed.json
fi

[[ -x .venv/bin/python ]] || "${PYTHON:-python3}" -m venv .venv
if ! cmp -s requirements.txt .venv/installed.txt; then
  .venv/bin/python -m pip install --quiet --disable-pip-version-check -r requirements.txt
  cp requirements.txt .venv/installed.txt
fi
PATH=$PWD/.venv/bin:$PATH
