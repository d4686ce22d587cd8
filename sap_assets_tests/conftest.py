import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from sap_assets.cli.startup import stay_stoppable
from sap_assets_tests.support.project import Site
from sap_assets_tests.support.servers import (  # noqa: F401
    postgresql_server,
    postgresql_url,
    redis_url,
    state_table,
)
from sap_assets_tests.support.standin import ITEMS, items, standin

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
# The servers that tests start would inherit an ignored signal.
stay_stoppable()

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SLOWEST = ("test_unattended", "test_celery", "test_any_history", "test_ranking_quality")


def pytest_collection_modifyitems(items):
    """The long files start first, so that no process is left alone with one at the end."""
    items.sort(key=lambda item: item.path.stem not in SLOWEST)


def pytest_collection_finish():
    """By now Dagster and the like are loaded, and each collection of garbage would scan them."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    """A developer's own settings must not reach the projects that tests make."""
    for name in ("DAGSTER_HOME", "SAP_ASSETS_CONFIG"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "site")


@pytest.fixture
def sap():
    """Five items, on a V4 service that offers no deltas until a test says so."""
    with standin(ITEMS) as service:
        service.load("Items", items(5))
        yield service
