import io
import os
from contextlib import redirect_stdout

from sap_assets.cli.spreadsheet import print_csv


class WindowsPipe(io.FileIO):
    def seekable(self):
        return True

    def tell(self):
        return 0


def test_a_pipe_gets_no_byte_order_mark_even_if_it_claims_to_be_seekable():
    reading, writing = os.pipe()
    with io.TextIOWrapper(WindowsPipe(writing, "w"), "utf-8") as pipe, redirect_stdout(pipe):
        print_csv(["ID"], [["1"]])

    with os.fdopen(reading, "rb") as received:
        assert received.read().split() == [b"ID", b"1"]
