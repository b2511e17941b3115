"""The base class of the repositories."""

import sqlalchemy as sql


class Repository:
    """Valid inside the `with` block that created it. Methods that write need `begin_write`."""

    def __init__(self, connection: sql.Connection) -> None:
        self._connection = connection
