#!/bin/sh
# Usage: venv.sh [dev]. Installs this checkout in .venv, with the test tools if asked.
set -eu
cd "$(dirname "$0")/../.."

extra=${1:-}
wanted=$({ pwd -P; /usr/bin/python3 --version; cat setup.cfg; } | sha256sum)
has() {
    [ -f ".venv/.installed-$1" ] && [ "$(cat ".venv/.installed-$1")" = "$wanted" ]
}

if ! has dev && ! has "$extra"; then
    echo "Installing tidprof and its Python dependencies in .venv"
    .venv/bin/python -c 'import pip' 2>/dev/null || /usr/bin/python3 -m venv .venv
    .venv/bin/python -m pip install --quiet --disable-pip-version-check \
        --editable ".${extra:+[$extra]}"
    echo "$wanted" >".venv/.installed-$extra"
fi
# Otherwise the first run under sudo would leave __pycache__ directories that belong to root.
.venv/bin/python -m compileall -q agent/tidprof
