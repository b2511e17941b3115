"""Bulk statements and expressions that differ between SQLite and PostgreSQL."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from operator import itemgetter
from typing import Any

import sqlalchemy as sql
from pydantic_core import to_json
from sqlalchemy.dialects import postgresql, sqlite

Rows = Sequence[Mapping[str, Any]]  # all with the same column keys
# Returns the new values by column key, from the stored row's columns and the new row's.
MergeFunction = Callable[[Any, Any], dict[str, Any]]


def _build_insert(dialect_name: str, table: sql.Table, keys: tuple[str, ...]) -> Any:
    if dialect_name == "sqlite":
        return sqlite.insert(table)
    # One JSON parameter: psycopg spends more time on a row's parameters than the server does.
    recordset = sql.func.json_to_recordset(
        sql.cast(sql.bindparam("rows", type_=sql.Text), sql.JSON)
    )
    source = recordset.table_valued(*(sql.column(key, table.c[key].type) for key in keys))
    query = sql.select(source.render_derived(with_types=True))
    return postgresql.insert(table).from_select(keys, query)


@cache
def _build_insert_or_ignore(
    dialect_name: str, table: sql.Table, keys: tuple[str, ...], returned_keys: tuple[str, ...]
) -> Any:
    statement = _build_insert(dialect_name, table, keys).on_conflict_do_nothing()
    return statement.returning(*table.c[returned_keys]) if returned_keys else statement


@cache
def _build_upsert(
    dialect_name: str, table: sql.Table, keys: tuple[str, ...], merge: MergeFunction
) -> Any:
    statement = _build_insert(dialect_name, table, keys)
    values = merge(table.c, statement.excluded)
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=values)


def _execute_rows(connection: sql.Connection, statement: Any, rows: Rows) -> sql.Result[Any]:
    if connection.dialect.name == "sqlite":
        return connection.execute(statement, rows)
    return connection.execute(statement, {"rows": to_json(rows).decode()})


def insert_new_rows(
    connection: sql.Connection, table: sql.Table, rows: Rows, *returned_keys: str
) -> Sequence[Any]:
    """Insert the rows that violate no unique constraint, and return their `returned_keys`."""
    if not rows:
        return []
    statement = _build_insert_or_ignore(
        connection.dialect.name, table, tuple(rows[0]), returned_keys
    )
    result = _execute_rows(connection, statement, rows)
    return result.all() if returned_keys else []


def insert_plain_rows(connection: sql.Connection, table: sql.Table, rows: Rows) -> None:
    """A faster `insert_new_rows`.

    Values go to the SQLite driver unconverted, so they must be text, numbers, booleans or None.
    """
    if not rows or connection.dialect.name != "sqlite":
        insert_new_rows(connection, table, rows)
        return
    keys = tuple(rows[0])
    names, placeholders = ", ".join(c.name for c in table.c[keys]), ", ".join("?" * len(keys))
    connection.exec_driver_sql(
        f"INSERT INTO {table.name} ({names}) VALUES ({placeholders}) ON CONFLICT DO NOTHING",
        list(map(itemgetter(*keys), rows)),
    )


def insert_numbered_rows(
    connection: sql.Connection, table: sql.Table, rows: Rows, *returned_keys: str
) -> Sequence[Any]:
    """`insert_plain_rows` for a table whose primary key is an autoincremented `number`."""
    if not rows or connection.dialect.name != "sqlite":
        return insert_new_rows(connection, table, rows, *returned_keys)
    max_number = connection.scalar(sql.select(sql.func.max(table.c.number))) or 0
    insert_plain_rows(connection, table, rows)
    query = sql.select(*table.c[returned_keys]).where(table.c.number > max_number)
    return connection.execute(query).all()


def upsert_rows(
    connection: sql.Connection, table: sql.Table, rows: Rows, merge: MergeFunction
) -> None:
    """Of several rows with one primary key, the last is used.

    The statement is cached by `merge`, which must therefore be a module-level function.
    """
    if rows:
        get_key = itemgetter(*(column.key for column in table.primary_key))
        statement = _build_upsert(connection.dialect.name, table, tuple(rows[0]), merge)
        _execute_rows(connection, statement, list({get_key(row): row for row in rows}.values()))


def replace_values(_: Any, new: Any) -> dict[str, Any]:
    """The `MergeFunction` that overwrites the stored row."""
    return {column.key: column for column in new if not column.primary_key}


def build_max(left: Any, right: Any) -> sql.Case[Any]:
    return sql.case((left > right, left), else_=right)


def build_min(left: Any, right: Any) -> sql.Case[Any]:
    return sql.case((left < right, left), else_=right)
