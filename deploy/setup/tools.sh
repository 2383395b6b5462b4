#!/bin/sh
# Usage: tools.sh TIER... Installs what tools.txt lists for these tiers, each in a prefix of its own.
set -eu

here=$(dirname "$0")
cache=${TIDPROF_CACHE:-/var/cache/tidprof-tests}
# Some tests run these programs as another user.
umask 022

install_with_npm() {
    # Debian's npm would replace a node from elsewhere, which brings its own.
    command -v npm >/dev/null || "$here/debian.sh" "$here/debian-npm.txt"
    npm install --loglevel=error --ignore-scripts --no-audit --no-fund --no-update-notifier \
        --cache "$cache/npm" --prefix "$1" "$2" >/dev/null
}

install_with_pip() {
    "$here/../../.venv/bin/python" -m pip install --quiet --no-deps --no-cache-dir \
        --disable-pip-version-check --root-user-action ignore --target "$1" "$2"
}

install_with_conda() {
    if ! micromamba=$(command -v "${MICROMAMBA:-micromamba}"); then
        cat >&2 <<END
These tests need $2, which Debian lacks, and micromamba to fetch it from conda-forge.
Debian 12 has no package of micromamba. It is a single file: install it as the Mamba project's
documentation describes, then put it in /usr/local/bin or give make MICROMAMBA=/its/path
'make test' runs without it.
END
        exit 1
    fi
    "$micromamba" create --yes --quiet --root-prefix "$cache/mamba" --prefix "$1" \
        --override-channels --channel conda-forge "$2"
}

sed -e 's/#.*//' -e '/^\s*$/d' "$here/tools.txt" | while read -r name tier installer package; do
    case " $* " in *" $tier "*) ;; *) continue ;; esac
    prefix=$cache/tools/$name
    # Written last, so that an interrupted install starts again.
    stamp=$prefix/.installed
    if [ -f "$stamp" ] && [ "$(cat "$stamp")" = "$package" ]; then
        continue
    fi
    echo "Installing $package in $prefix"
    rm -rf "$prefix"
    "install_with_$installer" "$prefix" "$package" </dev/null
    echo "$package" >"$stamp"
done
