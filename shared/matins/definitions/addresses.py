"""The URLs and credentials in matins.yaml. Reading a secret one has it masked from then on."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator

from matins.definitions.documents import Text
from matins.redaction import conceal, conceal_url


def check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("expected a URL that starts with http:// or https://")
    return url


HttpUrl = Annotated[Text, AfterValidator(check_url)]
# Stripped, because a secret read from a file often ends in a newline.
Secret = Annotated[str, AfterValidator(str.strip), AfterValidator(conceal)]
SecretUrl = Annotated[Text, AfterValidator(conceal_url)]
