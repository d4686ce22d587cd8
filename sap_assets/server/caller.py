"""Who is asking, and the index as they may see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sap_assets.access.scopes import Filters
from sap_assets.errors import Forbidden
from sap_assets.index.catalog import Catalog
from sap_assets.index.results import Counts, Hits, Page, RecordDetails
from sap_assets.index.search import PAGE_SIZE, Searcher
from sap_assets.server.sessions import Session


@dataclass(frozen=True)
class Caller:
    """The calls are those of `Searcher`, less `user`, `filters` and `all_scopes`. They block."""

    searcher: Searcher = field(repr=False)
    # What the limits count by, such as "user ANNA" or "client backend".
    name: str
    user: str | None = None
    filters: Filters | None = None
    # The only datasets that a client may ask, if it has such a list.
    allowed_datasets: Sequence[str] | None = None
    # Whether nothing may be asked without a user.
    needs_user: bool = True
    # Set for a browser's sign-in, and for no token or key.
    session: Session | None = None

    @property
    def is_browser(self) -> bool:
        return self.session is not None

    @property
    def by_oidc(self) -> bool:
        """Whether this is a browser whose user the identity provider has named."""
        return self.session is not None and self.session.by_oidc

    @property
    def csrf_token(self) -> str:
        """What each form that is posted must hold in the field `csrf`."""
        return self.session.csrf_token if self.session else ""

    def may_ask(self, dataset: str) -> bool:
        return self.allowed_datasets is None or dataset in self.allowed_datasets

    def access(self, *datasets: str) -> dict[str, Any]:
        """The Searcher's arguments for this caller. Raises if one of `datasets` is not theirs."""
        if self.needs_user and self.user is None:
            raise Forbidden("Name the user for whom you ask, in the header X-Act-As.")
        if not all(map(self.may_ask, datasets)):
            allowed = ", ".join(self.allowed_datasets or ())
            raise Forbidden(f"This client may ask only these datasets: {allowed}.")
        return {"user": self.user, "filters": self.filters, "all_scopes": False}

    def search(
        self, query: str, *, dataset: str | Sequence[str] | None = None, **options: Any
    ) -> Hits:
        named = self._named(dataset)
        return self.searcher.search(query, dataset=named, **options, **self.access(*named or ()))

    def datasets(
        self, dataset: str | Sequence[str] | None = None, *, common_values: int = 0
    ) -> Catalog:
        named = self._named(dataset)
        access = self.access(*named or ())
        return self.searcher.datasets(named, common_values=common_values, **access)

    def list(self, dataset: str, **options: Any) -> Page:
        return self.searcher.list(dataset, **options, **self.access(dataset))

    def count(self, dataset: str, **options: Any) -> Counts:
        return self.searcher.count(dataset, **options, **self.access(dataset))

    def get(
        self, dataset: str, key: Mapping[str, object], *, limit: int = PAGE_SIZE
    ) -> RecordDetails:
        details = self.searcher.get(dataset, key, limit=limit, **self.access(dataset))
        return replace(
            details,
            related=[each for each in details.related if self.may_ask(each.dataset)],
            errors={name: error for name, error in details.errors.items() if self.may_ask(name)},
        )

    def _named(self, dataset: str | Sequence[str] | None) -> Sequence[str] | None:
        if dataset is None:
            return self.allowed_datasets
        return [dataset] if isinstance(dataset, str) else dataset
