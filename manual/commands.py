"""The commands with their arguments and options, from the Typer app."""

import re
from collections.abc import Iterator
from typing import Any

import typer.main

from manual.markup import UNDESCRIBED, blocks, fenced, link_to, table
from sap_assets.cli.app import app

# What would be code in the manual: an option, a table, a variable, or a condition's operator.
_CODE = re.compile(
    r"`[^`]+`|(?P<word>--[a-z][\w=-]*\w|\[[a-z.]+\]|\$\w+|\b\w+_\w[\w.]*\b"
    r"|\w+=\w+|KEY:\w+|\"[^\"]*[<>][^\"]*\"|[!<>^]?=|[<>])"
)


def parts() -> dict[str, object]:
    root = typer.main.get_command(app)
    commands = dict(_commands_under(root))
    contents = ((link_to(f"`{name}`"), _paragraphs(each)[0]) for name, each in commands.items())
    return {
        "contents": table(("Command", "Does"), contents),
        "global_options": _parameters(root.params),
        "commands": blocks(*(_section(name, each) for name, each in commands.items())),
    }


def _commands_under(group: Any) -> Iterator[tuple[str, Any]]:
    """Every command that can be run, by its full name, such as "rap approve"."""
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from ((f"{name} {inner}", each) for inner, each in _commands_under(command))
        elif not command.hidden:
            yield name, command


def _section(name: str, command: Any) -> str:
    shown = [parameter for parameter in command.params if not parameter.hidden]
    needed = [_usage(p) for p in shown if _is_argument(p) or p.required]
    usage = " ".join(["sap-assets", name, *needed, "[OPTIONS]"])
    return blocks(f"## `{name}`", fenced("text", usage), *_paragraphs(command), _parameters(shown))


def _paragraphs(command: Any) -> list[str]:
    return [_marked_up(text) for text in (command.help or UNDESCRIBED).split("\n\n")]


def _parameters(parameters: list[Any]) -> str:
    ordered = sorted(parameters, key=lambda parameter: not _is_argument(parameter))
    return table(("Argument or option", "Meaning"), ((f"`{_name(p)}`", _help(p)) for p in ordered))


def _is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def _name(parameter: Any) -> str:
    value = str(parameter.metavar or parameter.name.upper())
    if _is_argument(parameter):
        return value
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {value}"


def _usage(parameter: Any) -> str:
    name = _name(parameter) if parameter.required else f"[{_name(parameter)}]"
    return f"{name}..." if parameter.nargs == -1 else name


def _help(parameter: Any) -> str:
    text = _marked_up(parameter.help or UNDESCRIBED)
    if parameter.multiple and not re.search("Repeat|only one", text):
        text += " Repeatable."
    return f"{text} Default: `{parameter.default}`." if parameter.default else text


def _marked_up(text: str) -> str:
    """Turn a terminal's plain text into one line of Markdown."""
    return _CODE.sub(lambda m: f"`{m[0]}`" if m["word"] else m[0], " ".join(text.split()))
