"""Shortens text that is masked only later, by the worker."""

_LONGEST_WORD = 200


def excerpt(text: str, most_chars: int) -> str:
    """Cut between words, so that no piece of a secret escapes its mask."""
    if len(text) <= most_chars:
        return text
    for end in range(most_chars, max(most_chars - _LONGEST_WORD, 0), -1):
        if text[end].isspace() or text[end] in "\"',":
            return text[:end]
    return text[:most_chars]
