"""Names the query parameters that a route does not have. To refuse them would break callers."""

from collections.abc import Iterator

import structlog
from fastapi import Request, Response
from fastapi.dependencies.models import Dependant

from matins.errors import suggest

log = structlog.get_logger()

_MOST_NAMED = 5
_NAME_CHARS = 40


def warn_of_unknown(request: Request, response: Response) -> None:
    if not (route := request.scope.get("route")) or response.status_code == 401:
        return
    known = set(_parameters_of(route.dependant))
    for name in [name for name in request.query_params if name not in known][:_MOST_NAMED]:
        # A header holds only printable ASCII, and this one is in double quotes.
        shown = ascii(name[:_NAME_CHARS]).replace('"', "'").replace("\\", "\\\\")
        text = f"unknown query parameter {shown} is ignored; {suggest(name[:_NAME_CHARS], known)}"
        response.headers.append("Warning", f'299 matins "{text}"')
        log.warning("query parameter ignored", route=route.path, why=text)


def _parameters_of(dependant: Dependant) -> Iterator[str]:
    yield from (parameter.alias for parameter in dependant.query_params)
    for each in dependant.dependencies:
        yield from _parameters_of(each)
