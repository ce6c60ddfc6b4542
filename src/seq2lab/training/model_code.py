"""A short hash of the code that defines a network, so that runs of other equations never pass as seeds.

It covers the network's plain classes with their bases, the plan of the batches, and the functions, records
and constants that those use. It reads syntax trees, so comments, docstrings, annotations, error messages and
layout do not count.
"""

import ast
import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from torch import nn

from seq2lab.data.batching import BatchPlan
from seq2lab.data.tokenizer import SPECIAL_IDS
from seq2lab.models.build import build_network

_DEFINITIONS = (ast.ClassDef, ast.FunctionDef)
_IDLE_FIELDS = {"annotation", "returns", "type_comment", "type_params", "kind", "ctx", "exc", "cause"}
_NO_EQUATIONS = ("seq2lab.accelerate", "seq2lab.errors")


def model_code(spec: Mapping[str, Any]) -> str:
    """For the network that `build_network` makes of `spec`."""
    return code_of(build_network(spec, SPECIAL_IDS, SPECIAL_IDS))


def after_resuming(earlier: str | None, now: str) -> str:
    """Every version that has had a hand in a run, joined by +. The first release's checkpoints name none."""
    versions = (earlier or "unknown").split("+")
    return "+".join(versions if versions[-1] == now else [*versions, now])


def code_of(network: nn.Module) -> str:
    classes = {base for module in network.modules() for base in type(module).__mro__}
    packages = {"seq2lab", *map(_package, classes)} - {"torch", *sys.stdlib_module_names}
    texts: set[str] = set()
    pending: list[Any] = [*classes, BatchPlan]
    seen = set()
    while pending:
        code = pending.pop()
        if code in seen or _package(code) not in packages or code.__module__.startswith(_NO_EQUATIONS):
            continue
        seen.add(code)
        texts.add(code.__qualname__)  # all that is known of code that came without its source
        for node in _definitions(code.__module__, code.__qualname__):
            texts.add(_canonical(node))
            for name, value in _globals_used(node, vars(sys.modules[code.__module__])):
                if _is_constant(value):
                    texts.add(f"{name}={value!r}")
                # A module class that is merely named, as in a check or a table, is not in this network.
                elif inspect.isclass(value) and not issubclass(value, nn.Module):
                    pending.append(value)
                elif callable(value) and inspect.isfunction(function := inspect.unwrap(value)):
                    pending.append(function)
    return hashlib.sha256("\n".join(sorted(texts)).encode()).hexdigest()[:10]


def _package(code: Any) -> str:
    return str(code.__module__).partition(".")[0]


@cache  # a file that is edited during a sweep does not change the code that this process has imported
def _tree(module: str) -> ast.Module:
    try:
        return ast.parse(inspect.getsource(sys.modules[module]))
    except (OSError, TypeError, KeyError, SyntaxError):
        return ast.parse("")


def _definitions(module: str, qualified_name: str) -> list[ast.AST]:
    found: list[ast.AST] = [_tree(module)]
    for name in qualified_name.replace(".<locals>", "").split("."):
        found = [node for scope in found for node in _defined_in(scope) if node.name == name]
    return found


def _defined_in(scope: ast.AST) -> Iterator[ast.ClassDef | ast.FunctionDef]:
    for node in ast.iter_child_nodes(scope):
        yield from [node] if isinstance(node, _DEFINITIONS) else _defined_in(node)


def _fields(node: ast.AST) -> Iterator[tuple[str, list[Any]]]:
    """What bears on the computation. Empty fields are left out, because each Python adds some."""
    for name, value in ast.iter_fields(node):
        items = value if isinstance(value, list) else [] if value is None else [value]
        items = [item for item in items if not _says_nothing(item, node)]
        if items and name not in _IDLE_FIELDS:
            yield name, items


def _says_nothing(item: Any, parent: ast.AST) -> bool:
    if isinstance(parent, ast.JoinedStr):  # Python 3.12 pads f-strings with empty pieces
        return isinstance(item, ast.Constant) and not item.value
    return isinstance(item, ast.Pass) or (isinstance(item, ast.Expr) and isinstance(item.value, ast.Constant))


def _canonical(node: Any) -> str:
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = (f"{name}=[{','.join(map(_canonical, items))}]" for name, items in _fields(node))
    return f"{type(node).__name__}({','.join(fields)})"


def _globals_used(node: Any, namespace: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    if isinstance(node, ast.FunctionDef):
        local = {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)} | {
            each.id
            for each in ast.walk(node)
            if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
        }
        namespace = {name: value for name, value in namespace.items() if name not in local}
    if isinstance(node, ast.Name | ast.Attribute) and (value := _value_of(node, namespace)) is not None:
        yield ast.unparse(node), value
    if isinstance(node, ast.AST):
        for _, items in _fields(node):
            for item in items:
                yield from _globals_used(item, namespace)


def _value_of(node: ast.AST, namespace: Mapping[str, Any]) -> Any:
    if isinstance(node, ast.Attribute) and inspect.ismodule(owner := _value_of(node.value, namespace)):
        return vars(owner).get(node.attr)
    return namespace.get(node.id) if isinstance(node, ast.Name) else None


def _is_constant(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_constant(list(value.items()))
    if isinstance(value, tuple | list):
        return all(map(_is_constant, value))
    return isinstance(value, int | float | str)
