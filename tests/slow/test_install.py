"""Installation outside the checkout, by pip and by install.sh. These need a package index."""

import subprocess
import sys
import venv

import pytest

from support.tools import ROOT, find_program

pytestmark = pytest.mark.slow


def _run_command(*command, expected_status=0, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == expected_status, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def wheel_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheels")
    _run_command("/usr/bin/python3", "-m", "venv", directory / "builder")
    _run_command(
        directory / "builder/bin/pip", "wheel", "--wheel-dir", directory, f"{ROOT}[gateway]"
    )
    return directory


def test_install_from_a_wheel_then_add_the_suggested_extra(tmp_path, scene):
    _run_command(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    venv.create(tmp_path / "env", with_pip=True)
    _run_command(tmp_path / "env/bin/pip", "install", *tmp_path.glob("*.whl"))
    command = tmp_path / "env/bin/edgesound"
    assert "chainsaw" in _run_command(command, "analyze", scene, cwd=tmp_path)
    error_output = _run_command(command, "demo", "--exit", expected_status=1, cwd=tmp_path)
    _run_command("sh", "-c", error_output.split("Install it with: ")[1])
    assert "The gateway stored" in _run_command(command, "demo", "--exit", cwd=tmp_path)


def test_install_from_a_git_url(tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    _run_command(
        tmp_path / "env/bin/pip", "install", f"edgesound[gateway] @ git+file://localhost{ROOT}"
    )
    assert "The gateway stored" in _run_command(
        tmp_path / "env/bin/edgesound", "demo", "--exit", cwd="/"
    )


_OVERLAY_INSTALL_SCRIPT = r"""
set -e
mount -t tmpfs none $SCRATCH
for directory in etc opt usr/local/bin var/lib var/log; do
  mkdir -p $SCRATCH/$directory/upper $SCRATCH/$directory/work
  mount -t overlay none -o lowerdir=/$directory,upperdir=$SCRATCH/$directory/upper,workdir=$SCRATCH/$directory/work /$directory
done
run_as_service() { setpriv --reuid edgesound --regid edgesound --init-groups env HOME=/var/lib/edgesound "$@"; }
cd /
$INSTALL --wheels $WHEELS </dev/null
cp $SCENE /var/lib/edgesound/scene.wav
run_as_service edgesound run --config /etc/edgesound/recorder.yaml --input /var/lib/edgesound/scene.wav
echo '# mine' >>/etc/edgesound/recorder.yaml
$INSTALL --wheels $WHEELS </dev/null
$INSTALL --wheels $WHEELS --gateway </dev/null
tail -1 /etc/edgesound/recorder.yaml
systemctl is-enabled edgesound edgesound-gateway edgesound-poweroff.path
echo "releases: $(ls -d /opt/edgesound/release-* | wc -l)"
echo "events: $(run_as_service edgesound export --config /etc/edgesound/recorder.yaml | wc -l)"
"""  # noqa: E501


def test_install_script_works_offline_and_keeps_data_on_upgrade(wheel_directory, scene, tmp_path):
    env = {
        "PATH": "/usr/local/bin:/usr/bin:/usr/sbin",
        "SCRATCH": tmp_path,
        "INSTALL": ROOT / "systemd" / "install.sh",
        "WHEELS": wheel_directory,
        "SCENE": scene,
    }
    output = _run_command(
        find_program("unshare"), "--mount", "--net", "sh", "-c", _OVERLAY_INSTALL_SCRIPT, env=env
    )
    assert "# mine\nenabled\nenabled\nenabled\nreleases: 1\nevents: 3\n" in output
