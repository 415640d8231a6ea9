"""Run one benchmark, and write what it prints into its section of results.md.

    python benchmarks/results.py SECTION [ARGUMENT ...]

The arguments go to the section's script. The other sections stay as they are, and so does this
one if the script fails. If the arguments choose some rows of everything.py, only those are replaced
or added:

    python benchmarks/results.py medium "drift|reasons"
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

RESULTS = Path(__file__).with_name("results.md")
AVX2 = {
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_SIMD_LEVEL": "AVX2",
}
SECTIONS = {  # name: (heading, script with its arguments, environment)
    "accuracy": ("Accuracy beside scikit-learn", "accuracy.py --peers", {}),
    "tables": ("Held-out tables", "tables.py --peers --half held-out", {}),
    "design-tables": ("Design tables", "tables.py --peers --half design", {}),
    "search": ("Search", "search.py", {}),
    "search-avx2": ("Search with AVX2 only", "search.py dense", AVX2),
    "approximate": ("Approximate search", "approximate.py", {}),
    "approximate-avx2": ("Approximate search with AVX2 only", "approximate.py", AVX2),
    "first-run": ("The first run", "first_run.py", {}),
    "shapes": ("Many columns or classes", "shapes.py", {}),
    "serving": ("The service", "serving.py", {}),
    "scale": ("Large files", "scale.py", {}),
    "cluster": ("Dask", "cluster.py", {}),
    "medium": ("Medium inputs", "everything.py --size medium", {}),
    "large": ("Large inputs", "everything.py --size large", {}),
    "tiny": ("Tiny inputs", "everything.py --size tiny", {}),
}
PREFACE = """# Benchmark results

`python benchmarks/results.py SECTION` writes each section of this file.
[Benchmarks](../docs/benchmarks.md) has the method and a summary. A ratio is the peer's time over
ours, and one that is below its goal is in bold.
"""


def read_sections():
    """The text under each heading."""
    parts = re.split(r"^## (.*)\n", RESULTS.read_text("utf-8"), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def with_recorded_rows(body, recorded):
    """The new text, whose table also has the recorded rows that were not run again."""
    table = re.compile(r"(?:^\|.*\n)+", re.MULTILINE)
    lines = "".join(table.findall(recorded) + table.findall(body)).splitlines(keepends=True)
    by_name = {line.split("|")[1]: line for line in lines}
    missed = sum("**" in line for line in by_name.values())
    body = table.sub(lambda _: "".join(by_name.values()), body, count=1)
    return re.sub(r"\d+ of \d+ rows", f"{missed} of {len(by_name) - 2} rows", body)


def write_section(name, printed, some_rows=False):
    heading, script, environment = SECTIONS[name]
    command = " ".join([*map("=".join, environment.items()), f"python benchmarks/{script}"])
    body = re.sub(r"^## .*\n", "", printed, flags=re.MULTILINE).strip()
    texts = read_sections()
    if some_rows:
        body = with_recorded_rows(body, texts.get(heading, ""))
    texts[heading] = f"Section `{name}`, from `{command}`.\n\n{body}"
    headings = [heading for heading, _, _ in SECTIONS.values() if heading in texts]
    sections = "".join(f"\n## {heading}\n\n{texts[heading].strip()}\n" for heading in headings)
    RESULTS.write_text(PREFACE + sections, "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("section", choices=SECTIONS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    _, command, environment = SECTIONS[options.section]
    script, *arguments = command.split()
    lines = []
    with subprocess.Popen(
        [sys.executable, "-X", "utf8", RESULTS.with_name(script), *arguments, *options.arguments],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    ) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    if not process.returncode and any(line.startswith("|") for line in lines):
        some_rows = script == "everything.py" and bool(options.arguments)
        write_section(options.section, "".join(lines), some_rows)
    return process.returncode


if __name__ == "__main__":
    sys.exit(main())
