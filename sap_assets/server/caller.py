"""Who is asking, and the index as they may see it."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from sap_assets.access.permitted import GrantsDue
from sap_assets.access.scopes import Filters, ScopeNotFiltered
from sap_assets.errors import Forbidden, NotFound, SapAssetsError
from sap_assets.index.catalog import Catalog, DatasetInfo
from sap_assets.index.results import Counts, Hits, Page, RecordDetails
from sap_assets.index.search import PAGE_SIZE, Searcher
from sap_assets.server.sessions import Session

_T = TypeVar("_T")
_Totalled = TypeVar("_Totalled", Page, Counts)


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
        def search_in(names: Sequence[str] | None) -> Hits:
            return self._ask(self.searcher.search, names, query, dataset=names, **options)

        try:
            return search_in(self._named(dataset))
        except SapAssetsError:
            if dataset is not None or self.allowed_datasets is None:
                raise
            # The client named none, so as for anyone, those that cannot answer are left out.
            catalog = self.datasets()
            if not (catalog.datasets and catalog.errors):
                raise
        hits = search_in([each.name for each in catalog])
        return hits.with_errors(catalog.errors | hits.errors)

    def datasets(
        self, dataset: str | Sequence[str] | None = None, *, common_values: int = 0
    ) -> Catalog:
        names = self._named(dataset)
        return self._ask(self.searcher.datasets, names, names, common_values=common_values)

    def list(self, dataset: str, **options: Any) -> Page:
        return self._unless_refused(self._ask(self.searcher.list, [dataset], dataset, **options))

    def list_all(self, dataset: str, **options: Any) -> Generator[Page, None, None]:
        return self._ask(self.searcher.list_all, [dataset], dataset, **options)

    def count(self, dataset: str, **options: Any) -> Counts:
        return self._unless_refused(self._ask(self.searcher.count, [dataset], dataset, **options))

    def get(
        self, dataset: str, key: Mapping[str, object], *, limit: int = PAGE_SIZE
    ) -> RecordDetails:
        try:
            details = self._ask(self.searcher.get, [dataset], dataset, key, limit=limit)
        except NotFound:
            self._require_current_grants(dataset)
            raise
        return replace(
            details,
            related=[each for each in details.related if self.may_ask(each.dataset)],
            errors={name: error for name, error in details.errors.items() if self.may_ask(name)},
        )

    def stale(self, dataset: str | None) -> Sequence[DatasetInfo]:
        """This dataset, or each that the caller can ask, if SAP was last read too long ago."""
        return [each for each in self._unlogged_catalog(dataset) if each.stale]

    def _unlogged_catalog(self, dataset: str | None) -> Catalog:
        return replace(self, searcher=self.searcher.logging_as(None)).datasets(dataset)

    def _unless_refused(self, answer: _Totalled) -> _Totalled:
        """Raise where the user gets nothing of a dataset, since a total of 0 would be believed."""
        for name, reason in answer.skipped.items():
            self._require_current_grants(name)
            raise Forbidden(f"This user gets nothing of {name}. {reason}")
        return answer

    def _require_current_grants(self, dataset: str) -> None:
        """Grants that are out of date are an outage, and say nothing about a user or a record."""
        if isinstance(error := self._unlogged_catalog(dataset).errors.get(dataset), GrantsDue):
            raise error

    def _named(self, dataset: str | Sequence[str] | None) -> Sequence[str] | None:
        if dataset is None:
            return self.allowed_datasets
        return [dataset] if isinstance(dataset, str) else dataset

    def _ask(
        self, call: Callable[..., _T], names: Sequence[str] | None, /, *args: Any, **options: Any
    ) -> _T:
        """Call the Searcher with this caller's access to the named datasets."""
        try:
            result = call(*args, **options, **self.access(*names or ()))
        except ScopeNotFiltered as error:
            raise _for_the_server(error) from None
        errors: dict[str, SapAssetsError] = getattr(result, "errors", {})
        for name, cause in errors.items():
            if isinstance(cause, ScopeNotFiltered):
                errors[name] = _for_the_server(cause)
        return result


def _for_the_server(error: ScopeNotFiltered) -> Forbidden:
    """Keep the cause, and replace its advice: nobody can pass a filter to the server."""
    cause = str(error).partition(". ")[0]
    return Forbidden(
        f"{cause}. It can be asked by a user of [access], or by a client whose filters cover it."
    )
