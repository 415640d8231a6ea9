"""The manual's examples run: each page's blocks in order, in a folder of their own.

What they print is not compared. To write it into the pages, or into those that are named:

    python tests/test_docs.py [PAGE ...]

That renews the lines under each `$ nearbayes` command that has some, and each `output` block, which
shows what the Python block before it prints. Output that ends with a line "..." keeps its length.
"""

import io
import re
import shlex
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from nearbayes.cli import main, terminal

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|console|output)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ nearbayes (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
LINK = re.compile(r"\]\((?!https?:|#)([^)#]+)")
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def run_command(arguments):
    """What it prints, with its notes. It runs in this process, which has the kernels loaded."""
    stream = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with redirect_stdout(stream), redirect_stderr(stream), pytest.raises(SystemExit) as ending:
        main(shlex.split(arguments, comments=True))
    printed = stream.buffer.getvalue().decode()
    assert not ending.value.code, f"nearbayes {arguments}\n{printed}"
    return printed


def renewed(shown, printed):
    lines = printed.rstrip().splitlines()
    if shown.splitlines()[-1:] == ["..."]:
        lines[shown.count("\n") - 1 :] = ["..."]
    return "".join(f"{line.rstrip()}\n" for line in lines)


def run_page(text):
    """Run a page's examples in the current folder, and return the page with their output."""
    names, printed = {"__name__": "example"}, io.StringIO()

    def run_and_show(command):
        output = run_command(command[1])
        return f"$ nearbayes {command[1]}\n{command[2] and renewed(command[2], output)}"

    def run_block(block):
        nonlocal printed
        language, code = block.groups()
        if language == "python":
            with redirect_stdout(io.StringIO()) as printed:
                exec(compile(code, "example", "exec"), names)
        elif language == "output":
            code = renewed(code, printed.getvalue())
        else:
            code = COMMAND.sub(run_and_show, code)
        return f"```{language}\n{code}```"

    return BLOCK.sub(run_block, text)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page.read_text("utf-8"))


def test_a_failing_command_is_noticed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AssertionError, match=r"absent\.nbm"):
        run_page("```console\n$ nearbayes --help\nUsage\n$ nearbayes explain absent.nbm\n```")


def test_only_output_that_is_shown_is_renewed():
    page = "```python\nprint(1, 2, 3, sep='\\n')\n```\n```output\n{}```\n```output\n{}...\n```\n"
    page += "```console\n$ nearbayes --help\n$ nearbayes --help\n{}...\n```"
    usage = run_command("--help").splitlines()[0]
    assert run_page(page.format(*["old\n"] * 3)) == page.format("1\n2\n3\n", "1\n", f"{usage}\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = LINK.findall(page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


if __name__ == "__main__":
    terminal.QUIET_SECONDS = sys.maxsize  # progress lines depend on the machine's speed
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        with TemporaryDirectory() as folder, chdir(folder):
            page.write_text(run_page(page.read_text("utf-8")), "utf-8")
