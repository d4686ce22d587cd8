"""What a `forget` would erase and what it would leave. Nothing here changes anything."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import orjson
import sqlalchemy as sa

from sap_assets.config import Dataset, Project
from sap_assets.erasure.status import has_rap_data, same_as_command
from sap_assets.errors import BadRequest, ConfigError, SapAssetsError
from sap_assets.knowledge.key_forms import exact_key
from sap_assets.operations.forget_requests import Finding, Request, origins_named, raise_problems
from sap_assets.operations.lookalikes import are_different_records
from sap_assets.operations.record_names import names_from, title_parts
from sap_assets.operations.typed_keys import (
    Stored,
    complete_key,
    is_spelt_as,
    key_choices,
    key_label,
    once_held,
    read_from_sap,
    stored_matches,
)
from sap_assets.rap.erasure import find_proposals
from sap_assets.state.database import State
from sap_assets.state.erasures import RAP
from sap_assets.state.keep_out import load_keep_out
from sap_assets.state.origins import origins_of
from sap_assets.state.progress import Reading
from sap_assets.state.refusals import Attempt
from sap_assets.state.tables import documents, records
from sap_assets.state.workspace import Workspace


@dataclass(frozen=True)
class Planner:
    project: Project
    state: State
    attempt: Attempt
    announce: Callable[[str], None]

    def plan(self, requests: Sequence[Request], *, unseen: bool) -> list[Finding]:
        """Raises unless every key names a record. `unseen` takes unknown keys on trust."""
        findings, problems = [], list[SapAssetsError]()
        for name in dict.fromkeys(request.dataset for request in requests):
            group = self._findings(name, [r for r in requests if r.dataset == name])
            problems += self._look_up(name, group)
            findings += group
        raise_problems(problems)
        if self.project.rap or has_rap_data(self.state):
            self._add_names_from_sap(findings)
        for finding in findings:
            self._add_proposals(finding)
        if not unseen:
            raise_problems([_unknown(finding) for finding in self._still_unknown(findings)])
        return findings

    def _workspace(self, dataset: Dataset) -> Workspace:
        return Workspace(self.project, dataset, self.state, announce=self.announce)

    def _findings(self, name: str, requests: list[Request]) -> list[Finding]:
        if name != RAP:
            choices = key_choices(self._workspace(self.project.dataset(name)))
            requests = [r._replace(key=complete_key(choices, r.key)) for r in requests]
        distinct = {key_label(request.key): request for request in reversed(requests)}
        return [self._finding(request) for request in reversed(distinct.values())]

    def _finding(self, request: Request) -> Finding:
        """What the keep-out list already says of the record."""
        project, key = self.project, dict(request.key)
        keep_out = load_keep_out(self.state, project.data_dir)
        kept_out = keep_out.of(origins_named(project, request.dataset))
        if request.same_as and request.same_as not in kept_out:
            raise BadRequest("No record is forgotten by the --same-as key. Nothing was erased.")
        origins = origins_named(project, request.dataset, to_record=True)
        finding = Finding(request, origins, {**key}, key in kept_out)
        finding.has_lookalike = request.exact or kept_out.has_lookalike(key)
        listed = kept_out.entries_of(key) + kept_out.entries_of(request.same_as or {})
        finding.other_keys = [e for e in listed if e.fields != ",".join(exact_key(key))]
        return finding

    def _look_up(self, name: str, findings: list[Finding]) -> list[ConfigError]:
        """Fill the findings from each dataset of the system. Returns the near misses."""
        project, origins = self.project, set(findings[0].origins)
        named = project.rap if name == RAP and project.rap else project.dataset(name).settings
        stored: list[dict[str, list[Stored]]] = [{} for _ in findings]
        for dataset in project.select():
            is_related = not origins.isdisjoint(origins_of(dataset))
            with self.state.read() as db:
                fields = Reading.load(db, dataset.name).key_fields
            own = set(exact_key(dict.fromkeys(fields)))
            fits = [
                own >= set(exact_key(f.key)) if is_related else own == set(exact_key(f.key))
                for f in findings
            ]
            matches = [list[Stored]() for _ in findings]
            if any(fits) and (is_related or dataset.settings.system == named.system):
                matches = stored_matches(
                    self._workspace(dataset), [f.request.key for f in findings]
                )
            for finding, rows, by_dataset, fit in zip(findings, matches, stored, fits, strict=True):
                if not is_related:
                    if any(r.record_id and is_spelt_as(r.key, finding.request.key) for r in rows):
                        finding.namesakes.append(dataset.name)
                elif fit or not fields:
                    by_dataset[dataset.name] = rows
                elif not any(own.issuperset(e.fields.split(",")) for e in finding.other_keys):
                    command = same_as_command(dataset.name, fields, finding.key)
                    finding.unreached.append(f"{dataset.name} has other key fields. Run {command}.")
        misses = [
            self._select_rows(finding, rows) for finding, rows in zip(findings, stored, strict=True)
        ]
        return [miss for miss in misses if miss]

    def _select_rows(self, finding: Finding, stored: dict[str, list[Stored]]) -> ConfigError | None:
        """Decide which rows the key means. One that only looks like a record's key is refused."""
        request = finding.request
        rows = [row for found in stored.values() for row in found]
        exact = [row for row in rows if is_spelt_as(row.key, request.key)]
        others = [row for row in rows if row.record_id and row not in exact]
        # A deleted row proves nothing: it may be this very record, before its key was respelt.
        if others and not request.exact and not any(row.record_id for row in exact):
            advice = (
                f"No current record has exactly that key. Did you mean {key_label(others[0].key)}? "
                "If that is another record, add --exact."
            )
            return BadRequest(_at(request, advice))
        live = {name: [row for row in found if row.record_id] for name, found in stored.items()}
        finding.has_lookalike |= are_different_records(self.project, self.state, request.key, live)
        finding.is_known |= bool(exact if finding.has_lookalike else rows)
        if exact:
            spelt = exact_key(exact[0].key)
            finding.key = {name: spelt[name.casefold()] for name in request.key}
        for name, found in stored.items():
            meant = (row for row in found if row in exact or not finding.has_lookalike)
            finding.records[name] = [row.record_id for row in meant if row.record_id]
            self._add_titles(finding, name)
            if len(finding.records[name]) < len(live[name]):
                finding.lookalikes.append(name)
        finding.titles = list(dict.fromkeys(finding.titles))
        return None

    def _add_titles(self, finding: Finding, name: str) -> None:
        """Add the titles and names that a dataset stores for the record."""
        recipe, ids = self.project.dataset(name).recipe, finding.records[name]
        if not ids or recipe.transforms_any(recipe.title_fields):
            return  # A masked title is not what another record would say.
        with self.state.read() as db:
            query = sa.select(documents.c.content).where(documents.c.record_id.in_(ids))
            finding.titles += [orjson.loads(text)["title"] for text in db.scalars(query) if text]
            paths = Reading.load(db, name).paths
            for text in db.scalars(sa.select(records.c.content).where(records.c.id.in_(ids))):
                finding.names += names_from(title_parts(recipe, paths, orjson.loads(text)[1]))

    def _add_names_from_sap(self, findings: list[Finding]) -> None:
        """For records that are masked or no longer stored. `_add_proposals` reports a failure."""
        for dataset in self.project.select():
            asked = [f for f in findings if dataset.name in f.records and not f.names]
            if asked and dataset.recipe.title_fields:
                with suppress(SapAssetsError):
                    self._ask_sap(self._workspace(dataset), asked)

    def _ask_sap(self, workspace: Workspace, findings: list[Finding]) -> None:
        keys, exact = [f.request.key for f in findings], [f.has_lookalike for f in findings]
        answers = read_from_sap(workspace, keys, exact, self.attempt)
        for finding, parts in zip(findings, answers, strict=True):
            finding.is_known |= parts is not None
            finding.names += names_from(parts or [])

    def _add_proposals(self, finding: Finding) -> None:
        project = self.project
        found = find_proposals(project, self.state, finding.origins, [finding.key], finding.names)
        finding.proposals, finding.referring_proposals = found.erased, found.referring
        finding.is_known |= bool(found.erased)
        step = (
            "Check `sap-assets rap proposals`, and run `sap-assets forget rap KEY=VALUE` for each"
        )
        if found.sharing_a_word:
            finding.unreached.append(
                f"A word of the title is a fact in {', '.join(found.sharing_a_word)}, "
                f"perhaps by chance. {step} that is about this record."
            )
        is_in_queue = project.rap and set(origins_named(project, RAP)) & set(finding.origins)
        if not (finding.names or is_in_queue) and has_rap_data(self.state):
            finding.unreached.append(
                "The record's name could not be read from title_fields, here or in SAP, so "
                f"proposals may still hold it. {step} that does."
            )

    def _still_unknown(self, findings: list[Finding]) -> list[Finding]:
        """Those whose key was never stored, and is not in SAP."""
        for name in dict.fromkeys(f.request.dataset for f in findings if f.request.dataset != RAP):
            workspace = self._workspace(self.project.dataset(name))
            if asked := [f for f in findings if f.request.dataset == name and not f.is_known]:
                held = once_held(workspace, [finding.request.key for finding in asked])
                for finding, was_held in zip(asked, held, strict=True):
                    finding.is_known = was_held
            if asked := [finding for finding in asked if not finding.is_known]:
                try:
                    self._ask_sap(workspace, asked)
                except SapAssetsError as error:
                    raise SapAssetsError(
                        f"{name} does not hold {len(asked):,} of the keys, and SAP could not be "
                        f"asked whether they are right. {error}\nNothing was erased or recorded. "
                        "If the keys are right, add --unseen."
                    ) from None
        return [finding for finding in findings if not finding.is_known]


def _at(request: Request, text: str) -> str:
    return f"{request.where}: {text}" if request.where else text


def _unknown(finding: Finding) -> SapAssetsError:
    name = finding.request.dataset
    places = "No proposal has" if name == RAP else f"Neither {name} nor SAP was found to have"
    advice = f"{places} that key. Check it for a typo; to keep it out all the same, add --unseen."
    return SapAssetsError(_at(finding.request, advice))
