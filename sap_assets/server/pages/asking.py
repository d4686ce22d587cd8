"""What the search page and the download share: the dataset that an address names."""

from starlette.requests import Request

from sap_assets.errors import NotFound
from sap_assets.index.catalog import MAX_COMMON_VALUES, Catalog, DatasetInfo
from sap_assets.server.caller import Caller
from sap_assets.server.language import LANGUAGES, Language, language_of
from sap_assets.server.pages.columns import columns_of
from sap_assets.server.pages.filters import FilterForm
from sap_assets.server.pages.query import Query


def dataset_in(catalog: Catalog, name: str) -> DatasetInfo:
    """Raises the reason if the caller cannot ask this dataset."""
    for dataset in catalog:
        if dataset.name == name:
            return dataset
    raise catalog.errors.get(name) or NotFound("There is no such dataset.")


def filter_form(request: Request, caller: Caller, query: Query) -> FilterForm:
    """The filters of the query's dataset, with the values among the caller's records."""
    language, columns = language_of(request), []
    if query.dataset:
        catalog = caller.datasets(query.dataset, common_values=MAX_COMMON_VALUES)
        columns = columns_of(dataset_in(catalog, query.dataset), caller.searcher.project, language)
    # The form names its language, so that its address is read alike in any other browser.
    typed = request.query_params.get("typed")
    return FilterForm(query, columns, language, Language(typed) if typed in LANGUAGES else None)
