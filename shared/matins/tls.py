"""One TLS context for a process's HTTP requests: loading the CA bundle costs more than a run."""

import ssl
from functools import cache

import httpx2

from matins.errors import MatinsError, describe


@cache
def tls_context() -> ssl.SSLContext:
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise MatinsError(
            f"cannot load the CA bundle ({describe(error)}). Check SSL_CERT_FILE, or unset it."
        ) from None
