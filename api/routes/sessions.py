"""Signing a browser in and out."""

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import Field
from typing_extensions import TypedDict

from ...control.access import tokens
from ...engine.definition import Spec
from ...engine.errors import Forbidden
from ..routing import OpenRoute, TheServices, cookie_name, require_own_page, session_caller

router = APIRouter(prefix="/api", route_class=OpenRoute, tags=["sessions"])


class SignIn(Spec):
    code: str | None = Field(default=None, max_length=500, repr=False, description="From a sign-in link.")
    token: str = Field(default="", max_length=500, repr=False)


class SessionView(TypedDict):
    workspace: str
    proof: str


class SignInLink(TypedDict):
    url: str


@router.post("/sign-in-links", status_code=201)
async def create_sign_in_link(services: TheServices, request: Request) -> SignInLink:
    """Good once, for an hour. It takes a bearer token, so that a session cannot renew itself."""
    token = request.headers.get("authorization", "").partition(" ")[2].strip()
    if (caller := await tokens.identify(services.database, services.admin_token, token)) is None:
        detail = "This needs a token, sent as `Authorization: Bearer TOKEN`."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    code = await services.transact(tokens.create_link, caller, token)
    # In the fragment, which reaches no proxy's log, and which a chat's preview of the link cannot spend.
    return {"url": f"{(services.settings.public_url or str(request.base_url)).rstrip('/')}/sign-in#{code}"}


@router.post("/session", status_code=201)
async def sign_in(services: TheServices, request: Request, response: Response, given: SignIn) -> SessionView:
    """Sets the cookie. Every request needs `proof` too, in the header X-Stepwell-Proof."""
    require_own_page(request)
    if given.code is not None:
        session = await services.transact(tokens.sign_in_with_link, services.admin_token, given.code)
        refusal = "This link has been used or has expired. `stepwell ui` prints another."
    else:
        session = await services.transact(tokens.sign_in_with_token, services.admin_token, given.token)
        refusal = "That is not a token of this server, or it has been revoked."
    if session is None:
        raise Forbidden(refusal)
    response.set_cookie(
        cookie_name(services),
        session.cookie,
        max_age=tokens.SESSION_SECONDS,
        path="/api",
        secure=request.headers.get("origin", request.url.scheme).startswith("https"),
        httponly=True,
        samesite="strict",
    )
    return {"workspace": session.caller.workspace, "proof": session.proof}


@router.delete("/session", status_code=204)
async def sign_out(services: TheServices, request: Request, response: Response) -> None:
    if await session_caller(request):
        await services.transact(tokens.sign_out, request.cookies[cookie_name(services)])
        response.delete_cookie(cookie_name(services), path="/api")
