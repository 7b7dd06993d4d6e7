"""Rendering. Every value is escaped, and a page loads nothing that is not the console's own."""

from datetime import datetime
from typing import Any
from urllib.parse import quote

import jinja2
from fastapi import Response
from fastapi.responses import HTMLResponse

from matins.db.execution.files import StoredFile
from matins_console.phrases import FILTERS, MUTE_DURATIONS

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self' 'unsafe-inline'; "
    "script-src 'self'; connect-src 'self'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    # The address of a page may be a credential.
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Robots-Tag": "noindex",
    "X-Content-Type-Options": "nosniff",
}

_templates = jinja2.Environment(
    loader=jinja2.ChoiceLoader(
        [jinja2.PackageLoader(__package__, folder) for folder in ("templates", "static")]
    ),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= FILTERS
_templates.globals |= {"moment": datetime.fromisoformat, "mute_durations": MUTE_DURATIONS}


def page(template: str, status: int, /, **names: Any) -> HTMLResponse:
    text = _templates.get_template(template).render(names)
    return HTMLResponse(text.encode(errors="replace"), status, _HEADERS)


def download(file: StoredFile, content: bytes) -> Response:
    """A skill made it, so a browser must save it, and never show it as one of our pages."""
    headers = _HEADERS | {
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "Content-Disposition": f"attachment; filename*=utf-8''{quote(file.name, safe='')}",
    }
    return Response(content, headers=headers, media_type=file.content_type)
