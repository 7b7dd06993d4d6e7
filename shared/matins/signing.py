"""Standard Webhooks signatures, for what Matins sends and what it receives."""

from standardwebhooks.webhooks import Webhook


def standard_signer(secret: str) -> Webhook:
    """A secret without the `whsec_` prefix is used as it is. Raises ValueError."""
    try:
        return Webhook(secret if secret.startswith("whsec_") else secret.encode())
    except Exception:
        raise ValueError("a secret that starts with whsec_ must go on in base64") from None
