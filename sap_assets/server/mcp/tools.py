"""The five tools. Each asks the index as the caller, and keeps the answer short."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar
from urllib.parse import urlencode

from sap_assets.errors import BadRequest
from sap_assets.index.catalog import DatasetInfo
from sap_assets.index.results import Group, Hits, RecordDetails
from sap_assets.server.caller import Caller
from sap_assets.server.mcp import answers, arguments
from sap_assets.server.mcp.records import link, parse_id, shorten, summary

# About 12,000 tokens. Clients refuse or cut a result of twice that.
MAX_CHARACTERS = 36_000
_FETCH_CHARACTERS = 12_000
_RELATED = 5
_COMMON_VALUES = 25
_CUT = "A record with `cut` is shortened. Call `fetch` with its id for the rest."

_Answer = TypeVar("_Answer", bound=answers.Answer)


def search(caller: Caller, url: str, asked: arguments.SearchArguments) -> answers.SearchAnswer:
    hits = caller.search(asked.query, dataset=asked.dataset, where=asked.where, limit=asked.limit)
    stale = _stale_notes(caller.stale(asked.dataset))

    def answer(size: int) -> answers.SearchAnswer:
        results = [
            answers.SearchResult(
                **summary(hit, url, characters=700, values=5), missing_words=hit.missing_words
            )
            for hit in hits[:size]
        ]
        notes = [*_search_notes(hits, results), *_skip_notes(hits.skipped), *stale]
        return answers.SearchAnswer(notes=notes, skipped=hits.skipped, results=results)

    return _that_fits(answer, asked.limit)


def _search_notes(hits: Hits, results: Sequence[answers.SearchResult]) -> Iterator[str]:
    if results:
        yield (
            "These are the best matches, not all. Each text may be one passage of its record. "
            "For how many or all, use `count` or `list`."
        )
    else:
        yield "Nothing that this user may see was found. Try other words, or a wider `where`."
    if len(results) < len(hits):
        yield f"To keep the answer short, it has {len(results)} of {len(hits)} results."
    if any(result.missing_words for result in results):
        yield (
            "If a name or number is among a result's `missing_words`, that record may be about "
            "something else. Do not present it as a match."
        )
    if any(result.cut for result in results):
        yield _CUT
    if pending := hits.meaning_pending:
        yield (
            f"Meaning is still being indexed for {', '.join(pending)}, so some records are found "
            "only by their exact words."
        )


def fetch(caller: Caller, url: str, asked: arguments.FetchArguments) -> answers.FetchAnswer:
    details = caller.get(*parse_id(asked.id, url), limit=_RELATED)
    length = len(details.record.text)
    if asked.offset > length:
        raise BadRequest(f"offset: the text has only {length} characters. Start again from 0.")
    record = replace(details.record, text=details.record.text[asked.offset :])
    stale = _stale_notes(caller.stale(record.citation.dataset))

    def answer(size: int) -> answers.FetchAnswer:
        characters = max(size, 500)
        end = asked.offset + characters
        shown = summary(record, url, characters=characters, values=characters // 100)
        notes = [*_related_notes(details), *_skip_notes(details.skipped), *stale]
        if end < length:
            notes.append(f"The text is cut at {end} of {length} characters. Go on with `offset`.")
        elif shown["cut"]:
            notes.append("Long metadata is cut. `count` with `by` gives all of a key's values.")
        return answers.FetchAnswer(
            **shown,
            notes=notes,
            skipped=details.skipped,
            next_offset=end if end < length else None,
            related=_related(details, url),
        )

    return _that_fits(answer, _FETCH_CHARACTERS)


def _related(details: RecordDetails, url: str) -> list[answers.RelatedRecords]:
    return [
        answers.RelatedRecords(
            dataset=each.dataset,
            key=each.key,
            direction=each.direction,
            total=each.total,
            records=[link(record, url) for record in each.records],
        )
        for each in details.related
    ]


def _related_notes(details: RecordDetails) -> Iterator[str]:
    for each in (each for each in details.related if each.total > len(each.records)):
        how = (
            f"`list` that dataset where '{each.key}' is this record's key"
            if each.direction == "incoming"
            else f"`fetch` the values of '{each.key}'"
        )
        shown = f"{len(each.records)} of {each.total} related records in {each.dataset}"
        yield f"Only {shown} are shown. For the rest, {how}."


def list_records(caller: Caller, url: str, asked: arguments.ListArguments) -> answers.ListAnswer:
    stale = _stale_notes(caller.stale(asked.dataset))

    def answer(size: int) -> answers.ListAnswer:
        # A smaller page is asked for afresh, so that `next` follows its last record.
        page = caller.list(
            asked.dataset, where=asked.where, order_by=asked.order_by, limit=size, after=asked.after
        )
        shown = (summary(record, url, characters=300, values=5) for record in page.records)
        records = [answers.Summary(**fields) for fields in shown]
        notes = [*_total_notes(page.total), *stale]
        if page.next:
            notes.append(
                f"This page has {len(records)} of {page.total} records. Pass `next` as `after` "
                "for more. For totals, use `count`, and do not add up pages."
            )
        if any(record.cut for record in records):
            notes.append(_CUT)
        return answers.ListAnswer(notes=notes, total=page.total, records=records, next=page.next)

    return _that_fits(answer, asked.limit)


def count(caller: Caller, url: str, asked: arguments.CountArguments) -> answers.CountAnswer:
    if asked.order_by and not asked.sum:
        raise BadRequest("order_by sorts by the sum, so name a number in `sum` too.")
    counts = caller.count(asked.dataset, where=asked.where, by=asked.by, sum=asked.sum)
    stale = _stale_notes(caller.stale(asked.dataset))
    groups = _by_sum(counts.groups, asked.order_by) if asked.order_by else counts.groups

    def answer(size: int) -> answers.CountAnswer:
        notes = [*_total_notes(counts.total), *stale]
        if len(groups) > size:
            notes.append(
                f"Only the first {size} of {len(groups)} groups are shown, so they do not add up "
                "to the whole. Narrow `where`, or leave out `by` for the grand total."
            )
        return answers.CountAnswer(
            notes=notes,
            total=counts.total,
            total_groups=len(groups),
            groups=[_group(group) for group in groups[:size]],
            url=_dataset_url(url, asked.dataset),
        )

    return _that_fits(answer, asked.limit)


def _by_sum(groups: Iterable[Group], order: str) -> list[Group]:
    """Groups without a sum come last, either way."""
    by_sum = sorted(groups, key=lambda group: group.sum or 0, reverse=order == "-sum")
    return sorted(by_sum, key=lambda group: group.sum is None)


def _group(group: Group) -> answers.Group:
    by = {key: value and shorten(value) for key, value in group.by.items()}
    return answers.Group(**group.to_json() | {"by": by})


def datasets(
    caller: Caller, url: str, asked: arguments.DatasetsArguments
) -> answers.DatasetsAnswer:
    catalog = caller.datasets(asked.dataset, common_values=_COMMON_VALUES if asked.dataset else 0)
    notes = [*_skip_notes(catalog.skipped), *_stale_notes(each for each in catalog if each.stale)]
    if not asked.dataset:
        notes.append("Name a dataset to see the common values of its keys.")

    def answer(size: int) -> answers.DatasetsAnswer:
        # One dataset gives up values to fit. Many give up their keys.
        has_keys = bool(asked.dataset) or size == _COMMON_VALUES
        described = [_dataset(each, url, size, has_keys=has_keys) for each in catalog]
        cut = (
            [] if has_keys else ["There are too many keys to show. Name a dataset to see its own."]
        )
        return answers.DatasetsAnswer(
            notes=notes + cut, skipped=catalog.skipped, datasets=described
        )

    return _that_fits(answer, _COMMON_VALUES)


def _dataset(info: DatasetInfo, url: str, values: int, *, has_keys: bool) -> answers.Dataset:
    keys = [
        answers.Key(
            key=key.key,
            label=shorten(key.label),
            type=key.type,
            unit=key.unit,
            refers_to=key.refers_to,
            common_values=[shorten(common.value) for common in key.common_values[:values]] or None,
            more_values=key.more_values or len(key.common_values) > values or None,
        )
        for key in info.metadata
    ]
    return answers.Dataset(
        name=info.name,
        description=info.description,
        url=_dataset_url(url, info.name),
        key_fields=list(info.key_fields),
        metadata=keys if has_keys else [],
        read_at=info.to_json()["read_at"],
    )


def _dataset_url(url: str, dataset: str) -> str:
    return f"{url}/?{urlencode({'dataset': dataset})}"


def _stale_notes(stale: Iterable[DatasetInfo]) -> list[str]:
    return [
        f"{each.name} is stale: SAP was last read {each.to_json()['read_at'] or 'at no known time'}"
        ". Tell the user that SAP may have changed since."
        for each in stale
    ]


def _total_notes(total: int) -> Iterator[str]:
    if not total:
        yield (
            "No record that this user may see matches. Before you say so, check the spelling of "
            "the values with `datasets`, or find it with `search`."
        )


def _skip_notes(skipped: Mapping[str, str]) -> Iterator[str]:
    if skipped:
        yield (
            f"The answer leaves out {', '.join(skipped)}. Tell the user the reason in `skipped`, "
            "and do not conclude that there are no such records."
        )


def _that_fits(answer: Callable[[int], _Answer], size: int) -> _Answer:
    """Build the answer, halving its size until it is short enough."""
    while len((built := answer(size)).to_text()) > MAX_CHARACTERS and size > 1:
        size //= 2
    return built
