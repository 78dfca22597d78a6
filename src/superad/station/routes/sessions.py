"""Signing in and out, for the page. Programs send a bearer token with each request instead."""

from fastapi import APIRouter, Request, Response
from starlette.exceptions import HTTPException

from superad.station.access import COOKIE, Tokens, session_value
from superad.station.schemas import Session, SignIn


def routes(tokens: Tokens) -> APIRouter:
    router = APIRouter(prefix="/session", tags=["access"])

    @router.get("")
    async def get_session(request: Request) -> Session:
        return Session(role=request.state.role, can_edit=tokens.may_edit(request.state.role))

    @router.post("")
    async def sign_in(offer: SignIn, response: Response) -> Session:
        if not (role := tokens.holder(value := session_value(offer.token))):
            raise HTTPException(401, "That is not the station's token.")
        response.set_cookie(COOKIE, value, httponly=True, samesite="strict")
        return Session(role=role, can_edit=tokens.may_edit(role))

    @router.delete("", status_code=204)
    async def sign_out(response: Response) -> None:
        response.delete_cookie(COOKIE)

    return router
