import pytest

from rig import ROOT


@pytest.mark.micropython
def test_every_shared_module_imports_under_micropython(micropython):
    paths = sorted((ROOT / "shared").glob("seatrue_shared/**/*.py"))
    names = [".".join(path.relative_to(ROOT / "shared").with_suffix("").parts) for path in paths]
    names = [name.removesuffix(".__init__") for name in names]
    names.remove("seatrue_shared.steps.kernel")  # too large for a board, so never converted for one
    printed = micropython("-c", f"for name in {names}: __import__(name); print(name)")
    assert printed.split() == names
