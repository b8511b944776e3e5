"""Fills a worker's secrets into a connector's input, and masks them in whatever comes back."""

import json
import os
import re
from collections.abc import Callable, Collection
from typing import Any
from urllib.parse import quote, quote_plus

from leafwork.errors import Permanent

PREFIX = "LEAFWORK_SECRET_"
# A shorter secret may occur in a word or a field's name by chance, so only a whole word of a value counts.
MIN_SUBSTRING_LENGTH = 8

Change = Callable[[str], str]

_REFERENCE = re.compile(r"\{\{\s*secrets\.([\w./-]+)\s*\}\}|\Asecrets\.([\w./-]+)\Z")


class Secrets:
    """Only those that the task's own mappings name are filled in, so that no process data can ask for one."""

    def __init__(self, named: Collection[str]) -> None:
        self._named = named
        self._masks: dict[str, str] = {}  # what is shown in place of each text

    def fill(self, value: Any) -> Any:
        return _map_texts(value, lambda text: _REFERENCE.sub(self._read, text), str)

    def _read(self, found: re.Match[str]) -> str:
        if (name := found[1] or found[2]) not in self._named:
            return found[0]
        if (secret := os.environ.get(PREFIX + name)) is None:
            raise Permanent(f"the worker has no secret {name!r}. Set {PREFIX}{name} in its environment.")
        self._mask(secret, f"{{{{secrets.{name}}}}}")
        return secret

    def add_credential(self, credential: str) -> None:
        """If the input has a secret, also masks a credential that was derived from it."""
        if self._masks and credential not in self._masks:
            self._mask(credential, "***")

    def _mask(self, secret: str, mask: str) -> None:
        if secret:
            encoded = secret.encode(errors="surrogateescape")
            quoted = json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]
            forms = secret, *quoted, quote(encoded), quote(encoded, safe=""), quote_plus(encoded)
            self._masks |= dict.fromkeys(forms, mask)

    def hide(self, value: Any) -> Any:
        """Puts each secret's reference in its place, so that a later task which names it can use the text."""
        if not self._masks:
            return value
        # Each mask is mapped to itself, so that masking twice changes nothing.
        masks = self._masks | {mask: mask for mask in self._masks.values()}

        def hider(texts: Collection[str]) -> Change:
            pattern = re.compile("|".join(map(_pattern, sorted(texts, key=len, reverse=True))))
            return lambda text: pattern.sub(lambda found: masks[found[0]], text)

        return _map_texts(
            value, hider(masks), hider([text for text in masks if len(text) >= MIN_SUBSTRING_LENGTH])
        )


def _pattern(text: str) -> str:
    return (
        re.escape(text) if len(text) >= MIN_SUBSTRING_LENGTH else rf"(?<![^\W_]){re.escape(text)}(?![^\W_])"
    )


def _map_texts(value: Any, change: Change, change_key: Change) -> Any:
    if isinstance(value, dict):
        return {change_key(key): _map_texts(item, change, change_key) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_texts(item, change, change_key) for item in value]
    return change(value) if isinstance(value, str) else value
