"""Runs the console."""

import socket

import structlog
import uvicorn

from matins.app_context import AppContext
from matins.errors import MatinsError
from matins.logs import configure_logs
from matins.settings import Settings
from matins_console.app import create_app

log = structlog.get_logger()

_DRAIN_SECONDS = 10


def serve(settings: Settings, host: str, port: int, *, public_only: bool) -> None:
    configure_logs(settings.log_level)
    with AppContext(settings) as app, _listen(host, port) as listener:
        app.broker  # noqa: B018  If it is not set up, say so now.
        app.config()  # Its secrets must be known, to be masked in what arrives.
        # No access log: a query may hold a token.
        config = uvicorn.Config(
            create_app(app, public_only=public_only),
            # With httptools, a request that asks for HTTP/2, as Java's do, would lose its body.
            http="h11",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        log.info("console ready", host=host, port=listener.getsockname()[1])
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise MatinsError(
            f"cannot listen on {host} port {port}: {str(error.strerror).partition(' (')[0]}. "
            "Choose another with --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
