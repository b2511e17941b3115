"""The TLS context of a broker connection, and descriptions of its errors."""

import ssl

from edgesound.common.errors import ConfigError
from edgesound.config.mqtt import MqttSettings

# By OpenSSL's X509_V_ERR code.
_CERTIFICATE_ADVICE = {
    **dict.fromkeys((2, 18, 19, 20, 21), "Set mqtt.ca_file to the authority that signed it"),
    9: "Check this machine's clock",
    10: "Renew the certificate, or correct this machine's clock",
    **dict.fromkeys((62, 64), "The host in mqtt.url must be one that the certificate names"),
}


def create_tls_context(settings: MqttSettings) -> ssl.SSLContext:
    file_settings = f"mqtt.ca_file {settings.ca_file}"
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.ca_file:
            # Python 3.13 turned this on. It rejects the authority that `openssl req -x509` makes,
            # for having no keyUsage. Signatures, dates and host names are verified without it.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if settings.cert_file:
            file_settings = f"mqtt.cert_file {settings.cert_file}"
            file_settings += f" with mqtt.key_file {settings.key_file}" if settings.key_file else ""
            context.load_cert_chain(settings.cert_file, settings.key_file)
    except OSError as error:
        advice = " Certificates and keys must be PEM." if isinstance(error, ssl.SSLError) else ""
        if getattr(error, "reason", None) == "KEY_VALUES_MISMATCH":
            advice = " The key belongs to another certificate."
        raise ConfigError(f"Cannot use {file_settings}: {error.strerror}.{advice}") from error
    return context


def describe_tls_error(error: ssl.SSLError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        advice = _CERTIFICATE_ADVICE.get(error.verify_code, "Issue a new one, or a new authority")
        return f"its certificate is refused ({error.verify_message.rstrip('.')}). {advice}"
    reason = (error.reason or "unexpected EOF").replace("_", " ").lower()
    if "alert" in reason and ("certificate" in reason or "unknown ca" in reason):
        return f"it refuses our certificate ({reason}). Check mqtt.cert_file and mqtt.key_file"
    return f"the TLS handshake failed ({reason}). Check that this port serves TLS 1.2 or later"
