"""The error type that replaces SQLAlchemy's outside this package."""

from sqlalchemy.exc import DataError, IntegrityError, SQLAlchemyError, StatementError


class StoreError(Exception):
    """A statement or a connection failed. The message is one line, with no SQL or values."""

    def __init__(self, message: str, *, is_transient: bool = True) -> None:
        super().__init__(message)
        self.is_transient = is_transient  # independent of the data, so a retry can succeed


def convert_error(error: SQLAlchemyError) -> StoreError:
    is_data_error = isinstance(error, DataError | IntegrityError) or type(error) is StatementError
    message = str(getattr(error, "orig", error)).partition("\n")[0]
    return StoreError(message, is_transient=not is_data_error)
