"""Keep SAP data searchable: a Dagster project, a command line and a search client."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sap_assets.access.scopes import ANY, BLANK, Filters
    from sap_assets.defs.component import SapAssetsComponent
    from sap_assets.defs.project import build_definitions
    from sap_assets.errors import (
        BadRequest,
        ConfigError,
        Forbidden,
        NotFound,
        SapAssetsError,
        SignInRefused,
        SyncDue,
        TransientError,
    )
    from sap_assets.index.cases import Case, load_cases
    from sap_assets.index.catalog import Catalog, DatasetInfo, KeyInfo
    from sap_assets.index.common_values import CommonValue
    from sap_assets.index.evaluation import CaseResult, Report, check_hits, evaluate
    from sap_assets.index.hits import Citation, Hit
    from sap_assets.index.prompt import build_prompt
    from sap_assets.index.results import Counts, Group, Hits, Page, Record, RecordDetails, Related
    from sap_assets.index.search import Searcher
    from sap_assets.index.where import Where
    from sap_assets.rap.decisions import Leave, Propose

__all__ = [
    "ANY",
    "BLANK",
    "BadRequest",
    "Case",
    "CaseResult",
    "Catalog",
    "Citation",
    "CommonValue",
    "ConfigError",
    "Counts",
    "DatasetInfo",
    "Filters",
    "Forbidden",
    "Group",
    "Hit",
    "Hits",
    "KeyInfo",
    "Leave",
    "NotFound",
    "Page",
    "Propose",
    "Record",
    "RecordDetails",
    "Related",
    "Report",
    "SapAssetsComponent",
    "SapAssetsError",
    "Searcher",
    "SignInRefused",
    "SyncDue",
    "TransientError",
    "Where",
    "build_definitions",
    "build_prompt",
    "check_hits",
    "evaluate",
    "load_cases",
]

_NAMES_IN = {
    "access.scopes": "ANY BLANK Filters",
    "defs.component": "SapAssetsComponent",
    "defs.project": "build_definitions",
    "errors": (
        "BadRequest ConfigError Forbidden NotFound SapAssetsError SignInRefused SyncDue "
        "TransientError"
    ),
    "index.cases": "Case load_cases",
    "index.catalog": "Catalog DatasetInfo KeyInfo",
    "index.common_values": "CommonValue",
    "index.evaluation": "CaseResult Report check_hits evaluate",
    "index.hits": "Citation Hit",
    "index.prompt": "build_prompt",
    "index.results": "Counts Group Hits Page Record RecordDetails Related",
    "index.search": "Searcher",
    "index.where": "Where",
    "rap.decisions": "Leave Propose",
}
_MODULE_OF = {name: module for module, names in _NAMES_IN.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that a program that only searches never imports Dagster.
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
