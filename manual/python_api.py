"""The names that `sap_assets` exports, from their signatures and docstrings."""

import ast
import inspect
from collections.abc import Callable, Iterator
from importlib import import_module

import sap_assets
from manual.docstrings import attribute_docstrings, definition
from manual.markup import UNDESCRIBED, blocks, fenced, link_to, table

_SECTIONS = {
    "Asking": "Searcher Filters ANY BLANK Where build_prompt",
    "Results": "Hits Hit Citation Page Record Counts Group RecordDetails Related Catalog "
    "DatasetInfo KeyInfo CommonValue",
    "Evaluation": "evaluate load_cases check_hits Case Report CaseResult",
    "Dagster": "build_definitions SapAssetsComponent",
    "Policies": "Propose Leave",
    "Errors": "SapAssetsError ConfigError BadRequest Forbidden NotFound SyncDue SignInRefused "
    "TransientError",
}
# Members that only the package itself, or Dagster, has a use for.
_INTERNAL = {
    *("build_defs", "from_document", "from_payload", "logging_as", "of", "project"),
    *("exit_status", "for_terminal", "layout", "sap_says", "to_table", "with_errors"),
}
_TO_JSON = "The same as plain data, ready for `json.dumps`."
_WIDTH = 88


def parts() -> dict[str, object]:
    sections = {title: names.split() for title, names in _SECTIONS.items()}
    if unplaced := {*sap_assets.__all__}.difference(*sections.values()):
        raise LookupError(f"Add {', '.join(sorted(unplaced))} to a section in {__file__}.")
    contents = (
        (link_to(title), ", ".join(link_to(f"`{name}`") for name in names))
        for title, names in sections.items()
    )
    texts = {title.lower(): blocks(*map(_entry, names)) for title, names in sections.items()}
    return {"contents": table(("For", "Names"), contents), **texts}


def _entry(name: str) -> str:
    module = import_module(f"sap_assets.{sap_assets._MODULE_OF[name]}")
    heading = f"### `{name}`"
    for node in definition(module).body:
        if isinstance(node, ast.FunctionDef) and node.name == name:
            return blocks(heading, _signature(node, getattr(module, name)), _docstring(node))
        if isinstance(node, ast.ClassDef) and node.name == name:
            return blocks(heading, *_class_parts(getattr(module, name), node))
    return blocks(heading, attribute_docstrings(module).get(name, UNDESCRIBED))


def _class_parts(owner: type, node: ast.ClassDef) -> Iterator[str]:
    methods = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}
    if owner.__base__ is object and "__init__" in methods:
        yield _signature(methods["__init__"], owner)
    base = owner.__bases__[0].__name__
    derives = f" It derives from {link_to(f'`{base}`')}." if base in sap_assets.__all__ else ""
    yield _docstring(node) + derives
    public = [each for name, each in methods.items() if _is_public(name)]
    # A method without arguments is a row of the table, and any other gets a section.
    short = [each for each in public if len(each.args.args + each.args.kwonlyargs) == 1]
    yield table(("Member", "Type", "Meaning"), [*_attributes(owner, node), *map(_row, short)])
    for method in public:
        if method not in short:
            signature = _signature(method, getattr(owner, method.name))
            yield blocks(f"#### `{node.name}.{method.name}`", signature, _docstring(method))


def _is_public(name: str) -> bool:
    return not name.startswith("_") and name not in _INTERNAL


def _attributes(owner: type, node: ast.ClassDef) -> Iterator[tuple[str, str, str]]:
    described = attribute_docstrings(owner)
    for each in node.body:
        if isinstance(each, ast.AnnAssign) and _is_public(name := ast.unparse(each.target)):
            yield f"`{name}`", _type_cell(each.annotation), described.get(name, UNDESCRIBED)


def _row(method: ast.FunctionDef) -> tuple[str, str, str]:
    is_property = "property" in map(ast.unparse, method.decorator_list)
    meaning = _TO_JSON if method.name == "to_json" else _docstring(method)
    return f"`{method.name}{'' if is_property else '()'}`", _type_cell(method.returns), meaning


def _type_cell(annotation: ast.expr | None) -> str:
    # In a table, git hosts and MkDocs disagree on how to write a | inside code.
    return f"`{_type(annotation).replace(' | ', ' or ')}`"


def _type(annotation: ast.expr | None) -> str:
    match annotation:
        case ast.Constant(str(quoted)):
            return quoted
        case ast.Subscript(ast.Name("Annotated"), ast.Tuple([inner, *_])):
            return _type(inner)
    return ast.unparse(annotation).replace("'", '"') if annotation else "None"


def _signature(node: ast.FunctionDef, function: Callable[..., object]) -> str:
    name, parameters = function.__name__, _parameters(node, function)
    returns = "" if node.name == "__init__" else f" -> {_type(node.returns)}"
    text = f"{name}({', '.join(parameters)}){returns}"
    if len(text) > _WIDTH:
        text = "\n".join([f"{name}(", *(f"    {each}," for each in parameters), f"){returns}"])
    return fenced("text", text)


def _parameters(node: ast.FunctionDef, function: Callable[..., object]) -> list[str]:
    """Each parameter but `self`, with its type as the source spells it, and its default."""
    live = inspect.signature(function).parameters

    def spelt(argument: ast.arg) -> str:
        text, default = f"{argument.arg}: {_type(argument.annotation)}", live[argument.arg].default
        shown = repr(default).replace("'", '"')
        return text if default is inspect.Parameter.empty else f"{text} = {shown}"

    positional = [spelt(each) for each in node.args.args if each.arg != "self"]
    named = [spelt(each) for each in node.args.kwonlyargs]
    return [*positional, "*", *named] if named else positional


def _docstring(node: ast.ClassDef | ast.FunctionDef) -> str:
    return ast.get_docstring(node) or UNDESCRIBED
