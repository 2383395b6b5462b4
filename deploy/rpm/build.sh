#!/bin/sh
# Usage: build.sh TREE DIRECTORY. Wraps the tree as an RPM there.
set -eu
. "$(dirname "$0")/../package/installed.sh"

install -D -m 644 -t "$root/etc/tidprof" deploy/package/tidprof.toml
install -D -m 644 -t "$root/usr/lib/systemd/system" deploy/systemd/tidprof.service
rpmbuild -bb --quiet --nodeps --target "$machine" \
    --define "_topdir $work/rpm" --define "_dbpath $work/database" --define "_buildhost localhost" \
    --define "tidprof_version $version" --define "tidprof_root $root" deploy/rpm/tidprof.spec
cp "$work/rpm/RPMS/$machine"/*.rpm "$output"
echo "Wrote $output/tidprof-$version-1.$machine.rpm"
