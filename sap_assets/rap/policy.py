"""Run a policy function and check its answer against the contract, whichever brain asks."""

import inspect
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from sap_assets.config.plugins import load_plugin
from sap_assets.errors import ConfigError, SapAssetsError, suggest
from sap_assets.plain_text import blank_unprintable
from sap_assets.rap.contract import Contract
from sap_assets.rap.credit_release import credit_release
from sap_assets.rap.decisions import Leave, Propose
from sap_assets.rap.values import is_plain, stored, typed
from sap_assets.sources.odata.decoding import UNDECODABLE
from sap_assets.sources.odata.model import Property

PolicyFunction = Callable[[Mapping[str, Any]], object]
_BUILT_IN: dict[str, PolicyFunction] = {"credit_release": credit_release}
_REMARK = " Model: "


class PolicyFailed(SapAssetsError):
    """The policy function raised, or returned something invalid, for one record."""


class OutsidePolicy(Exception):
    """The policy forbids a proposal. The message may quote the record, so never log it.

    Only the brain and the audit trail get it.
    """


@dataclass(frozen=True)
class Verdict:
    """`allowed` is in the policy's order of preference; if it is empty, `reason` says why."""

    allowed: tuple[Propose, ...]
    reason: str = ""


class _Facts(dict[str, Any]):
    """A record's fields. Reading one that rap.fields does not list is a ConfigError."""

    def __missing__(self, name: str) -> None:
        raise ConfigError(f"The policy reads a field that rap.fields does not list. Add '{name}'.")


class Policy:
    def __init__(self, name: str, function: PolicyFunction, contract: Contract) -> None:
        self.name, self._function, self._contract = name, function, contract
        self.description = inspect.getdoc(function) or ""

    @classmethod
    def load(cls, name: str, folder: Path, contract: Contract) -> Self:
        """Load a built-in policy by name, or a user's own as "package.module:name"."""
        if ":" in name:
            return cls(name, load_plugin(name, folder), contract)
        if name not in _BUILT_IN:
            raise ConfigError(
                f"rap.policy: there is no built-in policy '{name}'. {suggest(name, _BUILT_IN)} "
                'Name your own as "package.module:name".'
            )
        return cls(name, _BUILT_IN[name], contract)

    def evaluate(self, facts: Mapping[str, Any]) -> Verdict:
        """Run the policy function on one record, and validate what it returns."""
        fields = self._contract.fields
        try:
            answer = self._function(_Facts({n: typed(fields[n], v) for n, v in facts.items()}))
        except ConfigError:
            raise
        except Exception as error:
            # The exception's own message may quote the record.
            raise PolicyFailed(f"The policy {self.name} raised {_origin(error)}.") from None
        if isinstance(answer, Leave):
            return Verdict((), str(answer.reason))
        options: list[Any] = list(answer) if isinstance(answer, list | tuple) else [answer]
        if not options or not all(isinstance(option, Propose) for option in options):
            raise PolicyFailed(
                f"The policy {self.name} must return Leave, Propose or a list of Propose."
            )
        return Verdict(tuple(map(self._validated, options)))

    def admit(self, facts: Mapping[str, Any], action: str, wanted: Mapping[str, Any]) -> Propose:
        """Return the allowed proposal that matches a brain's request, or raise OutsidePolicy."""
        verdict = self.evaluate(facts)
        for option in verdict.allowed:
            fixed = [name for name in wanted if name != option.note]
            if option.action == action and all(
                wanted[n] == option.parameters.get(n) for n in fixed
            ):
                return self._with_remark(option, wanted.get(option.note or "") or "")
        allowed = " or ".join(f"{o.action} with {dict(o.parameters)}" for o in verdict.allowed)
        raise OutsidePolicy(f"The policy allows only {allowed}." if allowed else verdict.reason)

    def allows(self, facts: Mapping[str, Any], action: str, parameters: Mapping[str, Any]) -> bool:
        """Whether this exact action and these parameters could be proposed now."""
        try:
            return self.admit(facts, action, parameters).parameters == parameters
        except OutsidePolicy:
            return False

    def _validated(self, option: Propose) -> Propose:
        """Check a proposal's action, parameters and effect, and normalise their values."""
        if not (isinstance(option.effect, Mapping) and isinstance(option.parameters, Mapping)):
            raise PolicyFailed("The policy's effect and parameters must be dictionaries.")
        if (action := self._contract.actions.get(option.action)) is None:
            raise ConfigError(
                f"The policy proposes '{option.action}', which rap.actions does not list. "
                + suggest(str(option.action), self._contract.actions)
            )
        declared = {field.name: field for field in action.parameters}
        parameters = _validated_values(option.parameters, declared, f"parameter of {action.name}")
        for field in action.parameters:
            if not field.nullable and parameters.get(field.name) is None:
                raise PolicyFailed(f"The policy gives {action.name} no {field.name}.")
        if option.note and not (
            parameters.get(option.note) and declared[option.note].type == "Edm.String"
        ):
            raise ConfigError("The policy's note must name a text parameter that it fills.")
        if not option.effect:
            raise ConfigError(f"The policy gives {action.name} no effect. Name a field it sets.")
        plain = {n: field for n, field in self._contract.properties.items() if is_plain(field)}
        effect = _validated_values(
            option.effect, plain, f"field of {self._contract.entity_set.name}"
        )
        return replace(option, reason=str(option.reason), parameters=parameters, effect=effect)

    def _with_remark(self, option: Propose, wanted: str) -> Propose:
        """Append the model's remark to the policy's note, which it can never alter."""
        if option.note is None:
            return option
        own = str(option.parameters[option.note])
        remark = wanted.removeprefix(own).removeprefix(_REMARK)
        remark = " ".join(blank_unprintable(remark).split())
        declared = self._contract.actions[option.action].parameters
        if longest := next(field.max_length for field in declared if field.name == option.note):
            remark = remark[: max(longest - len(own + _REMARK), 0)].rstrip()
        text = own + _REMARK + remark if remark else own
        effect = {name: text if value == own else value for name, value in option.effect.items()}
        return replace(option, parameters={**option.parameters, option.note: text}, effect=effect)


def _validated_values(
    given: Mapping[str, object], known: Mapping[str, Property], kind: str
) -> dict[str, Any]:
    values = {}
    for name, value in given.items():
        if (field := known.get(name)) is None:
            raise ConfigError(
                f"The policy names '{name}', which is no {kind}. {suggest(name, known)}"
            )
        try:
            values[name] = text = stored(field, value)
        except UNDECODABLE:
            raise PolicyFailed(f"The policy's {name} is no {field.type}.") from None
        if field.max_length and isinstance(text, str) and len(text) > field.max_length:
            raise PolicyFailed(f"The policy's {name} is over {field.max_length} characters long.")
    return values


def _origin(error: Exception) -> str:
    """Name an exception's type, file and line, without its message."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
