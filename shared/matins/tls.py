"""One TLS context for a process's HTTP requests: loading the CA bundle costs more than a run."""

from functools import cache

import httpx2

tls_context = cache(httpx2.create_ssl_context)
