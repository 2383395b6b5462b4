#!/bin/sh
# Usage: build.sh TREE DIRECTORY. Wraps the tree as an OCI archive there.
# Besides tidprof it holds only glibc and libdw, from this machine's Debian sources. It has no shell.
set -eu
. "$(dirname "$0")/../package/installed.sh"

# apt with a state of its own, in which nothing is installed.
mkdir -p "$work/apt/lists/partial" "$work/apt/archives/partial"
touch "$work/apt/status"
own_apt() {
    apt-get -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture" \
        -o "Dir::State=$work/apt" -o "Dir::State::status=$work/apt/status" -o "Dir::Cache=$work/apt" \
        -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)" "$@"
}
# One unreachable source need not stop us; the download fails if it matters.
own_apt update || true
own_apt install --yes --download-only --no-install-recommends libc6 libdw1

for name in lib lib64; do
    mkdir -p "$root/usr/$name"
    ln -s "usr/$name" "$root/$name"
done
# Scanners of images look there for what is installed.
mkdir -p "$root/var/lib/dpkg/status.d"
for archive in "$work"/apt/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$archive" | tar -xC "$root" --keep-directory-symlink \
        --exclude='*/gconv' --exclude='changelog*' --exclude='*/lintian'
    dpkg-deb --field "$archive" >"$root/var/lib/dpkg/status.d/$(dpkg-deb --field "$archive" Package)"
done
mkdir -p "$root/etc/tidprof" "$root/var/lib/tidprof" "$root/tmp"
chmod 1777 "$root/tmp"
echo 'root:x:0:0::/:/sbin/nologin' >"$root/etc/passwd"

archive=$output/tidprof-$version-$architecture.oci.tar
/usr/bin/python3 -B deploy/image/oci.py "$root" "localhost/tidprof:$version" "$architecture" \
    "$archive" /usr/bin/tidprof
echo "Wrote $archive"
