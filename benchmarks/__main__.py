"""Speed and memory, as ratios from one run. Run it when the machine has nothing else to do."""

import argparse
import compileall
from pathlib import Path

import sap_assets
from benchmarks import exact, loads
from benchmarks.access import access
from benchmarks.beside_release import beside_release
from benchmarks.serve import serve
from sap_assets.embedding.embedder import load_embedder

PARTS = {
    "peer": loads.against_the_peer,
    "large": loads.large,
    "million": loads.huge,
    "access": access,
    "exact": exact.exact_answers,
    "serve": serve,
    "release": beside_release,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds abt-buy/abt.csv and buy.csv")
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--rows", type=int, default=exact.ROWS, help="for `exact` and `serve`")
    options = parser.parse_args()
    if not (options.data / "abt-buy" / "abt.csv").exists():
        parser.error(f"{options.data} has no abt-buy/abt.csv; docs/performance.md says where it is")
    # pip compiled the packages that we are compared with, but not an editable install.
    compileall.compile_dir(Path(sap_assets.__file__).parent, quiet=1)
    load_embedder("all-MiniLM-L6-v2", None)
    for part in options.parts:
        print(f"\n{part}")
        size = {"rows": options.rows} if part in ("exact", "serve") else {}
        for figure in PARTS[part](options.data, **size):
            print(f"  {figure.name:<52}{figure.value:>11,.3f}  {figure.verdict}", flush=True)


main()
