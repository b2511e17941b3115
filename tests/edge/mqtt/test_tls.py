import datetime
import subprocess

import pytest
import trustme

from edgesound.common.errors import ConfigError
from support.samples import build_detection_events
from support.stations import UplinkHarness
from support.tools import find_program, wait_until

YEAR_2020 = datetime.datetime(2020, 1, 1, tzinfo=datetime.timezone.utc)


def start_tls_broker(broker, directory, *settings):
    files = (f"{kind}file {directory}/broker.pem" for kind in ("cert", "key"))
    broker.start("allow_anonymous true", *files, *settings)
    return broker.url.replace("mqtt:", "mqtts:")


def test_connect_verifies_the_broker_certificate(tmp_path, broker):
    trusted, other = trustme.CA(), trustme.CA()
    trusted.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "b.pem")
    trusted.cert_pem.write_to_path(tmp_path / "trusted.pem")
    other.cert_pem.write_to_path(tmp_path / "other.pem")
    broker.start("allow_anonymous true", *(f"{k}file {tmp_path}/b.pem" for k in ("cert", "key")))
    url = broker.url.replace("mqtt:", "mqtts:")
    with UplinkHarness(tmp_path, url, ca_file=tmp_path / "other.pem").connect() as sender:
        sender.append_events(build_detection_events(1))
        assert "certificate is refused" in wait_until(lambda: sender.uplink.error_message)
    with UplinkHarness(tmp_path, broker.url).connect() as sender:
        assert "mqtts://" in wait_until(lambda: sender.uplink.error_message)
    with UplinkHarness(tmp_path, url, ca_file=tmp_path / "trusted.pem").connect() as sender:
        sender.wait_until_sent()


def test_connect_accepts_a_private_authority_without_key_usage(tmp_path, broker):
    (tmp_path / "empty.cnf").write_text("[req]\ndistinguished_name = dn\n[dn]\n")
    request = "req -x509 -config empty.cnf -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    for arguments in (
        "-subj /CN=ca -addext basicConstraints=critical,CA:TRUE -keyout ca.key -out ca.pem",
        "-subj /CN=broker -addext subjectAltName=IP:127.0.0.1 -CA ca.pem -CAkey ca.key"
        " -keyout broker.pem -out broker.pem",
    ):
        command = [find_program("openssl"), *request.split(), *arguments.split()]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    url = start_tls_broker(broker, tmp_path)
    with UplinkHarness(tmp_path, url, ca_file=tmp_path / "ca.pem").connect() as sender:
        wait_until(lambda: sender.uplink.is_connected or sender.uplink.error_message)
        assert sender.uplink.error_message is None


@pytest.mark.parametrize(
    ("cause", "expected"),
    [
        ("other authority", "Set mqtt.ca_file"),
        ("other host", "The host in mqtt.url"),
        ("expired", "has expired). Renew"),
        ("no client certificate", "mqtt.cert_file"),
        ("plain port", "serves TLS"),
    ],
)
def test_connect_names_the_cause_of_a_tls_failure(tmp_path, broker, cause, expected):
    authority = trustme.CA()
    certificate = authority.issue_cert(
        "broker.example" if cause == "other host" else "127.0.0.1",
        not_after=YEAR_2020 if cause == "expired" else None,
    )
    certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "broker.pem")
    trusted = trustme.CA() if cause == "other authority" else authority
    trusted.cert_pem.write_to_path(tmp_path / "ca.pem")
    if cause == "plain port":
        url = broker.start().url.replace("mqtt:", "mqtts:")
    else:
        settings = "require_certificate true", f"cafile {tmp_path}/ca.pem"
        url = start_tls_broker(broker, tmp_path, *settings)
    with UplinkHarness(tmp_path, url, ca_file=tmp_path / "ca.pem").connect() as sender:
        error_message = wait_until(lambda: sender.uplink.error_message)
    assert expected in error_message
    assert ("clock" in error_message) == (cause == "expired")


def test_connect_names_a_key_of_another_certificate(tmp_path):
    authority = trustme.CA()
    authority.issue_cert("a").cert_chain_pems[0].write_to_path(tmp_path / "a.pem")
    authority.issue_cert("b").private_key_pem.write_to_path(tmp_path / "b.key")
    files = {"cert_file": tmp_path / "a.pem", "key_file": tmp_path / "b.key"}
    with (
        UplinkHarness(tmp_path, "mqtts://127.0.0.1", **files) as sender,
        pytest.raises(ConfigError, match=r"mqtt\.key_file .*belongs to another certificate"),
    ):
        sender.connect()
