from sap_assets.cli.output import note_left_out
from sap_assets.defs.markdown import markdown_table

HOSTILE = "\x1b[2J[bold red]Pump[/] \u202e|<img src=x> [a](http://b)"


def test_text_from_sap_cannot_steer_the_terminal(sap, site):
    sap.update("Items", "00001", Name=HOSTILE)
    recipe = 'title_fields = ["Name"]\nfields = [{ source = "Name", markup = false }]'
    site.with_items(sap, recipe=recipe).sync()

    shown = site.cli("search", "pump").out

    assert "[bold red]Pump[/]" in shown
    assert not {"\x1b", "\u202e"} & set(shown)
    assert site.cli("search", "pump", "--json").json["hits"][0]["title"] == HOSTILE


def test_text_from_sap_stays_text_in_markdown():
    row = markdown_table(["A"], [["a|b\n<i>[c](d)"]]).splitlines()[2]
    assert row == r"| a\|b \<i\>\[c\]\(d\) |"


def test_a_pipe_with_a_narrow_encoding_does_not_stop_the_output(sap, site, monkeypatch):
    sap.update("Items", "00001", Name="泵 Pump")
    site.with_items(sap).sync()
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")

    assert "泵 Pump" in site.run("search", "pump").out


def test_a_dataset_that_is_left_out_is_named_once(capsys):
    note_left_out({"a": "a is scoped.", "b": "b: It is closed.", "The": "There is no\nindex."})

    assert capsys.readouterr().err.splitlines() == [
        "Note: Left out a. It is scoped.",
        "Note: Left out b. It is closed.",
        "Note: Left out The. There is no index.",
    ]
