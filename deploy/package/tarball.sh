#!/bin/sh
# Usage: tarball.sh TREE DIRECTORY. Packs the tree there, under a top directory with the tree's name.
set -eu
name=$(basename "$1")
mkdir -p "$2"
tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner \
    --file "$2/$name.tar.gz" --directory "$(dirname "$1")" "$name"
echo "Wrote $2/$name.tar.gz"
