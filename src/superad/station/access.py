"""Who is asking: a stranger, an operator or the engineer."""

import hashlib
import hmac
from dataclasses import dataclass, field

from starlette.requests import Request

from superad.errors import SettingsError
from superad.station.schemas import Role

COOKIE = "superad_session"
SHORTEST_TOKEN = 12


@dataclass(frozen=True)
class Tokens:
    operator: str | None = field(default=None, repr=False)
    """Without it, anyone on this machine is an operator."""
    engineer: str | None = field(default=None, repr=False)
    """Without it, operators may change everything."""

    def __post_init__(self) -> None:
        for token in filter(None, (self.operator, self.engineer)):
            if len(token) < SHORTEST_TOKEN or not token.isascii():
                raise SettingsError(f"A token must be at least {SHORTEST_TOKEN} ASCII characters.")
        if self.engineer and self.engineer == self.operator:
            raise SettingsError("The engineer's token must differ from the operators'.")

    def role_of(self, request: Request) -> Role | None:
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        role = self.holder(session_value(bearer), request.cookies.get(COOKIE, ""))
        return role or (None if self.operator else "operator")

    def holder(self, *sessions: str) -> Role | None:
        """The higher role whose token one of these values was made from."""
        tokens: dict[Role, str | None] = {"engineer": self.engineer, "operator": self.operator}
        for role, token in tokens.items():
            expected = session_value(token or "").encode()
            if token and any(hmac.compare_digest(each.encode(), expected) for each in sessions):
                return role
        return None

    def may_edit(self, role: Role) -> bool:
        return role == "engineer" or not self.engineer


def session_value(token: str) -> str:
    """What the page's cookie holds in place of the token itself."""
    return hashlib.sha256(f"superad session {token}".encode("utf-8", "replace")).hexdigest()
