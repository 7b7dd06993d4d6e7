"""A form that is sent twice, to any of the consoles, acts once."""

import hashlib
import time
from collections.abc import Callable, Mapping

from matins.db.database import Sql
from matins.db.system import submissions
from matins.errors import DatabaseUnavailable, MatinsError, Outdated

_PATIENCE_SECONDS, _PAUSE_SECONDS = 10, 0.05


def once(sql: Sql, form: Mapping[str, str], deed: Callable[[], str]) -> str:
    """The page that the deed leads to. A copy of the form leads there too."""
    if "nonce" not in form:
        return deed()
    said = sorted((name, value) for name, value in form.items() if name != "proof")
    digest = hashlib.sha256(ascii(said).encode()).hexdigest()
    give_up_at = time.monotonic() + _PATIENCE_SECONDS
    while not submissions.claim(sql, digest):
        if onward := submissions.onward(sql, digest):
            return onward
        if time.monotonic() > give_up_at:
            raise Outdated("That was sent before, and may have been done. See the audit log.")
        time.sleep(_PAUSE_SECONDS)
    try:
        onward = deed()
    except DatabaseUnavailable:  # It may have been committed.
        raise
    except MatinsError:
        submissions.release(sql, digest)
        raise
    submissions.finish(sql, digest, onward)
    return onward
