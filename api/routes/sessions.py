"""Signing a browser or a command line in and out."""

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import Field
from typing_extensions import TypedDict

from ...control.access import logins, tokens
from ...engine.definition import Spec
from ...engine.errors import Forbidden
from ..routing import (
    OpenRoute,
    TheServices,
    bearer_token,
    cookie_name,
    require_own_page,
    session_caller,
    site_url,
    token_caller,
)

router = APIRouter(prefix="/api", route_class=OpenRoute, tags=["sessions"])


class SignIn(Spec):
    code: str | None = Field(default=None, max_length=500, repr=False, description="From a sign-in link.")
    token: str = Field(default="", max_length=500, repr=False)


class SessionView(TypedDict):
    workspace: str
    proof: str


class SignInLink(TypedDict):
    url: str


class NewLogin(TypedDict):
    secret: str
    code: str


class LoginCode(Spec):
    code: str = Field(max_length=50)


class LoginView(TypedDict):
    workspaces: list[str]


@router.post("/sign-in-links", status_code=201)
async def create_sign_in_link(services: TheServices, request: Request) -> SignInLink:
    """Good once, for an hour. It takes a bearer token, so that a session cannot renew itself."""
    token = bearer_token(request) or ""
    if (caller := await token_caller(request, token)) is None:
        detail = "This needs a token, sent as `Authorization: Bearer TOKEN`."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    if caller.login:
        raise Forbidden(f"A login from `stepwell login` makes no links. Open {site_url(request)} and sign in there.")
    code = await services.transact(tokens.create_link, caller, token)
    # In the fragment, which reaches no proxy's log, and which a chat's preview of the link cannot spend.
    return {"url": f"{site_url(request)}/sign-in#{code}"}


@router.post("/session", status_code=201)
async def sign_in(services: TheServices, request: Request, response: Response, given: SignIn) -> SessionView:
    """Sets the cookie. Every request needs `proof` too, in the header X-Stepwell-Proof."""
    require_own_page(request)
    if given.code and given.code.startswith(logins.PREFIX):
        return _opened(
            request, response, await services.transact(logins.sign_in_with_link, services.settings, given.code)
        )
    if given.code is not None:
        session = await services.transact(tokens.sign_in_with_link, services.admin_token, given.code)
        refusal = "This link has been used or has expired. `stepwell ui` prints another."
    else:
        session = await services.transact(tokens.sign_in_with_token, services.admin_token, given.token)
        refusal = "That is not a token of this server, or it has been revoked."
    if session is None:
        raise Forbidden(refusal)
    return _opened(request, response, session)


def _opened(request: Request, response: Response, session: tokens.NewSession) -> SessionView:
    response.set_cookie(
        cookie_name(request.app.state.services),
        session.cookie,
        max_age=round(session.seconds),
        path="/api",
        secure=request.headers.get("origin", request.url.scheme).startswith("https"),
        httponly=True,
        samesite="strict",
    )
    return {"workspace": session.caller.workspace, "proof": session.proof}


@router.delete("/session", status_code=204)
async def sign_out(services: TheServices, request: Request, response: Response) -> None:
    """Ends the browser's session or, given its secret as a bearer token, a command line's login."""
    if token := bearer_token(request):
        await services.transact(logins.sign_out, token)
    elif caller := await session_caller(request):
        cookie = request.cookies[cookie_name(services)]
        await services.transact(logins.sign_out if caller.login else tokens.sign_out, cookie)
        response.delete_cookie(cookie_name(services), path="/api")


@router.post("/logins", status_code=201)
async def begin_login(services: TheServices) -> NewLogin:
    """For `stepwell login`. `secret` is a person's bearer token once they have typed `code` at /sign-in/cli."""
    secret, code = await services.transact(logins.begin_command_line)
    return {"secret": secret, "code": code}


@router.post("/logins/confirm", status_code=204)
async def confirm_login(services: TheServices, request: Request, given: LoginCode) -> None:
    """It takes a person's session, so that a login cannot renew itself."""
    if (caller := await session_caller(request)) is None:
        raise HTTPException(401, "This needs a person who is signed in to a browser.")
    await services.transact(logins.confirm_command_line, caller, given.code)


@router.get("/logins/own")
async def get_login(services: TheServices, request: Request) -> LoginView:
    """The workspaces that the bearer's secret opens: none while its code waits."""
    return {"workspaces": await services.database.read(logins.confirmed_workspaces, bearer_token(request) or "")}
