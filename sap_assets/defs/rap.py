"""The RAP scenario in Dagster. Nothing here approves a proposal or changes SAP."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager

import dagster as dg
from pydantic import Field

from sap_assets.config import Project
from sap_assets.defs.checks import result_of, sign_in_result
from sap_assets.defs.graph import Results
from sap_assets.defs.group import Group
from sap_assets.defs.markdown import markdown_table
from sap_assets.defs.reporting import StepReporter
from sap_assets.defs.resources import ProjectResource
from sap_assets.defs.runs import attempt_of, reported
from sap_assets.errors import SapAssetsError
from sap_assets.operations.alerts import CAN_READ_SAP, Alerter
from sap_assets.rap import audit, drill, proposals, runs
from sap_assets.rap.access import settings_of
from sap_assets.rap.agent import RunReport
from sap_assets.rap.tools import CATALOG_COLUMNS, tool_catalog
from sap_assets.standin.rap import RapStandin
from sap_assets.state.database import State

STANDIN_KEY = "sap_assets_rap_standin"
_PROPOSALS_SHOWN = 50


class RapStandinResource(dg.ConfigurableResource["RapStandinResource"]):
    """The stand-in RAP service, on a scratch copy of its data. It has no URL to point elsewhere."""

    without: list[str] = Field(
        default=[], description="Safeguards to turn off, such as csrf_token, to see the drill fail."
    )

    def scratch(self) -> AbstractContextManager[RapStandin]:
        return drill.scratch_standin(self.without)


@dg.asset(
    key=["rap", "contract"],
    group_name="rap",
    kinds={"sap", "odata"},
    description="What the service's $metadata promises, and the tools that the agent gets from "
    "it. A change stops the proposals that were made before it.",
)
def contract(
    context: dg.AssetExecutionContext, sap_assets_project: ProjectResource
) -> dg.MaterializeResult[None]:
    with (
        reported("rap/contract"),
        StepReporter(context, "rap/contract").logging_waits("the RAP service"),
        State(project := sap_assets_project.load()) as state,
    ):
        report = runs.read_contract(project, state, attempt_of(context))
    tools = tool_catalog(report.contract)
    return dg.MaterializeResult(
        data_version=dg.DataVersion(report.contract.fingerprint),
        metadata={
            "review": _table(("Topic", "Finding"), report.contract.review()),
            "tools": _table(CATALOG_COLUMNS, [tool.row for tool in tools]),
            "changes": ", ".join(report.changes) or "none",
            "proposals_stopped": len(report.stopped),
        },
    )


@dg.asset_check(
    asset=contract,
    blocking=True,
    description="Nine calls of an action on a scratch stand-in, of which eight must be refused. "
    "It proves our client and the stand-in, not the roles in your SAP system.",
)
def authorization_drill(
    sap_assets_project: ProjectResource, sap_assets_rap_standin: RapStandinResource
) -> dg.AssetCheckResult:
    with reported("rap/authorization_drill"), State(sap_assets_project.load()) as state:
        with sap_assets_rap_standin.scratch() as scratch:
            result = drill.run_drill(scratch)
        drill.store_verdict(state, result)
    return dg.AssetCheckResult(
        passed=result.passed,
        severity=dg.AssetCheckSeverity.ERROR,
        description=result.summary,
        metadata={
            "attempts": _table(drill.COLUMNS, [check.row for check in result.checks]),
            "failed": len(result.failed),
        },
    )


@dg.asset_check(asset=contract, name=CAN_READ_SAP)
def can_read_rap(sap_assets_project: ProjectResource) -> dg.AssetCheckResult:
    """Fails while the sign-in is paused or the configuration is broken."""
    with reported(f"rap/{CAN_READ_SAP}"), State(project := sap_assets_project.load()) as state:
        return sign_in_result(project, state, settings_of(project).system)


@dg.asset(
    key=["rap", "proposals"],
    deps=[contract],
    group_name="rap",
    kinds={"sap", "python"},
    description="One row for each action that the agent proposes, reading as the read-only user. "
    "A person sees the records and decides in the approval inbox, or with "
    "`sap-assets rap approve`.",
)
def proposed_actions(
    context: dg.AssetExecutionContext, sap_assets_project: ProjectResource
) -> dg.MaterializeResult[None]:
    with (
        reported("rap/proposals"),
        StepReporter(context, "rap/proposals").logging_waits(),
        State(project := sap_assets_project.load()) as state,
    ):
        report = runs.propose(project, state, attempt_of(context))
        alerter = Alerter(project, state)
        alerter.note_new_proposals()
        if undelivered := alerter.deliver():
            context.log.warning(undelivered)
        if report.failure:
            raise SapAssetsError(report.failure)
        return _proposals_result(state, report)


def rap_groups(project: Project) -> Iterator[Group]:
    """The group `rap`, if the project has a [rap] table."""
    if project.rap:
        names = tuple(asset.key.path[-1] for asset in _ASSETS)
        yield _RapGroup(project, "rap", names, project.rap.system)


_ASSETS = contract, proposed_actions


class _RapGroup(Group):
    def definitions(self, executor: dg.ExecutorDefinition) -> dg.Definitions:
        settings = settings_of(self.project)
        job = self.build_job(
            executor, "Reads the contract, drills the refusals, and lets the agent propose."
        )
        schedule = self.build_schedule(
            settings.cron,
            settings.timezone,
            "Lets the agent propose. Nothing is approved or changed in SAP.",
        )
        return dg.Definitions(
            assets=_ASSETS,
            asset_checks=[authorization_drill, can_read_rap],
            jobs=[job],
            schedules=[schedule],
            resources={STANDIN_KEY: RapStandinResource()},
        )

    def current_results(self, state: State) -> Results:
        """The sign-in, and the latest drill, which `sap-assets rap drill` may have run."""
        results = {can_read_rap.check_key: sign_in_result(self.project, state, self.system)}
        with state.read() as db:
            if audit.latest(db, "drill"):
                try:
                    drill.require_passed_drill(db)
                    results[authorization_drill.check_key] = result_of(None)
                except SapAssetsError as error:
                    results[authorization_drill.check_key] = result_of(str(error))
        return results

    def store_alerts(self, state: State) -> None:
        Alerter(self.project, state).note_new_proposals()


def _proposals_result(state: State, report: RunReport) -> dg.MaterializeResult[None]:
    """Counts, IDs and action names only: keys, facts and notes are record text."""
    with audit.reading(state) as db:
        counts = proposals.count(db)
        pending = proposals.load(db, proposals.Status.PENDING)
        head = audit.head(db)
    rows = [
        (p.id, p.request.action, f"{p.request.proposed_at:%Y-%m-%d %H:%M} UTC")
        for p in pending[:_PROPOSALS_SHOWN]
        if p.request
    ]
    return dg.MaterializeResult(
        data_version=dg.DataVersion(audit.digest(repr([p.id for p in pending]))[:16]),
        metadata={
            "dagster/row_count": sum(counts.values()),
            "read": report.read,
            "proposed": len(report.proposed),
            "left": len(report.left),
            "tool_calls": report.tool_calls,
            "refused_tool_calls": report.refused_calls,
            **{status.value: counts.get(status, 0) for status in proposals.Status},
            "waiting": _table(("Proposal", "Action", "Proposed"), rows),
            "brain": report.brain,
            # A copy outside the state database, for `rap log --head`.
            "audit_head": head.hash,
        },
    )


def _table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> dg.MarkdownMetadataValue:
    return dg.MetadataValue.md(markdown_table(columns, rows))
