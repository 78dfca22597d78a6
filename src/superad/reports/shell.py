"""Commands that a person can copy from a page into a terminal."""

import os
import re
import shlex
import sys
from collections.abc import Iterable

IS_WINDOWS = sys.platform == "win32"


def command_line(words: Iterable[str]) -> str:
    """For this system's shell: PowerShell on Windows, and bash or zsh elsewhere."""
    quote = quote_for_powershell if IS_WINDOWS else quote_for_bash
    return " ".join(map(quote, words))


def quote_for_bash(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    # Control characters, and bytes that are not UTF-8, would not survive a page and a clipboard.
    escaped = re.sub(rb"[^\w ./-]", lambda byte: rb"\x%02x" % ord(byte[0]), os.fsencode(word))
    return f"$'{escaped.decode()}'"


def quote_for_powershell(word: str) -> str:
    if re.fullmatch(r"[\w-]+", word):
        return word
    # A quote is written twice. PowerShell takes the typographic ones for quotes too.
    escaped = re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word)
    return f"'{escaped}'"
