"""Open a label file within the limits on size and nesting, and name it in every error."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from superad.errors import DatasetError

MAX_BYTES = 128_000_000
MAX_NESTING = 32
TOO_DEEP = f"it is nested more than {MAX_NESTING} levels deep, which is the limit"
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STEPS = bytes.maketrans(b'[{]}"', b"\x01\x01\xff\xff\x00")
_CHUNK = 1 << 20


@contextmanager
def reading(path: Path, place: str = "") -> Iterator[None]:
    """Turn a parser's ValueError into a DatasetError that names the file and the place in it."""
    try:
        yield
    except UnicodeError as error:
        raise DatasetError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except ValueError as error:
        raise DatasetError(f"{path}{place} cannot be read: {str(error).rstrip('.')}.") from error
    except OSError as error:
        raise DatasetError(f"{path} cannot be opened: {error.strerror}.") from error


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    if (size := path.stat().st_size) > limit:
        raise ValueError(f"it has {size:,} bytes, which is more than the limit of {limit:,}")
    if not path.is_file():  # Opening a pipe would wait for ever.
        raise ValueError("it is a folder or a device")
    return path.read_bytes()


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    return read_bytes(path, limit).decode("utf-8-sig")


def read_json_text(path: Path) -> str:
    """The nesting is counted before any parser sees it. Brackets in strings do not count."""
    content = read_bytes(path)
    unescaped = content.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in content else content
    depth, in_string = 0, False
    for start in range(0, len(unescaped), _CHUNK):
        signs = unescaped[start : start + _CHUNK].translate(_STEPS, _NOT_STRUCTURE)
        if len(steps := np.frombuffer(signs, np.int8)):
            quoted = np.logical_xor.accumulate(steps == 0) ^ in_string
            depths = depth + (steps * ~quoted).cumsum(dtype=np.int32)
            if depths.max() > MAX_NESTING:
                raise ValueError(TOO_DEEP)
            depth, in_string = int(depths[-1]), bool(quoted[-1])
    return content.decode("utf-8-sig")
