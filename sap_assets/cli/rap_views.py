"""How the `rap` verbs show contracts, proposals and the audit trail."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sap_assets.cli.output import print_table, say

if TYPE_CHECKING:
    from sap_assets.rap.agent import RunReport
    from sap_assets.rap.audit import Entry
    from sap_assets.rap.contract import Contract


def contract_json(contract: "Contract") -> dict[str, Any]:
    from sap_assets.rap.tools import tool_catalog

    return {
        "entity_set": contract.entity_set.name,
        "keys": contract.entity_set.type.keys,
        "etag_fields": contract.entity_set.etag_fields,
        "actions": [
            {"name": name, "parameters": [field.name for field in action.parameters]}
            for name, action in contract.bound.items()
        ],
        "review": dict(contract.review()),
        "tools": [
            {
                "name": tool.name,
                "kind": tool.kind,
                "needs_approval": tool.action is not None,
                "description": tool.description,
                "parameters": tool.schema,
            }
            for tool in tool_catalog(contract)
        ],
    }


def show_contract(contract: "Contract") -> None:
    from sap_assets.rap.tools import CATALOG_COLUMNS, tool_catalog

    print_table((f"Review of {contract.entity_set.name}", "Finding"), contract.review())
    say()
    print_table(CATALOG_COLUMNS, [tool.row for tool in tool_catalog(contract)])


def show_run(report: "RunReport", made: Sequence[Mapping[str, Any]]) -> None:
    from sap_assets.rap.values import key_text

    if made:
        rows = [(p["id"], key_text(p["key"]), p["action"], p["reason"]) for p in made]
        print_table(("Proposal", "Record", "Action", "Why"), rows)
        say()
    if report.left:
        print_table(("Left", "Why"), [(key_text(r["key"]), r["reason"]) for r in report.left])
        say()
    say(
        f"Read {report.read}: proposed {len(made)}, left {len(report.left)}, "
        f"proposed earlier {report.unchanged}. SAP is unchanged."
    )
    if report.forgotten:
        say(f"Passed over {report.forgotten}, as forgotten or naming someone who is.")
    if made:
        say(
            "Decide with `sap-assets rap approve --as USER`, or in the inbox of `sap-assets serve`."
        )


def show_proposals(found: Sequence[Mapping[str, Any]]) -> None:
    from sap_assets.rap.log import signature, with_note
    from sap_assets.rap.values import key_text

    rows = [
        (
            p["id"],
            p["state"],
            key_text(p.get("key", {})),
            p.get("action"),
            signature(p["decided_by"], p),
            with_note(p["note"] or p.get("reason"), p),
        )
        for p in found
    ]
    print_table(("Proposal", "State", "Record", "Action", "Decided by", "Note"), rows)


def show_log(entries: Sequence["Entry"], totals: Mapping[str, Any]) -> None:
    from sap_assets.rap.log import describe, signature
    from sap_assets.rap.proposals import proposal_id

    rows = [
        (
            entry.sequence,
            entry.at,
            entry.event.replace("_", " "),
            entry.proposal and proposal_id(entry.proposal),
            signature(entry.details.get("by"), entry.details),
            describe(entry),
        )
        for entry in entries
    ]
    print_table(("#", "Time", "Event", "Proposal", "Who", "Detail"), rows)
    states = ", ".join(f"{count} {state}" for state, count in totals["states"].items())
    answers = ", ".join(f"{status} ({count}x)" for status, count in totals["sap_answers"].items())
    say(f"\nAgent runs: {totals['runs']}, with {totals['tool_calls']} tool calls")
    say(f"Proposals: {totals['proposals']}" + (f" ({states})" if states else ""))
    say(f"SAP answered: {answers or 'nothing yet'}; answers lost: {totals['lost_answers']}")
