"""The server's log. It never holds a token, the text of a query or that of a record."""

import logging
import traceback
from typing import Any

from starlette.types import Scope

from sap_assets.server.paths import is_always_served

_log = logging.getLogger("sap_assets.server")
# Other libraries may quote a request in their messages.
_QUOTE_NOTHING = ("sap_assets", "uvicorn")


def log_request(scope: Scope, status: int | None, seconds: float) -> None:
    """Log the route's pattern. The address itself may hold a query, a key or the link's token."""
    if is_always_served(scope["path"]) and "problem" not in scope:
        return
    route = getattr(scope.get("route"), "path", "-")
    caller = scope["caller"].name if "caller" in scope else "nobody"
    outcome = f"{status} {scope.get('problem', '')}".rstrip()
    _log.info("%s %s %s, %.0f ms, %s", scope["method"], route, outcome, seconds * 1000, caller)


class SafeFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        if not record.name.startswith(_QUOTE_NOTHING):
            record.message = f"{record.name} reports a problem in {record.filename}:{record.lineno}"
        return super().formatMessage(record)

    def format(self, record: logging.LogRecord) -> str:
        record.exc_text = None  # Another handler may have left the whole text there.
        return super().format(record)

    def formatException(self, exc_info: Any) -> str:
        """Where it was raised, and its type. Its message may quote the values at hand."""
        lines, error = [], exc_info[1]
        while error is not None:
            lines += [*traceback.format_tb(error.__traceback__), f"{type(error).__name__}\n"]
            error = error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__
        return "".join(lines).rstrip()


def log_to_standard_error() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        SafeFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    _log.setLevel(logging.INFO)
