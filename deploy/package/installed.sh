# Sourced by the builders of packages, each of which is given a tree and an output directory.
# It lays out in $root what they all install, and sets $output, $version, $machine and $architecture.

umask 022
tree=$(realpath "$1")
mkdir -p "$2"
output=$(realpath "$2")
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root

version=$(sed -n 's/^Version: //p' "$tree"/lib/python3*/site-packages/tidprof-*.dist-info/METADATA)
case $(eu-readelf --file-header "$tree/libexec/tidprof") in
*AARCH64*) machine=aarch64 architecture=arm64 ;;
*) machine=x86_64 architecture=amd64 ;;
esac

mkdir -p "$root/usr/lib/tidprof" "$root/usr/share/doc"
cp -a "$tree/lib" "$tree/libexec" "$root/usr/lib/tidprof"
cp -a "$tree/share/doc" "$root/usr/share/doc/tidprof"
cp -a "$tree/share/monitoring" "$root/usr/share/tidprof"
cp -a "$tree/share/kubernetes" "$tree/share/licenses" "$root/usr/share/tidprof"
{
    cat LICENSE
    printf '\nWhat is bundled has its licences in /usr/share/tidprof/licenses, and in\n'
    printf '/usr/lib/tidprof/lib/python3*/site-packages/*.dist-info.\n'
} >"$root/usr/share/doc/tidprof/copyright"
install -D deploy/package/installed-launcher "$root/usr/bin/tidprof"
