"""A dataset's asset checks. None blocks, so that none can hold up a deletion."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import dagster as dg

from sap_assets.config import Dataset, Project
from sap_assets.defs.graph import Results
from sap_assets.defs.markdown import markdown_table
from sap_assets.defs.names import job_name
from sap_assets.defs.reporting import running
from sap_assets.defs.resources import PROJECT_KEY
from sap_assets.erasure.status import erasure_due, project_erasures_due
from sap_assets.index.evaluation import evaluate, load_cases
from sap_assets.index.search import Searcher
from sap_assets.operations.status import POLL, Status, reject_reasons, sign_in_pause
from sap_assets.publishing.audit import audit_collection
from sap_assets.state.database import State
from sap_assets.state.progress import Publishing, Reading
from sap_assets.state.workspace import Workspace

_REASONS_SHOWN = 10


class Check(NamedTuple):
    """A check on a step's asset. The UI shows the name and the docstring of `evaluate`."""

    evaluate: Callable[[Workspace], dg.AssetCheckResult]
    step: str
    # The sensors evaluate it too, so it may read only the state database.
    between_runs: bool = False
    # The sensors ignore a failure while a step is running, since that step may be mending it.
    may_fail_while_busy: bool = False
    applies_to: Callable[[Dataset], bool] = lambda _: True

    def key(self, dataset: Dataset) -> dg.AssetCheckKey:
        asset = dataset.reading_asset if self.step == Reading.step else self.step
        return dg.AssetCheckKey(dg.AssetKey([dataset.name, asset]), self.evaluate.__name__)


def result_of(problem: str | None) -> dg.AssetCheckResult:
    """A result that passes if there is no problem, and otherwise shows it."""
    return dg.AssetCheckResult(passed=problem is None, description=problem)


def sign_in_result(project: Project, state: State, system: str) -> dg.AssetCheckResult:
    return result_of(sign_in_pause(project, state, system))


def can_read_sap(workspace: Workspace) -> dg.AssetCheckResult:
    """Fails on a paused sign-in, a failed read or poll, or a broken configuration."""
    dataset, failures = workspace.dataset, Status.load(workspace).failures
    result = sign_in_result(workspace.project, workspace.state, dataset.settings.system)
    for step, what in ((dataset.reading_asset, "The last read"), (POLL, "The sensor's last poll")):
        if result.passed and step in failures:
            result = result_of(f"{what} failed, and will be tried again. {failures[step].message}")
    return result


def freshness(workspace: Workspace) -> dg.AssetCheckResult:
    """Fails when no sync has both read SAP and reached the collection within stale_after."""
    return result_of(Status.load(workspace).staleness)


def erasure_complete(workspace: Workspace) -> dg.AssetCheckResult:
    """Fails while our files may hold a record that was forgotten, dropped or deleted long ago."""
    project, due = workspace.project, [erasure_due(workspace)]
    # What belongs to no dataset shows on the first, so that it alerts once.
    if workspace.name == next(iter(project.datasets)):
        due += project_erasures_due(project, workspace.state)
    return result_of(" ".join(filter(None, due)) or None)


def rows_accepted(workspace: Workspace) -> dg.AssetCheckResult:
    """Warns while rows are set aside because they cannot be read, transformed or told apart."""
    reasons = reject_reasons(workspace)
    if not reasons:
        return dg.AssetCheckResult(passed=True, metadata={"rejected": 0})
    count, commonest = sum(reasons.values()), list(reasons.items())[:_REASONS_SHOWN]
    return dg.AssetCheckResult(
        passed=False,
        severity=dg.AssetCheckSeverity.WARN,
        description=f"Rows set aside: {count:,}. Commonest cause: {commonest[0][0].rstrip('.')}. "
        "`sap-assets checkpoint` lists their keys; correct them in SAP or adjust the recipe.",
        metadata={
            "rejected": count,
            "reasons": dg.MetadataValue.md(markdown_table(("Cause", "Rows"), commonest)),
        },
    )


