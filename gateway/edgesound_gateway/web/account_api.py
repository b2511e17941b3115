"""The JSON API of accounts and sessions."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from edgesound_gateway.services.accounts import SESSION_LIFETIME_S, TooManyFailuresError
from edgesound_gateway.web.authentication import SIGN_IN_PATH, build_cookie_name
from edgesound_gateway.web.context import GatewayContext, GatewayDependency
from edgesound_gateway.web.roles import Role, UserDependency, require_role

router = APIRouter(prefix="/api")


def _validate_name(name: str) -> str:
    name = " ".join(name.split())
    if not name or ":" in name or not name.replace("\u200c", "").isprintable():
        raise ValueError("should be printable text with no colon")  # HTTP Basic splits there.
    return name


Name = Annotated[str, StringConstraints(max_length=100), AfterValidator(_validate_name)]
Password = Annotated[str, Field(max_length=1000)]
NewPassword = Annotated[Password, Field(min_length=8)]


class AccountName(BaseModel):
    name: Name


class Credentials(AccountName):
    password: Password


class AccountRole(AccountName):
    role: Role


class NewAccount(AccountRole):
    password: NewPassword


class AccountChange(AccountName):
    role: Role | None = None
    password: NewPassword | None = None


class PasswordChange(BaseModel):
    current_password: Password
    password: NewPassword


def _start_session(request: Request, response: Response, name: str) -> None:
    gateway: GatewayContext = request.app.state.gateway
    response.set_cookie(
        build_cookie_name(gateway),
        gateway.accounts.create_session(name),
        SESSION_LIFETIME_S,
        httponly=True,
        samesite="lax",
        # Behind a TLS proxy, only the Origin header always has the browser's scheme.
        secure=request.headers.get("origin", request.url.scheme).startswith("https"),
    )


@router.post(SIGN_IN_PATH, status_code=204, operation_id="sign_in")
@require_role("viewer")
def sign_in(
    gateway: GatewayDependency, request: Request, response: Response, body: Credentials
) -> None:
    """Set a session cookie. Programs can use HTTP Basic with the same credentials instead."""
    try:
        account = gateway.accounts.verify_password(body.name, body.password)
    except TooManyFailuresError as error:
        raise HTTPException(429, str(error)) from None
    if not account:
        raise HTTPException(403, "The name or the password is wrong.")
    _start_session(request, response, account.name)


@router.post("/sign-out", status_code=204, operation_id="sign_out")
@require_role("viewer")
def sign_out(gateway: GatewayDependency, request: Request, response: Response) -> None:
    cookie_name = build_cookie_name(gateway)
    gateway.accounts.delete_session(request.cookies.get(cookie_name, ""))
    response.delete_cookie(cookie_name)


@router.post("/password", status_code=204, operation_id="change_password")
@require_role("viewer")
def change_password(
    gateway: GatewayDependency,
    user: UserDependency,
    request: Request,
    response: Response,
    body: PasswordChange,
) -> None:
    """Change the user's own password, and end their other sessions."""
    if not (user.name and gateway.accounts.verify_password(user.name, body.current_password)):
        raise HTTPException(403, "The current password is wrong.")
    gateway.accounts.update_account(user.name, password=body.password)
    _start_session(request, response, user.name)


@router.get("/accounts", operation_id="list_accounts")
@require_role("administrator")
def list_accounts(gateway: GatewayDependency) -> list[AccountRole]:
    accounts = gateway.accounts.list_accounts()
    return [AccountRole.model_validate(account._asdict()) for account in accounts]


@router.post("/accounts", status_code=204, operation_id="create_account")
def create_account(
    gateway: GatewayDependency,
    user: UserDependency,
    request: Request,
    response: Response,
    body: NewAccount,
) -> None:
    """Without `http.password`, the first account must be an administrator, and is signed in."""
    gateway.accounts.create_account(body.name, body.role, body.password)
    if not (user.name or gateway.config.http.password):
        _start_session(request, response, body.name)


@router.post("/accounts/update", status_code=204, operation_id="update_account")
def update_account(gateway: GatewayDependency, body: AccountChange) -> None:
    """A new password ends the account's sessions."""
    gateway.accounts.update_account(body.name, role=body.role, password=body.password)


@router.post("/accounts/delete", status_code=204, operation_id="delete_account")
def delete_account(gateway: GatewayDependency, body: AccountName) -> None:
    """Its notes and verdicts keep its name."""
    gateway.accounts.delete_account(body.name)
