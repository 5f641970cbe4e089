#!/usr/bin/env bash
# Installs the Debian and npm packages that the tests need, then runs all tests. Needs Go 1.27 and Node.js 26.
# Arguments go to `go test`, for example: ./test.sh -race -run TestRobustness
set -euo pipefail
cd "$(dirname "$0")"

# Debian installs mosquitto and haproxy in /usr/sbin, which is not in an ordinary user's PATH.
export PATH="$PATH:/usr/local/go/bin:/usr/sbin"

run_as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

has_command() {
  command -v "$1" >/dev/null
}

missing_servers=() # each package has a systemd unit of the same name
has_command mosquitto || missing_servers+=(mosquitto)
has_command initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || missing_servers+=(postgresql)
has_command redis-server || missing_servers+=(redis-server)
has_command haproxy || missing_servers+=(haproxy)
has_command promtool || missing_servers+=(prometheus)

missing_packages=("${missing_servers[@]}")
has_command mosquitto_sub || missing_packages+=(mosquitto-clients)
has_command docker-compose || docker compose version &>/dev/null || missing_packages+=(docker-compose)
has_command chromium || missing_packages+=(chromium)
has_command buildah || missing_packages+=(buildah uidmap) # without root, buildah needs uidmap
has_command curl || missing_packages+=(curl)
has_command git || missing_packages+=(git)
has_command gcc || missing_packages+=(gcc libc6-dev) # the race detector needs cgo

if ((${#missing_packages[@]} > 0)); then
  echo "Installing: ${missing_packages[*]}" >&2
  run_as_root apt-get update
  run_as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${missing_packages[@]}"
fi

# The tests start their own servers, and Mosquitto's service would occupy the gateway's port 1883.
if ((${#missing_servers[@]} > 0)) && [[ -d /run/systemd/system ]]; then
  run_as_root systemctl disable --now "${missing_servers[@]}"
fi

go mod download # the Dockerfile's test builds offline
for directory in e2e/oidcprovider e2e/azuresdk; do
  npm ci --prefix "$directory" --engine-strict --no-audit --no-fund
done

exec go test -timeout 80m "$@" ./...
