"""The search page, the table and the record page, as a signed-in browser gets them."""

from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import html

from sap_assets.server.pages import search
from sap_assets.stages import keywords
from sap_assets.stages.chunks import cut_chunks
from sap_assets.stages.documents import render_documents
from sap_assets_tests.support.dagster import later
from sap_assets_tests.support.project import ITEM_RECIPE
from sap_assets_tests.support.serve import serving

GERMAN = {"Accept-Language": "de-DE,de;q=0.9"}


class Seen:
    def __init__(self, client, url, headers=None):
        response = client.get(url, headers=headers, follow_redirects=True)
        self.status, self.address = response.status_code, response.url.raw_path.decode()
        self.tree = html.fromstring(response.text)
        [self.text] = self.texts("//main")

    def texts(self, path):
        return [" ".join(found.text_content().split()) for found in self.tree.xpath(path)]

    def link(self, words):
        return self.tree.xpath("//a[contains(., $words)]/@href", words=words)[0]

    @property
    def rows(self):
        return self.texts("//tbody/tr/th")


@pytest.fixture(scope="module")
def anna(server):
    client = server.browser("ANNA")
    return lambda url, headers=None: Seen(client, url, headers)


def test_the_start_page_offers_each_dataset_and_says_how_fresh_it_is(anna):
    page = anna("/")

    assert page.texts("//h3") == ["Items", "Suppliers"]
    assert [text[:13] for text in page.texts("//time")] == ["Read from SAP"] * 2


def test_a_hit_marks_the_matched_words_and_names_the_missing_ones(anna):
    page = anna("/?q=mueller+siemens")

    assert page.texts("//li[@id='hit-1']//mark") == ["Müller"]
    assert page.texts("//li[@id='hit-1']//s") == ["siemens"]


def test_a_word_that_matches_only_in_metadata_is_shown_too(anna):
    assert anna("/?q=brass+1250,00").texts("//li[@id='hit-1']//mark") == ["Brass", "1,250.00 EUR"]


def test_hits_without_any_of_the_words_are_called_so(anna):
    assert "None of these records has your words" in anna("/?q=liquid").text
    assert "None of these records" not in anna("/?q=water").text


def test_filters_narrow_a_search(anna):
    assert anna("/?q=water&dataset=items&is.kind=valve").texts("//h3") == ["Brass valve"]
    assert "Nothing was found" in anna("/?q=water&dataset=items&is.kind=blimp").text


@pytest.mark.parametrize(
    "url",
    ["/?q=pump+valve", "/?dataset=items", "/records/suppliers?ID=S1", "/download?dataset=items"],
)
def test_nothing_of_a_hidden_record_is_shown_or_offered(server, url):
    page = server.browser("ANNA").get(url).text

    assert "Water" in page
    assert [word for word in ("Zeppelin", "blimp", "CHF", "777.77") if word in page] == []


def test_text_from_sap_and_from_the_address_stays_text(anna):
    pages = [anna(url) for url in ("/?q=oil+%22><b>", "/?dataset=items", "/records/items?ID=3")]
    pages.append(anna("/?dataset=items&is.kind=<b>&from.price=%22><b>&is.<b>=1"))

    assert [page.tree.xpath("//b") for page in pages] == [[]] * 4
    assert all("Oil pump <b>" in page.text for page in pages[:3])


def test_totals_are_exact_and_cover_every_page(anna, monkeypatch):
    monkeypatch.setattr(search, "PAGE_SIZE", 1)

    assert anna("/?dataset=items&is.kind=pump").texts("//dd") == ["0.30 EUR"]
    assert anna("/?dataset=items", GERMAN).texts("//dd") == ["1.250,30 EUR"]


