"""Keeps a statement from mixing SAP clients unseen, where it does not return their column."""

from sap_assets.errors import ConfigError
from sap_assets.sources.hana.catalog import client_columns
from sap_assets.sources.hana.connection import HanaClient
from sap_assets.sources.hana.statement import Statement, compared_columns, qualified_names


def check_hidden_clients(client: HanaClient, statement: Statement) -> str | None:
    """An error if sap_client would filter nothing. Without that setting, a notice."""
    found = client_columns(client, qualified_names(statement.whole))
    if not found or not compared_columns(statement.whole).isdisjoint(name for _, name in found):
        return None
    table, column = found[0]
    cause = f"statement leaves out {column}, so it may mix the SAP clients in {table}"
    remedy = f'Return {column} and add it to key_fields, or write WHERE "{column}" = ?.'
    if client.system.sap_client:
        raise ConfigError(f"the {cause}, and sap_client has no column to filter. {remedy}")
    return f"The {cause}. {remedy}"
