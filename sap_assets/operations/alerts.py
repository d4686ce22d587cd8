"""One alert for each incident, stored first and sent until the webhook accepts it."""

import html
import logging
import math
import threading
import time
from contextlib import suppress

import httpx
import orjson
import sqlalchemy as sa

from sap_assets.config import Project, read_secret
from sap_assets.errors import ConfigError, SapAssetsError
from sap_assets.rap import proposals
from sap_assets.state.bulk import put_rows
from sap_assets.state.clock import seconds_since
from sap_assets.state.dagster_home import ui_url
from sap_assets.state.database import State
from sap_assets.state.locks import LockBusy
from sap_assets.state.queries import count_rows
from sap_assets.state.tables import incidents, outbox

# The check, on each asset that reads SAP, that explains why it cannot.
CAN_READ_SAP = "can_read_sap"
_TIMEOUT_SECONDS = 10
_NEW_PROPOSALS = "rap/new_proposals"


def check_page(asset: str, check: str) -> str:
    """The path in Dagster's UI that shows a check's latest result."""
    return f"/assets/{asset}?view=checks&checkDetail={check}"


class Alerter:
    """Stores an alert when an incident begins, and sends stored alerts to the webhook."""

    def __init__(self, project: Project, state: State) -> None:
        self._settings, self._secrets = project.alerts, project.secrets
        self._project, self._state = project, state

    def observe(
        self,
        subject: str,
        cause: str | None,
        text: str = "",
        *,
        page: str = "",
        at: float | None = None,
    ) -> None:
        """Note how a subject such as "partners/pages" stands: failing for a cause, or well.

        An incident lasts while the cause stays the same. Observations may repeat or come late, as
        they do when both `sync` and the sensor report a run. `page` is a path in Dagster's UI.
        """
        if not self._settings.webhook_url_env:
            return
        at = time.time() if at is None else at
        if _is_future(at):  # A run under a wrong clock is reported again at every tick.
            return
        with self._state.lock("incidents"), self._state.write() as db:
            known = db.execute(sa.select(incidents).where(incidents.c.subject == subject)).first()
            if known and known.observed_at >= at and not _is_future(known.observed_at):
                return
            put_rows(db, incidents, incidents.columns.keys(), [(subject, cause, at)])
            if cause and not (known and known.cause == cause):
                body = _body(subject, cause, text, f"{ui_url(self._project)}{page}")
                db.execute(outbox.insert().values(body=body))

    def note_new_proposals(self) -> None:
        """Store one alert for all pending proposals that no earlier alert covers."""
        if not (self._settings.webhook_url_env and self._project.rap):
            return
        # While the agent still proposes, the notice waits for the rest.
        with suppress(LockBusy), self._state.lock("rap_propose", wait_seconds=0):
            noted = sa.select(incidents.c.cause).where(incidents.c.subject == _NEW_PROPOSALS)
            with self._state.read() as db:
                last = int(db.scalar(noted) or 0)
                pending = [int(p.id[1:]) for p in proposals.load(db, proposals.Status.PENDING)]
            if not (new := [number for number in pending if number > last]):
                return
            advice, link = _where_to_decide(self._project)
            text = f"New proposals: {len(new):,}. Waiting for a decision in all: {len(pending):,}."
            body = _body(_NEW_PROPOSALS, "NewProposals", f"{text} {advice}", link)
            row = _NEW_PROPOSALS, str(max(new)), time.time()
            with self._state.write() as db:
                put_rows(db, incidents, incidents.columns.keys(), [row])
                db.execute(outbox.insert().values(body=body))

    def deliver(self, within_seconds: float = math.inf) -> str | None:
        """Send all that waits, oldest first. Says how many alerts still wait and why, if any do."""
        if not (variable := self._settings.webhook_url_env):
            return None
        try:
            with self._state.lock("outbox", wait_seconds=0):
                problem = self._send_waiting(variable, time.monotonic() + within_seconds)
        except LockBusy:
            problem = "Another process is sending them."
        except ConfigError as error:
            problem = str(error)
        with self._state.read() as db:
            count = count_rows(db, outbox)
        if not (problem and count):
            return None
        kept = "An alert is kept" if count == 1 else f"{count:,} alerts are kept"
        return f"{kept} and will be sent again. {problem}"

    def _send_waiting(self, variable: str, deadline: float) -> str | None:
        while time.monotonic() < deadline:
            with self._state.read() as db:
                alert = db.execute(sa.select(outbox).order_by(outbox.c.id).limit(1)).first()
            if alert is None:
                return None
            url = read_secret(variable, "the alert webhook", self._secrets).strip()
            if problem := _post(url, alert.body):
                return f"The webhook in {variable} {problem}. Check its URL."
            with self._state.write() as db:
                db.execute(outbox.delete().where(outbox.c.id == alert.id))
        return f"The webhook in {variable} is slow."


def alert_directly(project: Project, error: SapAssetsError, page: str) -> bool:
    """Send an error to the webhook without storing it. True if the webhook took it."""
    settings = project.alerts
    try:
        url = project.secrets.get(settings.webhook_url_env or "", "").strip()
    except ConfigError:  # The .env that holds the URL cannot be read.
        return False
    text = f"Syncs and their alerts cannot run. {error}"
    body = _body("sap_assets/state", type(error).__name__, text, f"{ui_url(project)}{page}")
    return bool(url) and not _post(url, body)


def _is_future(timestamp: float) -> bool:
    return math.isinf(seconds_since(timestamp))


def _where_to_decide(project: Project) -> tuple[str, str]:
    """The advice and the link in a notice of new proposals."""
    if url := project.serve.url:
        return "Decide in the approval inbox.", f"{url.rstrip('/')}/approvals"
    advice = "`sap-assets rap proposals` lists them, and `sap-assets rap approve` decides."
    return advice, f"{ui_url(project)}/assets/rap/proposals"


def _body(subject: str, cause: str, text: str, link: str) -> str:
    """Build the JSON that the webhook receives for an alert."""
    # Slack reads <…> as a mention or a link, and SAP's words may be part of the text.
    message = f"{html.escape(f'sap-assets: {subject}: {text}', quote=False)}\n{link}"
    dataset = subject.partition("/")[0]
    body = {
        "text": message,
        "dataset": dataset,
        "subject": subject,
        "cause": cause,
        "url": link,
    }
    return orjson.dumps(body).decode()


def _post(url: str, body: str) -> str | None:
    """Post an alert. Returns what went wrong, if anything."""

    def hide_url(record: logging.LogRecord) -> bool:
        return record.thread != thread

    # httpx logs each URL, and a webhook's URL is its secret.
    thread, logger = threading.get_ident(), logging.getLogger("httpx")
    logger.addFilter(hide_url)
    try:
        headers = {"Content-Type": "application/json"}
        answer = httpx.post(url, content=body, headers=headers, timeout=_TIMEOUT_SECONDS)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return f"did not answer ({type(error).__name__})"
    finally:
        logger.removeFilter(hide_url)
    return None if answer.is_success else f"answered {answer.status_code}"
