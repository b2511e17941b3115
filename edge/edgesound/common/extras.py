"""Checks that a command's optional dependencies are installed."""

import json
import shlex
import sys
from importlib.metadata import distribution
from importlib.util import find_spec
from urllib.parse import urlsplit
from urllib.request import url2pathname

from edgesound.common.errors import EdgesoundError

_MODULES_BY_EXTRA = {
    "gateway": (
        "alembic", "amqtt", "apprise", "argon2", "cryptography", "fastapi", "PIL", "plotly",
        "sqlalchemy", "uvicorn", "xstatic",
    ),
    "postgres": ("psycopg",),
    "evaluate": ("matplotlib", "sklearn"),
    "train": ("matplotlib", "sklearn", "keras"),
    "dask": ("distributed",),
}  # fmt: skip


def require_extra(extra: str) -> None:
    if not all(map(find_spec, _MODULES_BY_EXTRA[extra])):
        command = shlex.join([sys.executable, "-m", "pip", "install", _build_requirement(extra)])
        raise EdgesoundError(f"This command needs the {extra} extra. Install it with: {command}")


def _build_requirement(extra: str) -> str:
    """Point to this installation's origin: the bare name would fetch an unrelated package."""
    origin = json.loads(distribution("edgesound").read_text("direct_url.json") or "{}")
    if "vcs_info" in origin:
        # Older versions of pip reject a URL with no host.
        return f"edgesound[{extra}] @ git+{origin['url'].replace(':///', '://localhost/')}"
    url = urlsplit(origin.get("url", "file:PATH-TO-EDGESOUND"))
    if url.scheme == "file":
        return f"{url2pathname(url.path)}[{extra}]"
    return f"edgesound[{extra}] @ {origin['url']}"
