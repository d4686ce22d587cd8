"""Renew docs/reference/: `python -m manual`."""

import sys

from manual.markup import UNDESCRIBED
from manual.pages import PAGES, REFERENCE, render

undescribed = []
for name in PAGES:
    text = render(name)
    (REFERENCE / name).write_text(text, encoding="utf-8", newline="\n")
    undescribed += [f"{name}: {line}" for line in text.splitlines() if UNDESCRIBED in line]
if undescribed:
    sys.exit("\n".join(["Describe these in the code:", *undescribed]))
