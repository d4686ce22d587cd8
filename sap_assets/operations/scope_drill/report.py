"""The drill's verdict. It holds counts, and never a key or a value."""

from dataclasses import dataclass, field
from typing import Self

from sap_assets.config import Project
from sap_assets.state.database import State
from sap_assets.state.drills import DrillHistory, DrillResult

NO_RULE = "has no rule for users"
COLUMNS = "user", "dataset", "asked", "sap", "ours", "leaked", "withheld"


@dataclass
class Report:
    results: list[DrillResult] = field(default_factory=list)
    # Each closed dataset, with the users for whom it leaked.
    closed: dict[str, list[str]] = field(default_factory=dict)
    # Each dataset that was passed over, and why.
    skipped: dict[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, project: Project, state: State) -> Self:
        """The verdict of the last drill."""
        report = cls()
        with state.read() as db:
            for name in project.datasets:
                history = DrillHistory.load(db, name)
                report.results += history.results
                if history.leaked:
                    report.closed[name] = sorted(history.leaked)
                if history.skipped:
                    report.skipped[name] = history.skipped
        return report

    @property
    def compared_nothing(self) -> bool:
        return not any(result.asked for result in self.results)

    @property
    def passed(self) -> bool:
        """Whether every comparison was made and found no leak. Withheld records do not count."""
        unproven = self.compared_nothing or any(result.not_proven for result in self.results)
        return not (self.closed or unproven)

    @property
    def rows(self) -> list[tuple[object, ...]]:
        """The results as a table under COLUMNS."""
        return [
            (r.user, r.dataset, f"{r.asked:,} of {r.records:,}")
            + (
                ("not proven", "", "", "")
                if r.not_proven
                else (r.sap, r.ours, r.leaked, r.withheld)
            )
            for r in self.results
        ]

    @property
    def notes(self) -> list[str]:
        """The datasets that are meant for users, and were not drilled."""
        skipped = ((name, why) for name, why in self.skipped.items() if why != NO_RULE)
        return [f"{name} was not drilled: it {why}." for name, why in skipped]

    @property
    def errors(self) -> list[str]:
        return [self._closure(name, users) for name, users in self.closed.items()]

    @property
    def warnings(self) -> list[str]:
        unproven = [
            f"{r.dataset} is not proven for {r.user}. {r.not_proven}"
            for r in self.results
            if r.not_proven
        ]
        if self.compared_nothing and (self.results or self.skipped):
            unproven.append(
                "The drill compared no record, so nothing is proven. It needs a synced OData "
                "dataset that has records and a rule for users."
            )
        return unproven + [
            f"{r.dataset} withholds {r.withheld:,} record(s) that SAP shows to {r.user}. See "
            f"`sap-assets access show {r.user}`: the mapping may check more than SAP does."
            for r in self.results
            if r.withheld
        ]

    def _closure(self, name: str, users: list[str]) -> str:
        results = [result for result in self.results if result.dataset == name]
        closed = f"{name} is closed to users"
        if leaks := [f"{r.leaked:,} record(s) to {r.user}" for r in results if r.leaked]:
            return (
                f"{closed}: it would show {' and '.join(leaks)} that SAP hides. Correct its "
                "`authorization` or the grants, then run `sap-assets sync`."
            )
        asked = {result.user.upper() for result in results}
        if results and (gone := [user for user in users if user not in asked]):
            return (
                f"{closed}, since it leaked to {gone[0]}, who is no longer a drill user. Add the "
                f"user again, or run `sap-assets access drill --replace {gone[0]}`."
            )
        return f"{closed} after a leak, until `sap-assets access drill` proves it for every user."