def deletions_within_limit(workspace: Workspace) -> dg.AssetCheckResult:
    """Fails while the brake holds deletions: after an empty read, or when too many rows vanish."""
    status = Status.load(workspace)
    count = status.reading.held_deletions
    in_the_ui = (
        f"Or open the launchpad of the job {job_name(workspace.name)}, and launch it with "
        f"`allow_deletes: {count}`."
    )
    return dg.AssetCheckResult(
        passed=not count,
        description=status.held_deletions and f"{status.held_deletions} {in_the_ui}",
        metadata={"held_deletions": count},
    )


def index_matches_state(workspace: Workspace) -> dg.AssetCheckResult:
    """Counts the points in Qdrant, and compares some with our record: all of them in a month."""
    audit = audit_collection(workspace, since=workspace.run_started_at)
    advice = f"Run `sap-assets index {workspace.name}`, which rebuilds it from stored vectors."
    return dg.AssetCheckResult(
        passed=audit.fault is None,
        description=audit.fault and f"{audit.fault} {advice}",
        metadata={"points": audit.points, "compared": audit.compared},
    )


def retrieval_quality(workspace: Workspace) -> dg.AssetCheckResult:
    """Runs the dataset's cases. Warns below min_hit_rate; a hit outside its scope is an error."""
    settings = workspace.dataset.settings
    assert settings.cases is not None
    with Searcher(workspace.project) as searcher:
        figures = evaluate(searcher, load_cases(settings.cases), workspace.name).summary
    problem, severity = None, dg.AssetCheckSeverity.WARN
    if figures["scope_leaks"]:
        problem = f"{figures['scope_leaks']} hits were outside their scope."
        severity = dg.AssetCheckSeverity.ERROR
    elif figures["missing_citations"]:
        problem = f"{figures['missing_citations']} hits had no citation."
    elif figures["hit_at_5"] is not None and figures["hit_at_5"] < settings.min_hit_rate:
        problem = f"hit@5 is {figures['hit_at_5']:.2f}, below {settings.min_hit_rate:.2f}."
    return dg.AssetCheckResult(
        passed=problem is None,
        severity=severity,
        description=problem and f"{problem} See `sap-assets evaluate {settings.cases.name}`.",
        metadata=figures,
    )


_CHECKS = (
    Check(can_read_sap, Reading.step, between_runs=True),
    Check(deletions_within_limit, Reading.step, between_runs=True),
    Check(erasure_complete, Publishing.step, between_runs=True, may_fail_while_busy=True),
    Check(freshness, Publishing.step, between_runs=True),
    Check(rows_accepted, Reading.step),
    Check(index_matches_state, Publishing.step),
    Check(retrieval_quality, Publishing.step, applies_to=lambda d: bool(d.settings.cases)),
)


def current_results(workspace: Workspace) -> Results:
    """Evaluate the checks that can change between runs."""
    results = {}
    for check in _CHECKS:
        if check.between_runs and check.applies_to(workspace.dataset):
            result = check.evaluate(workspace)
            if result.passed or not (check.may_fail_while_busy and workspace.is_busy()):
                results[check.key(workspace.dataset)] = result
    return results


def build_checks(dataset: Dataset) -> list[dg.AssetChecksDefinition]:
    return [_build_check(check, dataset) for check in _CHECKS if check.applies_to(dataset)]


def _build_check(check: Check, dataset: Dataset) -> dg.AssetChecksDefinition:
    key = check.key(dataset)

    @dg.asset_check(
        asset=key.asset_key,
        name=key.name,
        description=check.evaluate.__doc__,
        required_resource_keys={PROJECT_KEY},
    )
    def run_check(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
        with running(context, dataset.name, key.name) as (workspace, _):
            run = context.instance.get_run_record_by_id(context.run.run_id)
            started_at = (run and run.start_time) or workspace.run_started_at
            result = check.evaluate(replace(workspace, run_started_at=started_at))
        if not result.passed:
            context.log.warning(f"{dataset.name}/{key.name} failed. {result.description}")
        return result

    return run_check
