"""Speed and memory, as ratios from one run. Run it when the machine has nothing else to do."""

import argparse
import compileall
import time
from pathlib import Path

import sap_assets
from benchmarks import exact, loads
from benchmarks.access import access
from benchmarks.beside_release import beside_release
from benchmarks.first_loads import FirstLoads
from benchmarks.harness import CACHE
from benchmarks.serve import serve
from sap_assets.embedding.embedder import load_embedder

# These share their first loads.
LOAD_PARTS = {
    "peer": loads.small,
    "large": loads.large,
    "million": loads.huge,
    "precision": loads.full_precision,
    "bare": loads.bare,
}
PARTS = {
    "access": access,
    "exact": exact.exact_answers,
    "serve": serve,
    "release": beside_release,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds abt-buy/abt.csv and buy.csv")
    parser.add_argument("parts", nargs="+", choices=LOAD_PARTS | PARTS)
    parser.add_argument("--rows", type=int, default=exact.ROWS, help="for `exact` and `serve`")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the million rows for reuse")
    parser.add_argument("--shrink", type=int, default=1, help="divide the loads' rows, for a trial")
    parser.add_argument(
        "--save", type=Path, default=CACHE / "results.txt", help="a file to add the figures to"
    )
    options = parser.parse_args()
    if not (options.data / "abt-buy" / "abt.csv").exists():
        parser.error(f"{options.data} has no abt-buy/abt.csv; docs/performance.md says where it is")
    # pip compiled the packages that we are compared with, but not an editable install.
    compileall.compile_dir(Path(sap_assets.__file__).parent, quiet=1)
    load_embedder("all-MiniLM-L6-v2", None)
    options.save.parent.mkdir(parents=True, exist_ok=True)
    print(f"The figures are added to {options.save}.")
    with FirstLoads(options.data, options.keep, options.shrink) as first_loads:
        for part in options.parts:
            _say(options.save, f"\n{part}, {time.strftime('%Y-%m-%d %H:%M')}")
            for figure in _figures(part, options, first_loads):
                _say(options.save, f"  {figure.name:<52}{figure.value:>11,.3f}  {figure.verdict}")


def _figures(part, options, first_loads):
    if part in LOAD_PARTS:
        return LOAD_PARTS[part](first_loads)
    size = {"rows": options.rows} if part in ("exact", "serve") else {}
    return PARTS[part](options.data, **size)


def _say(file, line):
    print(line, flush=True)
    with file.open("a", encoding="utf-8") as saved:
        print(line, file=saved)


main()
