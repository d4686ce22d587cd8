"""What the user may see, from HANA's system views. No business row is read."""

from collections.abc import Collection
from typing import Any

from sap_assets.errors import ConfigError, suggest
from sap_assets.sources.catalog import CatalogEntity, CatalogField
from sap_assets.sources.hana import abap
from sap_assets.sources.hana.connection import HanaClient
from sap_assets.sources.hana.statement import Sql, quoted

_KINDS = ("TABLE", "VIEW")
_SCHEMAS = "SELECT SCHEMA_NAME FROM SYS.SCHEMAS WHERE HAS_PRIVILEGES = 'TRUE'"
_OBJECTS = {
    "table": "SELECT TABLE_NAME, COMMENTS FROM SYS.TABLES WHERE SCHEMA_NAME = ? "
    "AND IS_TEMPORARY = 'FALSE' AND IS_USER_DEFINED_TYPE = 'FALSE'",
    "view": "SELECT VIEW_NAME, COMMENTS FROM SYS.VIEWS WHERE SCHEMA_NAME = ? AND IS_VALID = 'TRUE'",
}
_COLUMNS = (
    "SELECT COLUMN_NAME, DATA_TYPE_NAME, LENGTH, SCALE, IS_NULLABLE, COMMENTS "
    "FROM SYS.{kind}_COLUMNS WHERE SCHEMA_NAME = ? AND {kind}_NAME = ? ORDER BY POSITION"
)
_PRIMARY_KEY = (
    "SELECT COLUMN_NAME FROM SYS.CONSTRAINTS WHERE SCHEMA_NAME = ? AND TABLE_NAME = ? "
    "AND IS_PRIMARY_KEY = 'TRUE' ORDER BY POSITION"
)
_COLUMNS_NAMED = (
    "SELECT SCHEMA_NAME, {kind}_NAME, COLUMN_NAME, LENGTH FROM SYS.{kind}_COLUMNS "
    "WHERE {kind}_NAME IN ({objects}) AND COLUMN_NAME IN ({columns})"
)
# An object can be granted by itself, without any privilege on its schema.
_SCHEMAS_OF_OBJECTS = "SELECT SCHEMA_NAME FROM SYS.TABLES UNION SELECT SCHEMA_NAME FROM SYS.VIEWS"
_SIZED_TYPES = ("CHAR", "NCHAR", "VARCHAR", "NVARCHAR", "BINARY", "VARBINARY", "ALPHANUM")


def list_schemas(client: HanaClient, include_system: bool = False) -> list[dict[str, Any]]:
    names = sorted(name for (name,) in client.rows(Sql(f"{_SCHEMAS} UNION {_SCHEMAS_OF_OBJECTS}")))
    schemas = [{"name": name, "system": _is_system(name)} for name in names]
    return [schema for schema in schemas if include_system or not schema["system"]]


def list_objects(client: HanaClient, schema: str) -> list[dict[str, Any]]:
    objects = [
        {"name": name, "kind": kind, "comment": comment}
        for kind, select in _OBJECTS.items()
        for name, comment in client.rows(Sql(select, (schema,)))
    ]
    if not objects:
        known = [found["name"] for found in list_schemas(client, include_system=True)]
        if schema not in known:
            raise ConfigError(
                f"The schema '{schema}' is missing or not granted. {suggest(schema, known)}"
            )
    return sorted(objects, key=lambda found: found["name"])


def list_columns(client: HanaClient, schema: str, object: str) -> list[dict[str, Any]]:
    key = _primary_key(client, schema, object)
    return [
        {
            "name": name,
            "type": _type(type_name, length, scale),
            "length": length,
            "scale": scale,
            "nullable": nullable == "TRUE",
            "key": name in key,
            "comment": comment,
        }
        for name, type_name, length, scale, nullable, comment in _columns(client, schema, object)
    ]


def catalog_entity(client: HanaClient, schema: str, object: str) -> CatalogEntity:
    """Its name is the object as a statement spells it. A view has no key: the user declares one."""
    columns = list_columns(client, schema, object)
    key = _primary_key(client, schema, object)
    clients = [c["name"] for c in columns if abap.is_client_column(c["name"], c["length"])]
    if key and clients and not set(clients) & set(key):
        key.insert(0, clients[0])
    fields = (CatalogField(c["name"], c["comment"] or c["name"], c["type"]) for c in columns)
    return CatalogEntity(f"{quoted(schema)}.{quoted(object)}", tuple(key), tuple(fields))


def client_columns(
    client: HanaClient, objects: Collection[tuple[str, str]]
) -> list[tuple[str, str]]:
    """(object, column) for each (schema, object) that holds the rows of several SAP clients."""
    names = sorted({name for _, name in objects})
    if not names:
        return []
    marks = {"objects": _marks(names), "columns": _marks(abap.CLIENT_COLUMNS)}
    select = " UNION ".join(_COLUMNS_NAMED.format(kind=kind, **marks) for kind in _KINDS)
    rows = client.rows(Sql(select, (*names, *abap.CLIENT_COLUMNS) * len(_KINDS)))
    return sorted(
        (name, column)
        for schema, name, column, length in rows
        if (schema, name) in objects and abap.is_client_column(column, length)
    )


def _marks(values: Collection[str]) -> str:
    return ", ".join("?" * len(values))


def _columns(client: HanaClient, schema: str, name: str) -> list[tuple[Any, ...]]:
    for kind in _KINDS:
        if rows := client.rows(Sql(_COLUMNS.format(kind=kind), (schema, name))):
            return rows
    known = [found["name"] for found in list_objects(client, schema)]
    raise ConfigError(
        f"The table or view '{name}' in '{schema}' is missing or not granted. "
        + suggest(name, known)
    )


def _primary_key(client: HanaClient, schema: str, table: str) -> list[str]:
    return [name for (name,) in client.rows(Sql(_PRIMARY_KEY, (schema, table)))]


def _type(name: str, length: int, scale: int | None) -> str:
    if name == "DECIMAL" and scale is not None:
        return f"{name}({length},{scale})"
    return f"{name}({length})" if name in _SIZED_TYPES else name


def _is_system(schema: str) -> bool:
    return schema in ("SYS", "SYSTEM", "PUBLIC") or schema.startswith(("_SYS", "SYS_"))