def test_a_sorted_table_pages_forward_and_back(server, anna, monkeypatch):
    monkeypatch.setattr(search, "PAGE_SIZE", 1)
    pages = [anna(anna("/?dataset=items").link("Price"))]
    for step in ("Next", "Next", "Previous", "Previous"):
        pages.append(anna(pages[-1].link(step)))

    assert [page.rows[0].split()[0] for page in pages] == ["Brass", "Oil", "Water", "Oil", "Brass"]
    assert "Page 3 of 3" in pages[2].text
    assert anna(pages[0].link("Price")).rows == ["Water pump"]
    assert Seen(server.browser("MAX"), pages[2].address).address == "/?dataset=items&sort=-price"


def test_a_bookmark_of_a_typed_amount_means_the_same_in_either_language(anna):
    page = anna("/?q=&dataset=items&typed=de&from.price=1.249,50&to.price=1.250&is.kind=VALVE")

    assert page.address == "/?dataset=items&from.price=1249.50&to.price=1250&is.kind=valve"
    english, german = anna(page.address), anna(page.address, GERMAN)
    assert english.rows == german.rows == ["Brass valve"]
    assert english.tree.xpath("//input[@name='to.price']/@value") == ["1,250.00"]
    assert german.tree.xpath("//input[@name='to.price']/@value") == ["1.250,00"]


@pytest.mark.parametrize(
    ("filters", "advice"),
    [
        ("typed=en&from.price=10.000", "Price: Write a number such as 1,234.50"),
        ("typed=en&from.price=12+EUR", "Price: Write a number"),
        ("from.price=10.000", "Price: Write a number"),
        ("from.price=1e999&to.price=NaN", "Price: Write a number"),
        ("from.price=5&to.price=4", "Swap the two"),
        ("from.date=2026-02-02&to.date=2026-02-01", "Swap the two"),
        ("to.date=2026-02-30", "Write a date such as"),
        ("is.kind=%00", "Choose one of the values"),
        ("is.colour=red", "not offered here: is.colour"),
        ("from.price=1&from.price=2", "not offered here: from.price"),
    ],
)
def test_an_unclear_filter_gives_advice_and_no_records(anna, filters, advice):
    page = anna(f"/?dataset=items&{filters}")

    assert (page.status, page.rows) == (400, [])
    assert advice in page.text


def test_a_date_may_be_typed_with_dots_but_not_with_slashes(anna):
    page = anna("/?dataset=items&typed=de&from.date=02.2026&to.date=20.2.2026")

    assert page.address == "/?dataset=items&from.date=2026-02&to.date=2026-02-20"
    assert anna("/?dataset=items&typed=en&from.date=01/02/2026").status == 400


def test_dates_include_both_ends_and_a_chip_removes_its_filter(anna):
    page = anna("/?dataset=items&from.date=2026-02&to.date=2026-02-20")

    assert page.rows == ["Oil pump <b>"]
    assert anna(page.link("to Feb 20, 2026")).rows == ["Oil pump <b>", "Brass valve"]
    assert page.tree.xpath("//input[@name='from.date'][not(@type)]/@value") == ["2026-02"]


def test_a_record_links_into_sap_and_to_its_related_records(anna):
    item = anna(anna("/?q=cold+water").link("Water pump"))
    supplier = anna(item.link("Acme"))

    assert item.link("Open in SAP") == "https://sap.example.com/items/00001"
    assert {"0.10 EUR", "Jan 15, 2026", "Moves cold water"} <= {*item.texts("//dd")}
    assert supplier.rows == anna(supplier.link("Show all")).rows == ["Water pump", "Oil pump <b>"]


def test_a_hidden_record_looks_like_a_missing_one(anna):
    hidden, missing = anna("/records/items?ID=2"), anna("/records/items?ID=9")

    assert (hidden.status, hidden.text) == (missing.status, missing.text)
    assert hidden.status == 404


