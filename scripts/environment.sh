# Sourced by the other scripts. They keep everything in .venv and .cache, in the repository root.
repository_root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${VENV:-$repository_root/.venv}
# The newest Python that LiteRT is built for, or else the system's own, as on a board.
python=${PYTHON:-$("python$(<"$repository_root/.python-version")" -c 'import sys; print(sys.executable)' 2>/dev/null || echo python3)}

# install_system_packages NAME...: install the missing packages, on systems that have apt-get.
install_system_packages() {
  command -v apt-get >/dev/null || return 0
  local missing=() name sudo_prefix=()
  for name in "$@"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null)" = installed ] || missing+=("$name")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  [ "$(id -u)" = 0 ] || sudo_prefix=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${sudo_prefix[@]}" apt-get update -qq
  "${sudo_prefix[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

# install_project EXTRAS: install this checkout into the environment, unless that is already done.
install_project() {
  local stamp=$venv/installed-$1
  if [ ! -x "$venv/bin/pip" ]; then
    "$python" -c 'import ensurepip' 2>/dev/null || install_system_packages python3-venv
    "$python" -m venv "$venv"
  fi
  if ! cmp -s "$repository_root/pyproject.toml" "$stamp"; then
    echo "Installing edgesound[$1] into $venv" >&2
    "$venv/bin/pip" install --quiet --editable "$repository_root[$1]"
    cp "$repository_root/pyproject.toml" "$stamp"
  fi
}
