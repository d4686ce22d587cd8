"""The question that a page's address holds. It means the same in every language.

/?q=pump&dataset=orders&is.status=New&is.status=Open&from.amount=1234.5&to.date=2026-03&sort=-date
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self
from urllib.parse import urlencode

from starlette.datastructures import QueryParams

HITS_AT_ONCE = 10
MAX_HITS = 100
# A cursor only leads forward, so the address keeps the last few for the way back.
_CURSORS_KEPT = 8
_OPERATORS = {"is": "eq", "from": "gte", "to": "lte"}


@dataclass(frozen=True)
class Query:
    words: str = ""
    dataset: str = ""
    # The values of each filter, by its name in the address, such as "from.amount".
    filters: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    sort: str = ""
    hits: int = HITS_AT_ONCE
    page: int = 1
    cursors: tuple[str, ...] = ()

    @classmethod
    def parse(cls, parameters: QueryParams) -> Self:
        filters = {}
        for name in parameters:
            values = dict.fromkeys(filter(None, map(str.strip, parameters.getlist(name))))
            if "." in name and values:
                filters[name] = tuple(values)
        cursors = tuple(parameters.getlist("after"))
        return cls(
            words=parameters.get("q", "").strip(),
            dataset=parameters.get("dataset", ""),
            filters=filters,
            sort=parameters.get("sort", ""),
            hits=min(_whole_number(parameters.get("hits", ""), HITS_AT_ONCE), MAX_HITS),
            page=_whole_number(parameters.get("page", ""), 2) if cursors else 1,
            cursors=cursors,
        )

    def url(self, path: str = "/") -> str:
        parameters = {
            "q": self.words,
            "dataset": self.dataset,
            **self.filters,
            "sort": self.sort,
            "hits": self.hits if self.hits != HITS_AT_ONCE else "",
            "page": self.page if self.cursors else "",
            "after": self.cursors,
        }
        encoded = urlencode({k: v for k, v in parameters.items() if v}, doseq=True)
        return f"{path}?{encoded}" if encoded else path

    def where(self) -> dict[str, dict[str, Any]]:
        """The filters as the Searcher takes them. Check them with a `FilterForm` first."""
        where: dict[str, dict[str, Any]] = {}
        for name, values in self.filters.items():
            side, _, key = name.partition(".")
            where.setdefault(key, {})[_OPERATORS[side]] = values if side == "is" else values[0]
        return where

    def changed(self, **changes: Any) -> Self:
        """Another question, from its first page."""
        return replace(self, **{"hits": HITS_AT_ONCE, "page": 1, "cursors": (), **changes})

    def without(self, name: str, value: str) -> Self:
        rest = tuple(each for each in self.filters[name] if each != value)
        return self.changed(filters={**self.filters, name: rest})

    def in_dataset(self, name: str) -> Self:
        """The same words in another dataset, to which the filters and the order do not apply."""
        return self.changed() if name == self.dataset else type(self)(self.words, name)

    def with_more_hits(self) -> Self | None:
        return replace(self, hits=self.hits + HITS_AT_ONCE) if self.hits < MAX_HITS else None

    def next_page(self, cursor: str) -> Self:
        return replace(self, page=self.page + 1, cursors=(*self.cursors, cursor)[-_CURSORS_KEPT:])

    def previous_page(self) -> Self | None:
        if self.page == 2:
            return self.changed()
        earlier = self.cursors[:-1]
        return replace(self, page=self.page - 1, cursors=earlier) if earlier else None


def _whole_number(text: str, default: int) -> int:
    return (int(text) if text.isdecimal() and len(text) < 10 else 0) or default
