"""Reads descriptions from the source, so that the product spends no time on them at start-up."""

import ast
import inspect
from functools import cache
from itertools import pairwise
from types import ModuleType

from pydantic import BaseModel

from manual.markup import UNDESCRIBED


@cache
def definition(owner: type | ModuleType) -> ast.ClassDef | ast.Module:
    """The syntax tree of a module, or of a class at the top level of one."""
    if isinstance(owner, ModuleType):
        return ast.parse(inspect.getsource(owner))
    module = inspect.getmodule(owner)
    assert module is not None
    classes = (node for node in definition(module).body if isinstance(node, ast.ClassDef))
    return next(node for node in classes if node.name == owner.__name__)


def attribute_docstrings(owner: type | ModuleType) -> dict[str, str]:
    """Each name whose assignment is followed by a string, with that string."""
    found = {}
    for pair in pairwise(definition(owner).body):
        match pair:
            case (
                ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                ast.Expr(ast.Constant(str(text))),
            ):
                found[name] = " ".join(text.split())
    return found


def describe_field(model: type[BaseModel], name: str) -> str:
    """A field's `description`, or else its attribute docstring, which a base class may hold."""
    owner = next(base for base in model.__mro__ if name in inspect.get_annotations(base))
    given = model.model_fields[name].description
    return given or attribute_docstrings(owner).get(name, UNDESCRIBED)
