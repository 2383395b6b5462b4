#!/bin/sh
# Usage: conda.sh LIST. Installs each line of the list from conda-forge, in a prefix of its own.
set -eu

cache=${TIDPROF_CACHE:-/var/cache/tidprof-tests}
# Some tests run these programs as another user.
umask 022

sed -e 's/#.*//' -e '/^\s*$/d' "$1" | while read -r name packages; do
    prefix=$cache/tools/$name
    # Written last, so that an interrupted install starts again.
    stamp=$prefix/.installed
    if [ -f "$stamp" ] && [ "$(cat "$stamp")" = "$packages" ]; then
        continue
    fi
    if ! micromamba=$(command -v "${MICROMAMBA:-micromamba}"); then
        cat >&2 <<END
The tests need $packages, which Debian lacks, and micromamba to fetch it from conda-forge.
Debian 12 has no package of micromamba. It is a single file: install it as the Mamba project's
documentation describes, then put it in /usr/local/bin or name it: make test MICROMAMBA=/its/path
END
        exit 1
    fi
    echo "Installing $packages in $prefix"
    rm -rf "$prefix"
    # shellcheck disable=SC2086 # one word for each package
    "$micromamba" create --yes --quiet --root-prefix "$cache/mamba" --prefix "$prefix" \
        --override-channels --channel conda-forge $packages </dev/null
    echo "$packages" >"$stamp"
done
