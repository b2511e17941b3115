"""The user of a request, and the role that each route requires."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar, get_args

from fastapi import Depends, HTTPException, Request

Role = Literal["viewer", "reviewer", "administrator"]
ROLES: tuple[Role, ...] = get_args(Role)  # Each includes the permissions of those before it.
READ_METHODS = "GET", "HEAD"
_Endpoint = TypeVar("_Endpoint", bound=Callable[..., object])
_required_roles: dict[object, Role] = {}


@dataclass(frozen=True)
class User:
    name: str | None  # None without an account: on loopback, or with `http.password`
    role: Role

    def has_role(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    @property
    def can_review(self) -> bool:
        return self.has_role("reviewer")

    @property
    def can_administer(self) -> bool:
        return self.has_role("administrator")


def require_role(role: Role) -> Callable[[_Endpoint], _Endpoint]:
    """Override an endpoint's default: viewer for `READ_METHODS`, and administrator for others."""

    def register_endpoint(endpoint: _Endpoint) -> _Endpoint:
        _required_roles[endpoint] = role
        return endpoint

    return register_endpoint


async def enforce_role(request: Request) -> None:
    """A dependency of the whole application, so that no route can omit it."""
    default_role: Role = "viewer" if request.method in READ_METHODS else "administrator"
    role = _required_roles.get(request.scope["endpoint"], default_role)
    user: User = request.state.user
    if not user.has_role(role):
        raise HTTPException(403, f"This requires the {role} role. Your role is {user.role}.")


async def _get_user(request: Request) -> User:
    return request.state.user


UserDependency = Annotated[User, Depends(_get_user)]
