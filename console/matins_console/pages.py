"""Rendering. Every value is escaped, and a page may load nothing and run nothing."""

from typing import Any

import jinja2
from fastapi.responses import HTMLResponse

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    # The address of a page may be a credential.
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Robots-Tag": "noindex",
    "X-Content-Type-Options": "nosniff",
}

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
)


def page(template: str, status: int, **names: Any) -> HTMLResponse:
    text = _templates.get_template(template).render(names)
    return HTMLResponse(text.encode(errors="replace"), status, _HEADERS)
