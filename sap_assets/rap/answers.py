"""What SAP's answer to an action means for the proposal."""

import json
from contextlib import suppress
from typing import Any, NamedTuple

from sap_assets.errors import SapAssetsError
from sap_assets.rap.proposals import Request, Status
from sap_assets.rap.service import RapService
from sap_assets.rap.settling import shows_effect
from sap_assets.sources.odata.failures import is_logon_page, parse_error
from sap_assets.sources.odata.wire import Answer

_SUCCESS = (200, 201, 204)
# Nothing was done, and another person or a later try may succeed.
_WORTH_ANOTHER_TRY = (401, 403, 409, 423, 429)
_ERROR_SEVERITY = 4
_LONGEST_TEXT = 500


class Message(NamedTuple):
    text: str
    is_error: bool


def status_after(answer: Answer) -> Status:
    """Choose the proposal's state from the HTTP status alone, which never proves success."""
    if answer.status == 412:
        return Status.STALE
    if answer.status in _WORTH_ANOTHER_TRY:
        return Status.PENDING
    if 400 <= answer.status < 500 and answer.status != 408:
        return Status.REFUSED
    return Status.UNKNOWN


def is_success(answer: Answer) -> bool:
    return answer.status in _SUCCESS and not is_logon_page(answer)


def words_of(answer: Answer) -> str:
    """Put all of SAP's messages in one line, errors first."""
    others = sorted(_messages(answer), key=lambda message: not message.is_error)
    texts = [parse_error(answer).words, *(message.text for message in others)]
    return "; ".join(dict.fromkeys(filter(None, texts)))[:_LONGEST_TEXT]


def describe(answer: Answer) -> str:
    words = words_of(answer)
    return f"SAP answered {answer.status}{': ' if words else '.'}{words}"


def check_effect(service: RapService, request: Request, answer: Answer) -> tuple[Status, str]:
    """Reads the record after a success status: RAP can answer 200 to an action that did nothing."""
    has_error = any(message.is_error for message in _messages(answer))
    record = service.read(request.key, request.effect)
    if record is None and not has_error:
        # A service may show only the open records. Then the one that it returned is all we have.
        with suppress(SapAssetsError):
            record = service.record_in(answer, request.effect)
    if record is None:
        return Status.UNKNOWN, "The service no longer shows the record. Look it up in SAP."
    if shows_effect(record, request):
        return Status.DONE, ""
    finding = "The record does not show the action's effect."
    if has_error:
        return Status.REFUSED, finding
    # Without an error SAP may still be working, so later runs read the record again.
    return Status.UNKNOWN, f"{finding} The next approve or propose reads it again."


def _messages(answer: Answer) -> list[Message]:
    """Collect SAP's messages from the sap-messages header and the SAP__Messages property."""
    lists: list[Any] = []
    with suppress(ValueError, RecursionError):
        lists.append(json.loads(answer.headers.get("sap-messages", "[]")))
    with suppress(SapAssetsError):
        if isinstance(body := answer.json(), dict):
            lists.append(body.get("SAP__Messages"))
    return [
        Message(str(item.get("message") or ""), item.get("numericSeverity") == _ERROR_SEVERITY)
        for items in lists
        if isinstance(items, list)
        for item in items
        if isinstance(item, dict)
    ]
