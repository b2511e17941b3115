#!/usr/bin/env bash
# Install or upgrade edgesound as a service. Settings, models and events are kept.
set -euo pipefail
umask 022

usage="usage: sudo systemd/install.sh [--gateway] [--wheels DIR]
  --gateway     set up the gateway instead of the recorder
  --wheels DIR  install from a directory of wheels, with no network"
script_directory=$(cd "$(dirname "$0")" && pwd)
service=edgesound
wheel_directory=

exit_with_error() { echo "$1" >&2; exit 1; }

while [ $# -gt 0 ]; do
  case $1 in
    --gateway) service=edgesound-gateway ;;
    --wheels) [ -d "${2:-}" ] || exit_with_error "--wheels needs a directory of wheels."; wheel_directory=$2; shift ;;
    -h | --help) echo "$usage"; exit ;;
    *) exit_with_error "$usage" ;;
  esac
  shift
done
[ "$(id -u)" = 0 ] || exit_with_error "Run this with sudo."
[ "$(getconf LONG_BIT)" = 64 ] || exit_with_error "edgesound needs a 64-bit system: LiteRT has no other build."
python=${PYTHON:-/usr/bin/python3}
"$python" -c 'import sys; sys.exit(not (3, 10) <= sys.version_info < (3, 15))' ||
  exit_with_error "edgesound needs Python 3.10 to 3.14. Name one: sudo PYTHON=/path/to/python3.14 $0"

missing_packages=()
"$python" -c 'import ensurepip' 2>/dev/null || missing_packages+=(python3-venv)
if [ $service = edgesound ] && ! /sbin/ldconfig -p | grep libportaudio.so.2 >/dev/null; then
  missing_packages+=(libportaudio2)
fi
if [ ${#missing_packages[@]} -gt 0 ]; then
  [ -z "$wheel_directory" ] || exit_with_error "First install these system packages: ${missing_packages[*]}"
  apt-get update
  apt-get install -y "${missing_packages[@]}"
fi

extra=
if [ $service = edgesound-gateway ] || [ -e /etc/systemd/system/edgesound-gateway.service ]; then
  extra="[gateway]"
fi

# A new environment each time, so that a failed upgrade leaves the running one intact.
mkdir -p /opt/edgesound
release_directory=$(mktemp -d /opt/edgesound/release-XXXXXX)
trap 'rm -rf "$release_directory"' EXIT
chmod 755 "$release_directory"
"$python" -m venv "$release_directory"
if [ -n "$wheel_directory" ]; then
  "$release_directory/bin/pip" install --quiet --no-index --find-links "$wheel_directory" "edgesound$extra"
else
  "$release_directory/bin/pip" install --quiet "$script_directory/..$extra"
fi
"$release_directory/bin/python" -I -c 'import edgesound; edgesound.load_model("cnn10")'
sync
ln -sfn "$release_directory" /opt/edgesound/current
trap - EXIT
ln -sfn /opt/edgesound/current/bin/edgesound /usr/local/bin/edgesound

id edgesound >/dev/null 2>&1 ||
  useradd --system --user-group --groups audio --home-dir /var/lib/edgesound --shell /usr/sbin/nologin edgesound
install -d -o edgesound -g edgesound /var/lib/edgesound /var/lib/edgesound/models
install -d -g edgesound -m 750 /etc/edgesound

if [ $service = edgesound ]; then
  config=/etc/edgesound/recorder.yaml
  [ -e $config ] || /usr/local/bin/edgesound init --config $config \
    --models /var/lib/edgesound/models --data-dir /var/lib/edgesound
else
  config=/etc/edgesound/gateway.yaml
  [ -e $config ] || cat >$config <<'YAML'
mqtt:
  url: mqtt://127.0.0.1:1883
database: sqlite:////var/lib/edgesound/gateway.db
http:
  port: 8080
YAML
fi
# This includes the passwords and keys from `provision`, which have mode 600.
chown -R root:edgesound /etc/edgesound
chmod -R u=rwX,g=rX,o= /etc/edgesound

install -m 644 "$script_directory/$service.service" /etc/systemd/system/
units=("$service.service")
if [ $service = edgesound ]; then
  install -m 644 "$script_directory"/edgesound-poweroff.{path,service} /etc/systemd/system/
  units+=(edgesound-poweroff.path)
fi
systemctl enable --quiet "${units[@]}"
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  for unit in edgesound.service edgesound-gateway.service; do
    [ ! -e /etc/systemd/system/$unit ] || systemctl try-restart $unit
  done
  systemctl start "${units[@]}"
fi
find /opt/edgesound -maxdepth 1 -name 'release-*' ! -path "$release_directory" -exec rm -rf {} +
echo "Installed $(/usr/local/bin/edgesound --version) as $service.service. Its settings are in $config."
if [ $service = edgesound ] && [ ! -d /var/lib/edgesound/models/birdnet ]; then
  echo "BirdNET is not in /var/lib/edgesound/models. To detect species, install it and restart the service:"
  echo "  sudo -u edgesound -H edgesound convert --int8 --models /var/lib/edgesound/models"
fi
