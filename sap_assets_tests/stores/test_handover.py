"""Searchers that take turns with the embedded store are told of a better way."""

from sap_assets import Searcher
from sap_assets.stores import handover


def test_serve_is_suggested_once_and_only_when_searchers_take_turns(sap, site, caplog):
    handover._suggest_serve.cache_clear()
    site.with_items(sap).sync()

    with Searcher(site.path) as first, Searcher(site.path) as second:
        for turn in range(4):
            assert first.search("pump")
            sap.update("Items", "00001", Name=f"Pump {turn}")
            site.sync()
        assert "sap-assets serve" not in caplog.text

        for searcher in (first, second) * 5:
            assert searcher.search("pump")

    assert caplog.text.count("sap-assets serve") == 1
