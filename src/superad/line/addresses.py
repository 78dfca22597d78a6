"""Network addresses: which are on this machine, and how to show one without its password."""

import ipaddress
import re
from contextlib import suppress


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


def without_secrets(address: str) -> str:
    """Only the scheme, the host and the port: some cameras take their password in the path."""
    scheme, separator, rest = address.partition("://")
    if not separator:
        return address.rpartition("@")[2] if re.match(r"[^@]*:[^@\\]*@", address) else address
    authority = re.split(r"[/?#]", rest)[0]
    # A password with a slash that is not escaped ends the authority early.
    if "@" in rest[len(authority) :]:
        return f"{scheme}://…"
    return f"{scheme}://{authority.rpartition('@')[2]}"
