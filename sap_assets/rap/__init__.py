"""An agent proposes RAP actions, a person approves, and SAP checks."""

from sap_assets.rap.decisions import Leave, Propose

__all__ = ["Leave", "Propose"]
