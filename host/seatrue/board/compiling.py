"""Compiles the firmware, without what would only fill a board's heap, where all code lives."""

import ast
import tempfile
from functools import cache
from pathlib import Path

import seatrue_node
import seatrue_shared
from seatrue.board.memory import LACKING_STEPS
from seatrue_shared.errors import SeatrueError


@cache
def firmware(formats: frozenset[str]) -> dict[str, bytes]:
    """Each .mpy file by its path on a board whose instruments have these formats."""
    trees = _sources()
    _keep_formats(trees[Path("seatrue_shared/formats/catalog.py")], formats)
    while _drop_unused(list(trees.values())):
        pass
    return {
        f"lib/{name.with_suffix('.mpy').as_posix()}": _compiled(name, tree)
        for name, tree in trees.items()
    }


def _compiled(name: Path, tree: ast.Module) -> bytes:
    import mpy_cross

    _inline_constants(tree)
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source.py")
        source.write_text(ast.unparse(tree), encoding="utf-8")
        if mpy_cross.run("-O3", "-s", name.stem, str(source)).wait():
            raise SeatrueError(f"mpy-cross cannot compile {name}. Upgrade mpy-cross.")
        return source.with_suffix(".mpy").read_bytes()


def _sources() -> dict[Path, ast.Module]:
    trees = {}
    for package in (seatrue_shared, seatrue_node):
        root = Path(package.__path__[0])
        for path in root.rglob("*.py"):
            if path.parent.name != "steps" or path.stem not in LACKING_STEPS:
                tree = trees[path.relative_to(root.parent)] = ast.parse(path.read_bytes())
                tree.body = [each for each in tree.body if not _is_for_types(each)]
    return trees


def _is_for_types(statement: ast.stmt) -> bool:
    match statement:
        case ast.If(test=ast.Name("TYPE_CHECKING")) | ast.Assign([ast.Name("TYPE_CHECKING")]):
            return True
    return False


def _keep_formats(catalog: ast.Module, formats: frozenset[str]) -> None:
    for statement in catalog.body:
        match statement:
            case ast.AnnAssign(ast.Name("CATALOG"), value=ast.Dict(keys, values)):
                for i in reversed(range(len(keys))):
                    if ast.literal_eval(keys[i] or "") not in formats:
                        del keys[i], values[i]


def _drop_unused(trees: list[ast.Module]) -> bool:
    """Remove each function and method whose name the firmware never mentions."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    mentions = {"main"}
    for node in nodes:
        match node:
            case ast.Name(name) | ast.Attribute(attr=name) | ast.alias(name):
                mentions.add(name)
    dropped = False
    for node in nodes:
        if isinstance(node, ast.Module | ast.ClassDef):
            kept = [
                each
                for each in node.body
                if not isinstance(each, ast.FunctionDef)
                or each.name in mentions
                or each.name.startswith("__")
            ]
            dropped |= len(kept) < len(node.body)
            node.body = kept or [ast.Pass()]
    return dropped


def _inline_constants(tree: ast.Module) -> None:
    """MicroPython's compiler keeps neither the name nor the global of `_NAME = const(5)`."""
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Constant(int())) if name.startswith("_"):
                statement.value = ast.Call(ast.Name("const"), [statement.value], [])
