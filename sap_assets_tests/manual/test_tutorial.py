"""Follow docs/tutorial.md in an empty folder, and compare what happens with what it shows.

A `sh` block is run, and a `text` block after it is its output. Any other block is a file, and the
sentence before it says what to do with it. Installing is left to .ci/try_wheel.py.
"""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from sap_assets.config import load_project
from sap_assets_tests.support.outside import ROOT
from sap_assets_tests.support.project import Site
from sap_assets_tests.support.servers import free_port, started, wait_for

PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
BLOCK = re.compile(r"(.*?)^```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.S | re.M)
FILE_STEP = re.compile(r"\b(Save|Add|Replace the last table)\b[^`.]*`([\w.]+)`[^`.]*:\s*$")
INSTALL, DAGSTER, CURL = 1, 6, 9


@dataclass
class Block:
    lead_in: str
    language: str
    content: str
    output: str


def steps():
    """The blocks of each numbered step."""
    sections = re.findall(r"^## (\d+)\. (.*?)(?=^## )", PAGE, re.S | re.M)
    return {int(n): [Block(*found) for found in BLOCK.findall(text)] for n, text in sections}


def is_shown(shown, printed):
    """Whether the page shows this output. `…` is part of a line, or alone any number of lines."""
    pattern = "".join(
        r"(?:.*\n)*" if line == "…" else ".*".join(map(re.escape, line.split("…"))) + r"\n"
        for line in shown.splitlines()
        if line
    )
    lines = "".join(f"{line.rstrip()}\n" for line in printed.splitlines() if line.strip())
    return re.fullmatch(pattern, lines) is not None


class Reader:
    """Does as the page says. Only the two ports differ, since the page's may be taken."""

    def __init__(self, folder):
        self.folder, self.site = folder, Site(folder)
        self.ports = {"ui": ("3000", free_port()), "serve": ("8080", free_port())}
        self.running = ExitStack()

    def follow(self, blocks):
        for block in blocks:
            if block.language == "sh":
                self.run(self.on_our_ports(block.content), self.on_our_ports(block.output))
            elif "With a real system" in block.lead_in.split("\n\n")[-2]:
                real = Site(self.folder.parent / "real").write(block.content)
                assert load_project(real.path).systems["s4"].kind == "odata"
            else:
                self.edit(*FILE_STEP.search(block.lead_in).groups(), block.content)

    def on_our_ports(self, text):
        for shown, port in self.ports.values():
            text = text.replace(f"127.0.0.1:{shown}", f"127.0.0.1:{port}")
        return text

    def edit(self, action, name, content):
        file = self.folder / name
        kept = "" if action == "Save" else file.read_text(encoding="utf-8")
        if action.startswith("Replace"):
            kept = kept[: kept.rindex("\n[")]
        file.write_text(f"{kept}\n{content}", encoding="utf-8")

    def run(self, commands, shown):
        if (verb := commands.split()[1]) in self.ports:
            self.start(verb, shown)
        elif "lunar laptop" in commands:  # The page says to wait for the sensor's run.
            wait_for(lambda: is_shown(shown, self.type(commands)[1]))
        else:
            succeeded, printed = self.type(commands)
            assert not shown or is_shown(shown, printed), f"{commands}printed:\n{printed}"
            assert succeeded == ("Error:" not in shown), printed

    def type(self, commands):
        """Whether the commands succeed, and what they print. Ours run in this process."""
        lines = commands.splitlines()
        if all(line.startswith("sap-assets ") and ">" not in line for line in lines):
            done = [self.site.cli(*shlex.split(line)[1:]) for line in lines]
            return not any(d.status for d in done), "".join(d.out + d.err for d in done)
        done = subprocess.run(
            ["bash", "-ec", commands], cwd=self.folder, capture_output=True, text=True, timeout=300
        )
        return done.returncode == 0, done.stdout + done.stderr

    def start(self, verb, shown):
        log = self.folder.parent / f"{verb}.log"
        output = self.running.enter_context(log.open("w", encoding="utf-8"))
        command = self.site.command(verb, "--port", self.ports[verb][1])
        self.running.enter_context(started(command, stdout=output))
        wait_for(lambda: is_shown(f"{shown}…", log.read_text(encoding="utf-8")))
        if link := re.search(r"http\S+token=\S+", log.read_text(encoding="utf-8")):
            self.link = link[0]
            try_both_users(self.link)


def try_both_users(link):
    address = link.partition("/?")[0]
    headers = {"Accept": "text/html", "Origin": address}
    with httpx.Client(
        base_url=address, headers=headers, follow_redirects=True, trust_env=False, timeout=60
    ) as browser:
        browser.get(link)
        for user, theirs, others in (("ANNA", "Becker", "DelBont"), ("MAX", "DelBont", "Becker")):
            csrf = re.search(r'name="csrf" value="(.+?)"', browser.get("/auth/user").text)[1]
            browser.post("/auth/user", data={"user": user, "csrf": csrf})
            page = browser.get("/", params={"q": "discount"}).text
            assert theirs in page and others not in page and "Change user" in page


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """Someone in an empty folder, with this environment activated."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    reader = Reader(tmp_path / "sap-tutorial")
    with reader.running:
        yield reader


def test_the_tutorial_does_what_it_shows_without_its_dagster_and_curl_steps(reader):
    for number, blocks in steps().items():
        if number not in (INSTALL, DAGSTER, CURL):
            reader.follow(blocks)


def test_the_whole_tutorial_does_what_it_shows(reader, program):
    program("curl")
    for number, blocks in steps().items():
        if number != INSTALL:
            reader.follow(blocks)
        if number == CURL:
            assert httpx.get(reader.link, follow_redirects=True, trust_env=False).status_code == 401
        if number in (DAGSTER, CURL):  # These end with Ctrl-C.
            reader.running.close()


def test_every_block_of_the_tutorial_is_in_a_step():
    blocks = [block for step in steps().values() for block in step]
    assert sum(2 if block.output else 1 for block in blocks) == PAGE.count("```") / 2


@pytest.mark.parametrize("printed", ["a 1\nc", "a 1 b\nc\nd", "a 1 b", "x\na 1 b\nc"])
def test_output_that_differs_from_the_page_is_noticed(printed):
    assert is_shown("a … b\n…\nc\n", "a 1 b\nx\ny\nc")
    assert not is_shown("a … b\n…\nc\n", printed)
