"""`amqps://`, with the checks of `rediss://`. By itself, kombu takes a certificate for any host."""

import ssl
from typing import Any

from kombu.transport import pyamqp

_OPTIONS = ("ca_certs", "certfile", "keyfile", "cert_reqs")


class VerifiedTransport(pyamqp.SSLTransport):
    def establish_connection(self) -> Any:
        client: Any = self.client
        # kombu leaves the URL's options under names that py-amqp does not know.
        given, host = client.ssl, client.hostname
        client.ssl = _tls_options(given if isinstance(given, dict) else {}, host)
        try:
            return super().establish_connection()
        finally:
            client.ssl, client.hostname = given, host  # It turns `localhost` into an address.


def _tls_options(given: dict[str, Any], host: str) -> dict[str, Any]:
    options = {
        name: given[f"ssl_{name}"] for name in _OPTIONS if given.get(f"ssl_{name}") is not None
    }
    verifies = options.setdefault("cert_reqs", ssl.CERT_REQUIRED) != ssl.CERT_NONE
    checks_name = verifies and given.get("ssl_check_hostname", True)
    return options | ({"server_hostname": host} if checks_name else {})
