"""What is timed in a process of its own. Each function imports only what it uses."""

import json
import sys
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import median

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_POLL_SECONDS = 0.1


def _bare_model():
    """The default model, as fastembed loads it with its own settings."""
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from platformdirs import user_cache_path

    TextEmbedding.add_custom_model(
        "int8",
        PoolingType.MEAN,
        normalization=True,
        sources=ModelSource(hf=_REPOSITORY),
        dim=384,
        model_file="onnx/model_quantized.onnx",
    )
    cache = user_cache_path("sap-assets") / "models"
    return TextEmbedding("int8", cache_dir=str(cache), local_files_only=True)


def load_model():
    return _bare_model().model_name


def bare_loop(folder):
    model, count = _bare_model(), 0
    with (Path(folder) / "chunks.jsonl").open("rb") as lines:
        while texts := [json.loads(line)["text"] for line in islice(lines, 512)]:
            count += sum(1 for _ in model.embed(texts))
    return count


def search(config, folder):
    """The median and the 95th percentile, and the median CPU time, in seconds."""
    from sap_assets import Searcher

    times, cpu_times = [], []
    with Searcher(config) as searcher:
        for query, plant in json.loads((Path(folder) / "queries.json").read_bytes()):
            started, cpu_before = time.perf_counter(), time.process_time()
            assert len(searcher.search(query, filters={"plant": [plant]}, limit=5)) == 5
            times.append(time.perf_counter() - started)
            cpu_times.append(time.process_time() - cpu_before)
    times = sorted(times[1:])  # The first search opens the collection and loads the model.
    return times[len(times) // 2], times[len(times) * 95 // 100], median(cpu_times)


def await_row(config, number):
    """The time at which a search for the number in a row's name first finds that row."""
    from sap_assets import Searcher
    from sap_assets.errors import SyncDue

    print("ready", flush=True)
    # Opening the state database any earlier would do some of the load's work.
    while not (Path(config).parent / ".sap_assets" / "index").exists():
        time.sleep(_POLL_SECONDS)
    with Searcher(config) as searcher:
        while True:
            with suppress(SyncDue):
                hits = searcher.search(number, dataset="items", all_scopes=True, method="bm25")
                if any(int(hit.citation.key["ID"]) == int(number) for hit in hits):
                    return time.time()
            time.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    actions = {each.__name__: each for each in (load_model, bare_loop, search, await_row)}
    print(json.dumps(actions[sys.argv[1]](*sys.argv[2:])))