@pytest.mark.parametrize(
    ("url", "status", "words"),
    [
        ("/nowhere", 404, "nichts gefunden"),
        ("/?dataset=nothing", 404, "nichts gefunden"),
        ("/records/items", 400, "Beginnen Sie eine neue Suche"),
        ("/?dataset=items&sort=colour", 400, "Beginnen Sie eine neue Suche"),
        ("/download?dataset=items&q=pump", 400, "Beginnen Sie eine neue Suche"),
        ("/download?dataset=items&typed=de&from.price=1,5", 400, "Beginnen Sie eine neue Suche"),
    ],
)
def test_an_error_is_a_page_in_the_browsers_language(anna, url, status, words):
    page = anna(url, GERMAN)

    assert page.status == status
    assert words in page.text


def test_a_user_without_access_is_told_whom_to_ask(server):
    assert "Ask your administrator" in Seen(server.browser("STRANGER"), "/?q=pump").text


def test_grants_that_are_too_old_are_an_outage_and_no_lack_of_access(server):
    with later(27 * 3600):
        page = Seen(server.browser("ANNA"), "/?q=pump")

    assert "Left out until read from SAP: Items" in page.text
    assert "no access" not in page.text


def test_old_data_and_datasets_that_are_left_out_are_named_plainly(own_site):
    own_site.replace('recipe = "item"', 'recipe = "item"\nstale_after = "1s"')
    unsynced = '[datasets.new_suppliers]\nsystem = "s4"\nservice = "/s"\nrecipe = "supplier"\n'
    own_site.replace("open_to_all_users = true", f"{unsynced}open_to_all_users = true")

    with serving(own_site) as server:
        page = Seen(server.browser("ANNA"), "/?q=pump")
        waiting = Seen(server.browser("ANNA"), "/?dataset=new_suppliers")

    assert "Items: last read from SAP" in page.text
    assert "Left out until read from SAP: New suppliers" in page.text
    assert "you have no access: Suppliers" in page.text
    assert (waiting.status, "sap-assets" in waiting.text + page.text) == (503, False)


def test_hits_say_when_meaning_is_still_being_indexed(site, sap, monkeypatch):
    monkeypatch.setattr(keywords, "LEAST_WAITING", 3)
    site.with_items(sap).read()
    with site.workspace() as workspace:
        for step in (render_documents, cut_chunks, keywords.publish_keywords):
            step(workspace)

    with serving(site) as server:
        holder = server.browser(None, by_oidc=False)
        assert "Still being prepared: Items" in Seen(holder, "/?q=item").text
        site.index()
        assert "Still being prepared" not in Seen(holder, "/?q=item").text


def test_no_text_from_sap_can_reorder_a_page_and_its_filter_still_works(site, sap):
    reversing = "\u202e0001"
    sap.update("Items", "00001", Name=f"Pump {reversing}", Plant=reversing)
    recipe = f'{ITEM_RECIPE}metadata = [{{ source = "Plant", key = "plant" }}]'
    site.with_items(sap, recipe=recipe).read()
    site.index()

    with serving(site) as server:
        holder = server.browser(None, by_oidc=False)
        hits, table = Seen(holder, "/?q=pump"), Seen(holder, "/?dataset=items")
        record = Seen(holder, hits.link("Pump"))
        [value] = table.tree.xpath("//*[contains(@value, '0001')]/@value")
        filtered = Seen(holder, f"/?dataset=items&is.plant={quote(value)}")

    for page in (hits, table, record):
        assert "Pump \ufffd0001" in page.text
        assert "\u202e" not in page.tree.text_content()
    assert filtered.rows == ["Pump \ufffd0001"]


NAMES = ["q", "sort", "hits", "page", "after", "typed", "is.kind", "from.price", "to.date", "ID"]
VALUES = ["de", "-price", "0", "²", "1e999", "9" * 200, "1.250", "0000", "9999-12-31", "\0", "%s"]


@settings(max_examples=40)
@given(
    st.sampled_from(["/", "/", "/download", "/records/items"]),
    st.lists(st.tuples(st.sampled_from(NAMES), st.sampled_from(VALUES)), max_size=3),
)
def test_no_address_makes_a_page_fail(server, path, parameters):
    asked = parameters if "records" in path else [("dataset", "items"), *parameters]

    assert server.browser("ANNA").get(path, params=asked).status_code < 500
