"""The People page, and signing in."""

import re
from typing import Annotated

from fastapi import Query
from fastapi.responses import RedirectResponse

from edgesound_gateway.web.authentication import SHARED_PASSWORD_PATH, SIGN_IN_PATH
from edgesound_gateway.web.rendering import PageDependency, create_page_router
from edgesound_gateway.web.roles import ROLES

router = create_page_router()


@router.get("/people")
def render_people_page(page: PageDependency) -> str:
    return page.render(
        "people",
        accounts=page.gateway.accounts.list_accounts() if page.user.can_administer else [],
        roles=ROLES,
        has_shared_password=page.gateway.config.http.password is not None,
    )


@router.get(SIGN_IN_PATH)
def render_sign_in_page(
    page: PageDependency, next_path: Annotated[str, Query(alias="next")] = "/"
) -> str:
    # A browser resolves //HOST and /\HOST to another host, and ignores tabs and line breaks.
    is_local = re.fullmatch(r"/(?![/\\])[^\x00-\x1f]*", next_path)
    return page.render(
        "sign_in",
        next_path=next_path if is_local else "/",
        has_shared_password=page.gateway.config.http.password is not None,
    )


@router.get(SHARED_PASSWORD_PATH)
def redirect_after_challenge() -> RedirectResponse:
    """This path gets an HTTP Basic challenge instead of the sign-in page."""
    return RedirectResponse("/people", 303)
