"""When a step does the work that grows with the dataset: once a day, and with each full read."""

import time

import orjson
import sqlalchemy as sa

from sap_assets.state.bulk import put_rows
from sap_assets.state.clock import seconds_since
from sap_assets.state.progress import Reading
from sap_assets.state.tables import progress

_PREFIX = "housekeeping:"
# Under a day, so that a nightly run which starts a little early still does it.
_EVERY_SECONDS = 20 * 3600


def housekeeping_due(db: sa.Connection, dataset: str, step: str) -> bool:
    """Whether a day has passed, or SAP was read in full, since the step's last housekeeping."""
    mine = progress.c.dataset == dataset, progress.c.step == _PREFIX + step
    content = db.scalar(sa.select(progress.c.content).where(*mine))
    done_at, compared_at = orjson.loads(content) if content else (None, None)
    return (
        seconds_since(done_at) >= _EVERY_SECONDS
        or compared_at != Reading.load(db, dataset).compared_at
    )


def record_housekeeping(db: sa.Connection, dataset: str, step: str) -> None:
    content = orjson.dumps([time.time(), Reading.load(db, dataset).compared_at]).decode()
    put_rows(db, progress, progress.columns.keys(), [(dataset, _PREFIX + step, content)])
