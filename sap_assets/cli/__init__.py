"""The `sap-assets` command. Each verb imports what it needs, so that all of them start fast."""

from sap_assets.cli.startup import mostly_imports

with mostly_imports():
    from sap_assets.cli.app import main

__all__ = ["main"]
