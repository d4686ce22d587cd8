"""What a policy function returns for one record."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Leave:
    """Nothing may be proposed for this record."""

    reason: str
    """Why not, for the agent's report and the audit trail."""


@dataclass(frozen=True)
class Propose:
    """This action may be proposed, with exactly these parameters."""

    action: str
    """One of `actions` under `[rap]`."""
    reason: str
    """Why, for the approver."""
    effect: Mapping[str, object]
    """The fields that the action sets, with their new values. A proposal is done only when the
    record shows them.
    """
    parameters: Mapping[str, object] = field(default_factory=dict)
    """The action's parameters. A model cannot change them."""
    note: str | None = None
    """The name of a text parameter to which a model may add words, after the policy's."""
