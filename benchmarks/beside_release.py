"""The first load and a scoped search, in this tree and in the last release, as ratios.

    python -m benchmarks.beside_release DATA [ROWS]

ROWS is 100,000 by default. On a busy machine, read the ratios of CPU seconds.
"""

import compileall
import json
import resource
import subprocess
import sys
from itertools import cycle
from pathlib import Path

from benchmarks.harness import (
    PLANTS,
    Figure,
    measure,
    middle,
    new_site,
    product_rows,
    read_shop,
    served,
)

RELEASE = "db05993"
ROWS = 100_000
_ROUNDS = 3
_HERE = Path(__file__).parents[1]


def beside_release(data, rows=ROWS):
    with served(product_rows(data, rows)) as (sap, folder):
        trees = {"release": check_out(folder / "release"), "this tree": _HERE}
        sites = {name: new_site(sap, folder / "sites" / name) for name in trees}
        loads = {name: load_with(trees[name], sites[name], rows) for name in trees}
        yield from _compare("first load, seconds", loads, lambda load: load[0].seconds, at_most=1.2)
        yield from _compare("first load, CPU seconds", loads, lambda load: load[1])
        yield from _compare("index, MB on disk", sites, _index_megabytes)

        names = [product["name"] for product in read_shop(data, "buy.csv")[::4]]
        queries = list(zip(names, cycle(PLANTS)))
        (folder / "queries.json").write_text(json.dumps(queries), encoding="utf-8")
        # In turns, since a machine's speed drifts.
        runs = {name: [] for name in trees}
        for name in list(trees) * _ROUNDS:
            worker = _HERE / "benchmarks" / "workers.py", "search", sites[name].path, folder
            runs[name].append(_run(trees[name], *worker))
        searches = {name: middle(each).output for name, each in runs.items()}
        yield from _compare("scoped search, median ms", searches, lambda s: s[0] * 1e3, at_most=1.5)
        yield from _compare("scoped search, 95th percentile ms", searches, lambda s: s[1] * 1e3)
        yield from _compare("scoped search, median CPU ms", searches, lambda s: s[2] * 1e3)


def check_out(folder):
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE, "sap_assets"], cwd=_HERE)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    compileall.compile_dir(folder, quiet=1)
    return folder


def _run(tree, *arguments):
    """Run Python with the tree's package ahead of the installed one."""
    path = ":".join([str(tree), *sys.path[1:]])
    return measure("env", f"PYTHONPATH={path}", sys.executable, "-P", *arguments)


def load_with(tree, site, rows):
    """The run, and its CPU seconds."""
    before = _cpu_seconds_of_children()
    run = _run(tree, *site.command("sync", "--json")[1:])
    assert run.output["datasets"]["items"]["embedded"] == rows
    return run, _cpu_seconds_of_children() - before


def _cpu_seconds_of_children():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def _index_megabytes(site):
    files = (path for path in site.data_dir.glob("index/**/*") if path.is_file())
    return sum(file.stat().st_blocks for file in files) / 2048


def _compare(name, results, value_of, at_most=None):
    values = {tree: value_of(result) for tree, result in results.items()}
    yield from (Figure(f"{name}: {tree}", value) for tree, value in values.items())
    yield Figure(f"{name}: ratio", values["this tree"] / values["release"], at_most=at_most)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    for figure in beside_release(Path(sys.argv[1]), *map(int, sys.argv[2:])):
        print(f"{figure.name:<52}{figure.value:>11,.3f}  {figure.verdict}", flush=True)
