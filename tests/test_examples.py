"""Every example, and the Python in the README and the manual, runs."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CODE_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = {
    page.name: "\n".join(CODE_BLOCK.findall(page.read_text(encoding="utf-8")))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Run a script in an empty folder, allow no warning, and return what it prints."""
    monkeypatch.chdir(tmp_path)

    def run(script):
        runpy.run_path(str(script), run_name="__main__")
        printed = capfd.readouterr()
        # A warning in a worker process is printed, not raised.
        assert "Warning" not in printed.err
        return printed.out

    return run


@pytest.mark.parametrize(
    "script", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.name
)
def test_example(script, run):
    assert run(script)


@pytest.mark.parametrize("page", [name for name, code in PAGES.items() if code])
def test_page(page, run, tmp_path):
    script = tmp_path / "page.py"
    script.write_text(PAGES[page], encoding="utf-8")
    run(script)
