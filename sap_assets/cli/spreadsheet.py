"""Write CSV in which no text from SAP can act as a formula."""

import csv
import io
import os
import stat
import sys
from collections.abc import Iterable, Sequence

from sap_assets.index.csv_cells import csv_cell


def print_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print the rows as they come."""
    if _starts_a_file():
        # Without this mark, Excel reads UTF-8 in the system's code page.
        sys.stdout.write("\ufeff")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(csv_cell, columns))
    writer.writerows(map(csv_cell, row) for row in rows)
    sys.stdout.flush()


def _starts_a_file() -> bool:
    try:
        # Not seekable(), which on Windows is true of a pipe too.
        return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode) and sys.stdout.buffer.tell() == 0
    except io.UnsupportedOperation:
        return False
