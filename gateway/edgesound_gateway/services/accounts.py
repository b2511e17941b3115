"""Named accounts: passwords, sessions, and the rules for changing them."""

import hashlib
import hmac
import secrets
import threading
import time
import unicodedata
from collections import defaultdict, deque

import argon2

from edgesound.common.errors import EdgesoundError
from edgesound_gateway.store import Account, Database, Repositories

SESSION_LIFETIME_S = 30 * 86_400
MAX_FAILURE_COUNT = 10  # for each account, in FAILURE_WINDOW_S
FAILURE_WINDOW_S = 60
_hasher = argon2.PasswordHasher()


class TooManyFailuresError(EdgesoundError):
    pass


def _encode_password(password: str) -> bytes:
    return unicodedata.normalize("NFKC", password).encode()


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


class AccountService:
    """`has_shared_password` is whether `http.password`, an administrator password, is set."""

    def __init__(self, database: Database, *, has_shared_password: bool) -> None:
        self._database = database
        self._has_shared_password = has_shared_password
        self._hash_lock = threading.Lock()  # Each Argon2 hash takes 64 MiB.
        self._failure_times: dict[str, deque[float]] = defaultdict(
            lambda: deque(maxlen=MAX_FAILURE_COUNT)
        )
        # HTTP Basic sends the password with every request, so each is hashed only once.
        self._digests_by_hash: dict[str, bytes] = {}
        self._digest_key = secrets.token_bytes()

    def has_accounts(self) -> bool:
        with self._database.begin_read() as repositories:
            return repositories.accounts.has_accounts()

    def list_accounts(self) -> list[Account]:
        with self._database.begin_read() as repositories:
            return repositories.accounts.list_accounts()

    def verify_password(self, name: str, password: str) -> Account | None:
        """None if `name` or `password` is wrong. Raises TooManyFailuresError."""
        with self._database.begin_read() as repositories:
            if not (account := repositories.accounts.get_account(name)):
                return None
        encoded = _encode_password(password)
        digest = hmac.digest(self._digest_key, encoded, "sha256")
        with self._hash_lock:
            times = self._failure_times[account.name]
            if len(times) == MAX_FAILURE_COUNT and time.monotonic() - times[0] < FAILURE_WINDOW_S:
                raise TooManyFailuresError(
                    f"Too many wrong passwords. Try again in {FAILURE_WINDOW_S} s."
                )
            if hmac.compare_digest(self._digests_by_hash.get(account.password_hash, b""), digest):
                return account
            try:
                _hasher.verify(account.password_hash, encoded)
            except argon2.exceptions.VerificationError:
                times.append(time.monotonic())
                return None
            self._digests_by_hash[account.password_hash] = digest
        return account

    def create_session(self, name: str) -> str:
        """Returns the token. Only its hash is stored."""
        token = secrets.token_urlsafe()
        with self._database.begin_write() as repositories:
            repositories.accounts.add_session(
                _hash_token(token), name, time.time(), SESSION_LIFETIME_S
            )
        return token

    def get_session_account(self, token: str) -> Account | None:
        with self._database.begin_read() as repositories:
            return repositories.accounts.get_session_account(_hash_token(token), time.time())

    def delete_session(self, token: str) -> None:
        with self._database.begin_write() as repositories:
            repositories.accounts.delete_session(_hash_token(token))

    def create_account(self, name: str, role: str, password: str) -> None:
        password_hash = self._hash_password(password)
        with self._database.begin_write() as repositories:
            if existing := repositories.accounts.get_account(name):
                raise EdgesoundError(f"There is already an account named {existing.name}.")
            repositories.accounts.store_account(Account(name, role, password_hash))
            self._require_administrator(repositories)

    def update_account(
        self, name: str, *, role: str | None = None, password: str | None = None
    ) -> None:
        """A new `password` ends the account's sessions."""
        password_hash = self._hash_password(password) if password else None
        with self._database.begin_write() as repositories:
            old = self._get_existing_account(repositories, name)
            account = Account(old.name, role or old.role, password_hash or old.password_hash)
            repositories.accounts.store_account(account)
            if password:
                repositories.accounts.delete_sessions(name)
            self._require_administrator(repositories)

    def delete_account(self, name: str) -> None:
        with self._database.begin_write() as repositories:
            self._get_existing_account(repositories, name)
            repositories.accounts.delete_account(name)
            self._require_administrator(repositories)

    def _hash_password(self, password: str) -> str:
        with self._hash_lock:
            return _hasher.hash(_encode_password(password))

    @staticmethod
    def _get_existing_account(repositories: Repositories, name: str) -> Account:
        if not (account := repositories.accounts.get_account(name)):
            raise EdgesoundError(f"There is no account named {name}.")
        return account

    def _require_administrator(self, repositories: Repositories) -> None:
        """Raising rolls the transaction back."""
        roles = {account.role for account in repositories.accounts.list_accounts()}
        if "administrator" not in roles and not self._has_shared_password:
            raise EdgesoundError(
                "At least one account must be an administrator, because http.password is not set."
            )
