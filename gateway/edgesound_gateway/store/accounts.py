"""Named accounts, and their sign-in sessions."""

import unicodedata
from typing import NamedTuple

import sqlalchemy as sql
from sqlalchemy import Column, Double, Table, Text

from edgesound_gateway.store.repository import Repository
from edgesound_gateway.store.schema import metadata

accounts = Table(
    "accounts",
    metadata,
    Column("key", Text, primary_key=True),  # see _build_key
    Column("name", Text),
    Column("role", Text),
    Column("password_hash", Text),
)

sessions = Table(
    "sessions",
    metadata,
    Column("token_hash", Text, primary_key=True),
    Column("account_key", Text),
    Column("expires_s", Double),
)


class Account(NamedTuple):
    name: str
    role: str
    password_hash: str


_ACCOUNT_QUERY = sql.select(*accounts.c[Account._fields])


def _build_key(name: str) -> str:
    """Names match whatever their case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class AccountRepository(Repository):
    def list_accounts(self) -> list[Account]:
        rows = self._connection.execute(_ACCOUNT_QUERY.order_by(accounts.c.key))
        return [Account(*row) for row in rows]

    def has_accounts(self) -> bool:
        return self._connection.execute(_ACCOUNT_QUERY.limit(1)).first() is not None

    def get_account(self, name: str) -> Account | None:
        row = self._connection.execute(_ACCOUNT_QUERY.filter_by(key=_build_key(name))).first()
        return Account(*row) if row else None

    def store_account(self, account: Account) -> None:
        """Replaces the account of the same name. Its sessions are kept."""
        key = _build_key(account.name)
        self._connection.execute(accounts.delete().filter_by(key=key))
        self._connection.execute(accounts.insert().values(key=key, **account._asdict()))

    def delete_account(self, name: str) -> None:
        self.delete_sessions(name)
        self._connection.execute(accounts.delete().filter_by(key=_build_key(name)))

    def get_session_account(self, token_hash: str, now_s: float) -> Account | None:
        query = _ACCOUNT_QUERY.join(sessions, sessions.c.account_key == accounts.c.key)
        query = query.where(sessions.c.token_hash == token_hash, sessions.c.expires_s > now_s)
        row = self._connection.execute(query).first()
        return Account(*row) if row else None

    def add_session(self, token_hash: str, name: str, now_s: float, lifetime_s: float) -> None:
        """Also deletes the sessions that have expired."""
        self._connection.execute(sessions.delete().where(sessions.c.expires_s <= now_s))
        values = {"account_key": _build_key(name), "expires_s": now_s + lifetime_s}
        self._connection.execute(sessions.insert().values(token_hash=token_hash, **values))

    def delete_session(self, token_hash: str) -> None:
        self._connection.execute(sessions.delete().filter_by(token_hash=token_hash))

    def delete_sessions(self, name: str) -> None:
        self._connection.execute(sessions.delete().filter_by(account_key=_build_key(name)))
