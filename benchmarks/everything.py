"""Time each public method and each command beside the fastest peer, on generated inputs.

    python benchmarks/everything.py [FILTER] [--group NAME ...] [--size SIZE] [--list]

FILTER is a regular expression for the names of the rows, such as "Gaussian|one row", and a group
is a file of workloads/. A medium input takes a peer some tenths of a second, a large one has ten
times the rows, and a tiny one has 60.
The ratio is the peer's time over ours. Peers that are not installed are left out.
"""

import argparse
import re
import sys
import warnings
from functools import partial
from importlib import import_module

from timing import describe_machine, measure, show_bytes, show_seconds, table_row
from workloads import SIZES

HEADINGS = ["Work", "Ours", "Fastest peer", "Its time", "Ratio", "Goal", "Our peak", "Its peak"]
GROUPS = ["text", "bayes", "neighbors", "auto", "commands"]
GROUPS += ["drop_ins", "files", "learning", "deciding", "teaching"]


def timed(work, *, compiles=False):
    """Work that is not a function knows how to time itself."""
    if not callable(work):
        return work.measure()
    if compiles:
        work()
    return measure(work, budget=0.1, long_run=1.0)


def compare(name, race, size):
    """The cells of one row, and whether it meets its goal."""
    ours = timed(race.ours, compiles=True)
    peers = {peer: timed(work) for peer, work in race.peers.items()}
    if not peers:
        return [name, show_seconds(ours.seconds), *[""] * 4, show_bytes(ours.peak_bytes), ""], True
    peer, theirs = min(peers.items(), key=lambda item: item[1].seconds)
    ratio, goal = theirs.seconds / ours.seconds, race.goal(size, theirs.seconds)
    shown = f"{ratio:.{2 if ratio < 2 else 1}f}x"
    cells = [name, show_seconds(ours.seconds), peer, show_seconds(theirs.seconds)]
    cells += [shown if ratio >= goal else f"**{shown}**", f"{goal:.2g}x" if goal else ""]
    return [*cells, show_bytes(ours.peak_bytes), show_bytes(theirs.peak_bytes)], ratio >= goal


def run(cases, size):
    """Print one table, and return how many of its rows failed to run."""
    say = partial(print, flush=True)
    say(f"## {size.name.capitalize()} inputs\n")
    say(table_row(*HEADINGS), table_row("---", "--:", "---", *["--:"] * 5), sep="\n")
    missed = failed = 0
    for name, prepare in cases:
        try:
            cells, met = compare(name, prepare(size), size)
            missed += not met
        except Exception as error:  # one broken row should not cost the whole run
            cells, failed = [name, "failed", *[""] * 6], failed + 1
            print(f"{name}: {error!r}", file=sys.stderr)
        say(table_row(*cells))
    say(f"\n{missed} of {len(cases)} rows are below their goal, and are in bold.\n")
    return failed


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("filter", nargs="?", default="")
    parser.add_argument("--group", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--size", choices=[*SIZES, "all"], default="medium")
    parser.add_argument("--list", action="store_true", help="print the names of the rows and stop")
    arguments = parser.parse_args()
    cases = [
        (name, prepare)
        for group in arguments.group
        for name, prepare in import_module(f"workloads.{group}").cases()
        if re.search(arguments.filter, name, re.IGNORECASE)
    ]
    if not cases:
        parser.error("no row has such a name; see --list")
    if arguments.list:
        print(*(name for name, _ in cases), sep="\n")
        return 0
    warnings.simplefilter("ignore")  # peers warn of small classes in tiny inputs
    sizes = SIZES.values() if arguments.size == "all" else [SIZES[arguments.size]]
    failed = sum(run(cases, size) for size in sizes)
    print("## Machine\n", describe_machine(), sep="\n")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
