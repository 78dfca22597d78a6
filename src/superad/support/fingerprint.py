"""Short identities, by which interrupted work knows what it may keep."""

import hashlib
import json
import os
from pathlib import Path

from superad.support.arrays import Pixels


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:24]


def file_fingerprint(path: Path) -> str:
    """Changes when the file is replaced or written to. The file itself is not read."""
    try:
        status = path.stat()
    except OSError:
        return fingerprint(os.path.abspath(path))
    times = (status.st_mtime_ns, status.st_ctime_ns)
    return fingerprint(os.path.abspath(path), status.st_size, times)


def pixels_fingerprint(image: Pixels) -> int:
    return int.from_bytes(hashlib.sha256(image.data).digest()[:7])
