"""Which datasets a search covers. One that names none goes on without those that cannot answer."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from sap_assets.access.caller import Caller
from sap_assets.access.permitted import Access
from sap_assets.config import Dataset
from sap_assets.config.partial import UsableSettings
from sap_assets.errors import BadRequest, ConfigError, Forbidden, SapAssetsError
from sap_assets.index.open_index import OpenIndex
from sap_assets.index.results import Hits
from sap_assets.stores.filters import NOTHING

# Searches the datasets that an access was decided for.
Search: TypeAlias = Callable[[Access], Hits]


def select_datasets(settings: UsableSettings, names: str | Sequence[str] | None) -> list[Dataset]:
    """The dataset or datasets that a caller named, or all usable ones for None."""
    listed = [names] if isinstance(names, str) else names
    if listed is not None and not listed:
        raise BadRequest("The list of datasets is empty. Name one, or pass None for all of them.")
    if not settings.project.datasets:
        raise ConfigError(f"{settings.project.path.name} has no datasets. Add one and sync it.")
    return [settings.dataset(name) for name in dict.fromkeys(listed or settings.project.datasets)]


def search_available(
    index: OpenIndex, settings: UsableSettings, caller: Caller, search: Search, keys: Sequence[str]
) -> Hits:
    """Search every dataset that can answer, and say which could not. Raises if none can.

    A dataset that lacks one of `keys`, which the caller narrows by, has nothing to give.
    """
    every = select_datasets(settings, None)
    datasets = [d for d in every if all(key in d.recipe.filter_keys for key in keys)] or every
    errors: dict[str, SapAssetsError] = {}

    def leave_out_if(check: Callable[[Dataset], object], kind: type[SapAssetsError]) -> None:
        errors.update(_failures((d for d in datasets if d.name not in errors), check, kind))

    def access_to_the_rest() -> Access:
        access = caller.access(settings, [d for d in datasets if d.name not in errors], every)
        # A user who may see nothing gets an empty answer, as they would if all were well.
        rest = [n for n in access.datasets if access.user or access.condition(n) != NOTHING]
        if errors and not rest:
            raise next(iter(errors.values()))
        return access

    if caller.gives_no_filters:
        leave_out_if(lambda dataset: caller.access(settings, [dataset]), Forbidden)
    if len(datasets) > 1:  # The search itself makes this check, and raises the same error.
        leave_out_if(lambda dataset: index.live_generations([dataset.name]), SapAssetsError)
    errors |= {name: ConfigError(mistake) for name, mistake in settings.broken.items()}
    access = access_to_the_rest()
    try:
        return search(access).with_errors(errors | access.errors())
    except SapAssetsError as error:
        if isinstance(error, BadRequest) or len(access.datasets) == 1:
            raise
    # A store or a model has failed. Trying each dataset alone shows whose.
    leave_out_if(lambda d: search(caller.access(settings, [d], every)), SapAssetsError)
    access = access_to_the_rest()
    return search(access).with_errors(errors | access.errors())


def _failures(
    datasets: Iterable[Dataset], check: Callable[[Dataset], object], kind: type[SapAssetsError]
) -> dict[str, SapAssetsError]:
    """The error of this kind that `check` raises, for each dataset that has one."""
    failures = {}
    for dataset in datasets:
        try:
            check(dataset)
        except kind as error:
            failures[dataset.name] = error
    return failures
