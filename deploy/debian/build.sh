#!/bin/sh
# Usage: build.sh TREE DIRECTORY. Wraps the tree as a Debian package there.
set -eu
. "$(dirname "$0")/../package/installed.sh"

install -D -m 644 -t "$root/etc/tidprof" deploy/package/tidprof.toml
install -D -m 644 -t "$root/lib/systemd/system" deploy/systemd/tidprof.service
install -D -t "$root/DEBIAN" deploy/debian/postinst deploy/debian/prerm deploy/debian/postrm
echo /etc/tidprof/tidprof.toml >"$root/DEBIAN/conffiles"
(cd "$root" && find lib usr -type f -exec md5sum {} + >DEBIAN/md5sums)
sed -e "s/@VERSION@/$version/" -e "s/@ARCHITECTURE@/$architecture/" \
    -e "s/@KILOBYTES@/$(du -sk "$root" | cut -f1)/" deploy/debian/control >"$root/DEBIAN/control"
# The dpkg of Debian 11 does not know zstd.
dpkg-deb --root-owner-group -Zxz -z1 --build "$root" "$output"
