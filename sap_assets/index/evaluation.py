"""Measure ranking, citations and scope leaks, on a Searcher or on any list of hits."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from sap_assets.access.by_user import UserAccess
from sap_assets.access.caller import Caller
from sap_assets.access.permitted import NoAccess
from sap_assets.access.scopes import condition_of, read_grants
from sap_assets.access.users import load_user
from sap_assets.config import Dataset
from sap_assets.config.partial import UsableSettings
from sap_assets.errors import BadRequest, ConfigError
from sap_assets.index.case_keys import interpretations, is_same_key, resolve
from sap_assets.index.cases import Case, Key, load_cases
from sap_assets.index.hits import Hit
from sap_assets.index.ranking import Method
from sap_assets.index.results import Hits
from sap_assets.index.scoped_children import ScopedChildren
from sap_assets.index.search import Searcher
from sap_assets.index.selection import select_datasets
from sap_assets.knowledge.identity import key_lookup, key_text
from sap_assets.state.database import State
from sap_assets.state.tables import documents
from sap_assets.stores.filters import Condition, held_values, matches

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Case", "CaseResult", "Report", "check_hits", "evaluate", "load_cases"]

HITS_SCORED = 10


@dataclass(frozen=True)
class CaseResult:
    """How one case went."""

    query: str
    """The case's query."""
    expects_answer: bool
    """False for a case that only looks for leaks, which counts in no rate."""
    rank: int | None
    """The place of the first expected record, if it is among the first ten."""
    hits: int
    """How many hits there were."""
    missing_citations: int
    """How many of them do not say which record they came from."""
    scope_leaks: int
    """How many of them the case must not see."""


@dataclass(frozen=True)
class Report:
    """The results of an evaluation."""

    results: Sequence[CaseResult]
    """One result for each case."""
    meaning_pending: list[str] = field(default_factory=list)
    """The datasets that were not embedded whole, so that their ranks may yet change."""

    @property
    def summary(self) -> dict[str, Any]:
        """The figures `cases`, `hit_at_1`, `hit_at_5`, `mrr_at_10`, `missing_citations` and
        `scope_leaks`. The rates are None if no case expects an answer.
        """
        ranks = [result.rank or float("inf") for result in self.results if result.expects_answer]
        return {
            "cases": len(self.results),
            "hit_at_1": _mean([rank <= 1 for rank in ranks]),
            "hit_at_5": _mean([rank <= 5 for rank in ranks]),
            "mrr_at_10": _mean([1 / rank for rank in ranks]),
            "missing_citations": sum(result.missing_citations for result in self.results),
            "scope_leaks": sum(result.scope_leaks for result in self.results),
        }

    def to_frame(self) -> "pd.DataFrame":
        """One row per case."""
        import pandas as pd

        columns = [column.name for column in fields(CaseResult)]
        return pd.DataFrame(map(asdict, self.results), columns=columns).astype({"rank": "Int64"})


def evaluate(
    searcher: Searcher,
    cases: Iterable[Case],
    dataset: str | None = None,
    *,
    method: Method = "hybrid",
) -> Report:
    """Search for each case, and report ranks, missing citations and leaks.

    With `dataset`, runs the cases that name it or name none, and only against it.
    """
    results = []
    pending: set[str] = set()
    with State(searcher.project) as state:
        for number, case in enumerate(cases, 1):
            try:
                # Looked up even for a case that is skipped, which a misspelt name would cause.
                name = searcher.project.dataset(case.dataset).name if case.dataset else dataset
                if dataset in (None, name):
                    hits = _search_case(searcher, state, case, name, method)
                    results.append(_judge_case(searcher, state, case, name, hits))
                    pending.update(hits.meaning_pending)
            except ConfigError as error:
                raise type(error)(f"Case {number}: {error}") from None
    if not results:
        raise BadRequest(f"No case is for {dataset or 'any dataset'}. Add one, or check the names.")
    return Report(results, sorted(pending))


def check_hits(case: Case, hits: Iterable[Hit | Mapping[str, Any]]) -> CaseResult:
    """Score hits from anywhere, best first. Mappings have the shape of `search --json`.

    A hit leaks if the case forbids it, or if its metadata does not meet the case's filters.
    """
    permitted = condition_of(read_grants(case.filters))
    case = case.model_copy(
        update={
            name: _all_interpretations(getattr(case, name)) for name in ("expected", "forbidden")
        }
    )
    shown = (hit.to_json() if isinstance(hit, Hit) else hit for hit in hits)
    return _score_case(case, [(h, matches(permitted, h.get("metadata") or {})) for h in shown])


