from sap_assets_tests.support.inbox import inbox  # noqa: F401
from sap_assets_tests.support.rap import rap  # noqa: F401
