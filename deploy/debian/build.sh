#!/bin/sh
# Usage: build.sh DIRECTORY [amd64|arm64]. Builds a package there, for this machine's Python.
set -eu
umask 022
mkdir -p "$1"
output=$(realpath "$1")
cd "$(dirname "$0")/../.."

architecture=${2:-$(dpkg --print-architecture)}
case $architecture in
amd64) machine=x86_64 ;;
arm64) machine=aarch64 ;;
*) echo "tidprof runs on amd64 and arm64, not on $architecture" >&2 && exit 1 ;;
esac
libc=$(getconf GNU_LIBC_VERSION | cut -d' ' -f2)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
home=/usr/lib/tidprof
python=/usr/bin/python3
minor=$($python -c 'import sys; print(sys.version_info.minor)')
libraries=$home/lib/python3.$minor/site-packages

# From a copy, since setuptools would build in the checkout and take stale files from there.
mkdir "$work/source"
cp -r agent bpf LICENSE MANIFEST.in README.md pyproject.toml setup.cfg "$work/source"
$python -m venv "$work/pip"
install_library() {
    "$work/pip/bin/pip" install --quiet --disable-pip-version-check --no-compile \
        --target "$root$libraries" "$@"
}
# pip judges a requirement's condition by the machine that it runs on, whatever --platform says.
sed -n '/^install_requires/,/^$/s/^ \+//p' setup.cfg |
    sed -e "s/; platform_machine == \"$machine\"//" -e '/platform_machine/d' >"$work/requirements"
platforms=$(seq -f "--platform=manylinux_2_%g_$machine" "${libc#2.}" -1 17)
# shellcheck disable=SC2086 # one word for each platform
install_library --only-binary=:all: $platforms "--platform=manylinux2014_$machine" \
    --requirement "$work/requirements"
rm -rf "${root:?}$libraries/bin"
install_library --no-deps "$work/source"
rm -rf "${root:?}$libraries/bin" "$root$libraries"/tidprof-*.dist-info/direct_url.json
find "$root$libraries/numpy" -name tests -prune -exec rm -r {} +
# The service cannot write these, and files written later would outlive the package.
$python -m compileall -q -s "$root" -p / --invalidation-mode unchecked-hash "$root$libraries"

# A virtual environment, so that the agent's children find the same libraries.
mkdir "$root$home/bin"
ln -s $python "$root$home/bin/python3"
printf 'home = /usr/bin\ninclude-system-site-packages = false\n' >"$root$home/pyvenv.cfg"

install -D -t "$root/usr/bin" deploy/debian/tidprof
install -D -m 644 -t "$root/etc/tidprof" deploy/debian/tidprof.toml
install -D -m 644 -t "$root/lib/systemd/system" deploy/systemd/tidprof.service
install -D -m 644 -t "$root/usr/share/doc/tidprof" README.md CHANGELOG.md docs/*.md
install -D -m 644 -t "$root/usr/share/tidprof" deploy/monitoring/*
{
    cat LICENSE
    printf '\nEach bundled library has its licence in %s/*.dist-info.\n' "$libraries"
} >"$root/usr/share/doc/tidprof/copyright"

install -D -t "$root/DEBIAN" deploy/debian/postinst deploy/debian/prerm deploy/debian/postrm
echo /etc/tidprof/tidprof.toml >"$root/DEBIAN/conffiles"
(cd "$root" && find lib usr -type f -exec md5sum {} + >DEBIAN/md5sums)
sed -e "s/@VERSION@/$("$root$home/bin/python3" -Ic 'import tidprof; print(tidprof.__version__)')/" \
    -e "s/@ARCHITECTURE@/$architecture/" \
    -e "s/@KILOBYTES@/$(du -sk "$root" | cut -f1)/" \
    -e "s/@PYTHON@/3.$minor/" -e "s/@NEXT_PYTHON@/3.$((minor + 1))/" \
    -e "s/@LIBC@/$libc/" \
    deploy/debian/control >"$root/DEBIAN/control"
dpkg-deb --root-owner-group -Zzstd -z6 --build "$root" "$output"
