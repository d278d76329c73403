"""The manual stays true: its commands run, its links lead somewhere, and its reference is fresh."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import reference
from rig import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("models/*.md")])
GUIDES = [
    page
    for page in ROOT.glob("docs/guides/*.md")
    if re.search("^```(sh|python)$", page.read_text(encoding="utf-8"), re.M)
]


@pytest.mark.parametrize("guide", sorted(GUIDES), ids=lambda page: page.stem)
def test_a_guide_works_as_written(guide, cli, program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    blocks = re.findall(
        r"^```(sh|python)\n(.*?)^```", guide.read_text(encoding="utf-8"), re.M | re.S
    )
    names = {}
    for language, code in blocks:
        lines = [line for line in code.replace("\\\n", " ").splitlines() if line.strip()]
        if language == "python":
            exec(code, names)
        elif all(re.fullmatch(r"seatrue [^|<>&;$*]*", line) for line in lines):
            for line in lines:  # in this process, which spares each the imports
                cli(*shlex.split(line, comments=True)[1:])
        else:
            if "openssl" in code:
                program("openssl")
            subprocess.run([program("bash"), "-euo", "pipefail", "-c", code], check=True)
    assert list(tmp_path.iterdir())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in slugs, link


def test_nothing_says_to_install_seatrue_by_name():
    """It is in no package index, where the name could be anyone's."""
    sources = [path for top in ("edge", "host") for path in (ROOT / top).rglob("*.py")]
    for path in [*PAGES, *sources]:
        assert not re.search(r"[Ii]nstall [\"'`]?seatrue[\[\"'`]", path.read_text("utf-8")), path


def test_the_command_reference_names_every_command_and_option():
    def words(text):  # the layout of help differs between versions of Python and click
        return set(re.findall(r"^## .*|--[a-z][\w-]*", text, re.M))

    stored = reference.PAGE.read_text(encoding="utf-8")
    assert words(stored) == words(reference.page()), "run: uv run tools/reference.py"
