"""nginx as a TLS proxy on loopback, with the `location` block of docs/web.md."""

import re
import socket
import subprocess
from contextlib import contextmanager

import trustme

from support.tools import ROOT, find_free_port, find_program, wait_until


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def run_nginx(directory, upstream_port):
    """Yields the proxy's URL. No browser trusts its certificate."""
    port, manual = find_free_port(), (ROOT / "docs" / "web.md").read_text(encoding="utf-8")
    location = re.search(r"location / \{.*?\}", manual, re.DOTALL)[0]
    certificate = trustme.CA().issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(directory / "tls.pem")
    temporary_paths = "".join(
        f"{name}_temp_path {name};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (directory / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}"
        f"http {{ access_log off; {temporary_paths} server {{ listen 127.0.0.1:{port} ssl http2;"
        "ssl_certificate tls.pem; ssl_certificate_key tls.pem;"
        f"{location.replace('8080', str(upstream_port))} }} }}"
    )
    command = find_program("nginx"), "-p", directory, "-c", "nginx.conf", "-e", "nginx.log"
    with subprocess.Popen(command) as process:
        try:
            wait_until(lambda: _is_listening(port) or process.poll() is not None)
            assert process.poll() is None, (directory / "nginx.log").read_text()
            yield f"https://127.0.0.1:{port}/"
        finally:
            process.terminate()
