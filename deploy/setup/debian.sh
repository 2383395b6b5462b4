#!/bin/sh
# Usage: debian.sh LIST... Installs those of the listed Debian packages that are missing.
set -eu

if ! command -v apt-get >/dev/null; then
    echo "This set-up needs apt. Elsewhere, install the equivalents of what is listed in: $*" >&2
    exit 1
fi

missing=
for package in $(sed 's/#.*//' "$@"); do
    dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null |
        grep -qx installed || missing="$missing $package"
done
[ -n "$missing" ] || exit 0
[ "$(id -u)" = 0 ] || exec sudo "$0" "$@"

# Debian starts the servers that it installs. The tests start their own, on loopback.
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ]; then
    trap 'rm -f $policy' EXIT
    trap 'exit 1' HUP INT TERM
    printf '#!/bin/sh\nexit 101\n' >$policy
    chmod 755 $policy
fi

echo "Installing$missing"
export DEBIAN_FRONTEND=noninteractive
apt="apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0"
# One unreachable source need not stop us; the install fails if it matters.
$apt update || true
# shellcheck disable=SC2086 # one word for each package
$apt install --yes --no-install-recommends $missing </dev/null

# Nor should they start at the next boot.
if command -v systemctl >/dev/null; then
    # shellcheck disable=SC2086
    for unit in $(dpkg --listfiles $missing | grep -E '/systemd/system/[^/@]+\.(service|socket)$'); do
        [ -L "$unit" ] || systemctl --quiet disable "${unit##*/}"
    done
fi
