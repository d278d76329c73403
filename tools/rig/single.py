"""Runs the portable code itself in single precision, as a board does and the unix port does not.

Each module is compiled anew with every literal, operator and call rounded to float32. As on
MicroPython, an integer is rounded before it meets a float or is divided, and sums add in turn.
"""

import ast
import builtins
import math
import operator
from array import array
from functools import cache, reduce
from types import ModuleType, SimpleNamespace

from rig import ROOT

_cell = array("f", [0.0])
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
}


def rounded(x):
    if type(x) is not float:
        return x
    _cell[0] = x
    return _cell[0]


def rounded_within(item):
    if isinstance(item, dict):
        return {key: rounded_within(value) for key, value in item.items()}
    if isinstance(item, array):
        return array("f", item) if item.typecode == "d" else item
    return list(map(rounded_within, item)) if isinstance(item, list) else rounded(item)


def _in_single(name):
    apply, divides = getattr(operator, name), name.endswith("truediv")

    def operate(a, b):
        if type(a) is int and (divides or type(b) is float):
            a = rounded(float(a))
        if type(b) is int and type(a) is float:
            b = rounded(float(b))
        return rounded(apply(a, b))

    return operate


def _call(name, *arguments):
    return ast.Call(ast.Name("_single_" + name, ast.Load()), list(arguments), [])


class _Rounding(ast.NodeTransformer):
    def visit_Constant(self, node):
        return ast.Constant(rounded(node.value))

    def visit_Call(self, node):
        return _call("rounded", self.generic_visit(node))

    def visit_BinOp(self, node):
        name = _OPERATORS.get(type(self.generic_visit(node).op))
        return _call(name, node.left, node.right) if name else node

    def visit_AugAssign(self, node):
        name = _OPERATORS.get(type(node.op))
        if not name:
            return node
        before = self.visit(ast.parse(ast.unparse(node.target), mode="eval").body)
        return ast.Assign([node.target], _call("i" + name, before, self.visit(node.value)))


def _import(name, _globals=None, _locals=None, names=(), _level=0):
    if name in ("bisect", "operator"):
        raise ImportError(name)
    if name == "math":
        kept = {key: rounded(value) for key, value in vars(math).items() if key != "sumprod"}
        return SimpleNamespace(**kept)
    if not name.startswith("seatrue_shared"):
        return __import__(name, fromlist=names)
    found = module(name)
    for each in names:
        if not hasattr(found, each):
            setattr(found, each, module(f"{name}.{each}"))
    return found


_BUILTINS = vars(builtins) | {
    f"_single_{prefix}{name}": _in_single(prefix + name)
    for name in _OPERATORS.values()
    for prefix in ("", "i")
}
_BUILTINS |= {
    "__import__": _import,
    "_single_rounded": rounded,
    "sum": lambda items, start=0: reduce(_BUILTINS["_single_add"], items, start),
}


def execute(source, name="text"):
    made = ModuleType(name)
    made.__builtins__ = _BUILTINS
    tree = ast.fix_missing_locations(_Rounding().visit(ast.parse(source)))
    exec(compile(tree, name, "exec"), vars(made))
    return made


@cache
def module(name):
    path = ROOT / "shared" / name.replace(".", "/")
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return execute(path.read_text(), name)


def run_bundle(data, samples):
    """Pass the bundle's test vectors, then give its results for these (time, values)."""
    bundle = module("seatrue_shared.bundle").Bundle(data)
    bundle.manifest.update(rounded_within(bundle.manifest))
    bundle.inputs, bundle.outputs = bundle.manifest["inputs"], bundle.manifest["outputs"]
    runner = bundle.start()
    return [runner.run(time_ms, rounded_within(values)) for time_ms, values in samples]
