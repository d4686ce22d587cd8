"""The errors that users are meant to meet.

    SapAssetsError          the work failed (exit status 1); trying again will not help
    ├── ConfigError         the configuration is broken (exit status 2), unless it is one of:
    │   ├── BadRequest      the caller asked wrongly, and can mend the request
    │   └── Forbidden       the request is well formed, but this caller may not make it
    ├── NotFound            the record is missing, or hidden from this caller
    ├── SignInRefused       SAP refused the credential; another try could lock the user
    ├── SyncDue             the index cannot be served until a sync has run
    └── TransientError      a later try may succeed

A message names the cause and the next step. It never holds a secret, a link's query or a record's
values, because Dagster's event log and alerts keep it. For the same reason, translate a library's
exception with ``from None``.
"""

from collections.abc import Iterable
from difflib import get_close_matches


class SapAssetsError(Exception):
    """The base of all errors that sap-assets raises. Its message names the cause and next step."""

    exit_status = 1
    # SAP's own words, which may quote a record. They go to a terminal, and nowhere else.
    sap_says = ""

    @property
    def for_terminal(self) -> str:
        return f"{self}\nSAP says: {self.sap_says}" if self.sap_says else str(self)


class ConfigError(SapAssetsError):
    """The configuration is missing or wrong. Catch `BadRequest` and `Forbidden` before it."""

    exit_status = 2


class BadRequest(ConfigError):
    """An argument is wrong, such as an unknown name or a limit out of range."""


class Forbidden(ConfigError):
    """The caller may not ask this, as when the filters do not cover a dataset's scopes."""


class NotFound(SapAssetsError):
    """The record is missing or hidden, and the caller is not told which."""


class SignInRefused(SapAssetsError):
    """SAP refused the credential. Another try could lock the user."""


class SyncDue(SapAssetsError):
    """The index cannot answer until a sync has run."""


class TransientError(SapAssetsError):
    """Something is down or busy, and a later try may succeed."""

    retry_after: float | None = None
    """The seconds to wait first, if the other side has said so."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists the choices."""
    by_folded = {choice.casefold(): choice for choice in sorted(known)}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    choices = list(by_folded.values())
    if not choices:
        return "There are none."
    return f"Choose from: {', '.join(choices[:12])}{', …' if len(choices) > 12 else ''}."
