"""Text from a user's data, made safe to show and cut to fit."""

import re
from unicodedata import combining, east_asian_width

Span = tuple[str, str]  # text, and its Rich style
Line = list[Span]

_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """Control characters as their escapes, so that a cell can't drive the terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if combining(sign) else 1 + (east_asian_width(sign) in "WF") for sign in text)


def fitted(text: str, width: int) -> str:
    """Exactly that wide."""
    if width_of(text) > width:
        text = text[:width]
        while width_of(text) >= width:
            text = text[:-1]
        text += "…"
    return text + " " * (width - width_of(text))


def class_name(name: str) -> str:
    return visible(name) or "(missing)"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{100 * share:.1f}%"