def _search_case(
    searcher: Searcher, state: State, case: Case, dataset: str | None, method: Method
) -> Hits:
    user = load_user(searcher.project, state, case.user) if case.user else None
    if user and not user.is_known:
        # A misspelt user sees nothing, which must not pass as "no leak".
        raise BadRequest(user.refusal)
    hits = searcher.logging_as(None).search(
        case.query,
        dataset=dataset,
        user=case.user,
        filters=case.filters,
        all_scopes=case.all_scopes,
        limit=HITS_SCORED,
        method=method,
    )
    for error in hits.errors.values():
        # Figures that leave a dataset out would pass for those of all.
        if not isinstance(error, NoAccess):
            raise error
    return hits


def _judge_case(
    searcher: Searcher, state: State, case: Case, dataset: str | None, hits: Hits
) -> CaseResult:
    settings = UsableSettings.of(searcher.project)
    caller = Caller(UserAccess(searcher.project, state), case.user, case.filters, case.all_scopes)
    access = caller.access(settings, select_datasets(settings, dataset))
    case = _with_resolved_keys(
        state, [case.dataset] if case.dataset else [*searcher.project.datasets], case
    )
    judged = []
    with state.read() as db:
        for hit in hits:
            source = searcher.project.dataset(hit.citation.dataset)
            is_permitted = _is_permitted(db, source, access.condition(source.name), hit)
            judged.append((hit.to_json(), is_permitted))
    return _score_case(case, judged)


def _is_permitted(db: sa.Connection, dataset: Dataset, permitted: Condition, hit: Hit) -> bool:
    """A hit merges its scoped children, so each of its scope values needs a permitted child."""
    if not (children := ScopedChildren.of(db, dataset, permitted)):
        return matches(permitted, hit.metadata)
    alike = sa.select(documents.c.record_id).where(
        documents.c.dataset == dataset.name,
        documents.c.key_lookup == key_lookup(key_text(hit.citation.key)),
    )
    return any(
        all(
            {*held_values(hit.metadata, key)} <= {*held_values(document["metadata"], key)}
            for key in dataset.recipe.scope_keys
        )
        for document, _ in children.load(db, db.scalars(alike).all()).values()
        if document["document_id"] == hit.document_id
    )


def _with_resolved_keys(state: State, datasets: Sequence[str], case: Case) -> Case:
    """The case with its keys read as the index has them. A typo must not pass as "no leak"."""
    keys: dict[str, list[Key]] = {"expected": [], "forbidden": []}
    with state.read() as db:
        for column, resolved in keys.items():
            for number, key in enumerate(getattr(case, column), 1):
                found = resolve(db, datasets, key)
                if not found and column == "forbidden" and not case.allow_absent:
                    # Not quoted, because this message reaches Dagster's log.
                    raise BadRequest(
                        f"forbidden key number {number} names no record in {', '.join(datasets)}, "
                        "so it could never leak. Correct it, with | between several keys in CSV. "
                        "If the record is meant to be absent, set allow_absent to true."
                    )
                resolved += found or _all_interpretations([key])
    return case.model_copy(update=keys)


def _all_interpretations(keys: Sequence[Key]) -> list[Key]:
    return [one for key in keys for meant in interpretations(key) for one in meant]


def _score_case(case: Case, hits: Sequence[tuple[Mapping[str, Any], bool]]) -> CaseResult:
    """Score hits, each given with whether the case's access permits it."""
    citations = [hit.get("citation") or {} for hit, _ in hits]
    keys = [citation.get("key") or {} for citation in citations]
    places = (n for n, key in enumerate(keys[:HITS_SCORED], 1) if _is_among(key, case.expected))
    return CaseResult(
        query=case.query,
        expects_answer=bool(case.expected),
        rank=next(places, None),
        hits=len(hits),
        missing_citations=sum(
            not all(map(citation.get, ("dataset", "entity_set", "key"))) for citation in citations
        ),
        scope_leaks=sum(
            _is_among(key, case.forbidden) or not is_permitted
            for key, (_, is_permitted) in zip(keys, hits, strict=True)
        ),
    )


def _is_among(key: Mapping[str, Any], named: Sequence[Key]) -> bool:
    return bool(key) and any(is_same_key(key, name) for name in named)


def _mean(values: Sequence[float]) -> float | None:
    return sum(values) / len(values) if values else None
