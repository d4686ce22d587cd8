"""One search over the live collections, begun again if a sync replaces one of them."""

from collections.abc import Sequence

from sap_assets.access.permitted import Access
from sap_assets.index.best_hits import best_hits
from sap_assets.index.open_index import OpenIndex
from sap_assets.index.ranking import Method
from sap_assets.index.results import Hits
from sap_assets.index.targets import Target, open_targets
from sap_assets.index.where import Where
from sap_assets.stores.base import CollectionLost


def run_search(
    index: OpenIndex,
    query: str,
    access: Access,
    where: Where | None = None,
    *,
    limit: int,
    method: Method,
) -> Hits:
    """The best documents among those that `access` permits and `where` asks for."""
    while True:
        targets = open_targets(index, access, where)
        pending = [target.dataset for target in targets if target.lacks_vectors]
        try:
            return Hits(best_hits(index, query, targets, limit, method), meaning_pending=pending)
        except CollectionLost:
            if not _any_replaced(index, targets):
                raise


def _any_replaced(index: OpenIndex, targets: Sequence[Target]) -> bool:
    """Whether a sync has switched a target to a new collection since the search began."""
    live = index.live_generations(target.dataset for target in targets)
    return any(live[target.dataset].name != target.collection_name for target in targets)
