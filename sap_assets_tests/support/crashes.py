"""Stop a sync dead at a chosen write."""

from contextlib import contextmanager, suppress
from itertools import count
from unittest import mock

from sap_assets.embedding.embedder import Embedder
from sap_assets.state.database import State
from sap_assets.stores.edge import EdgeCollection

# In a first load, it follows the commits of the schema, origins, settings and the read's start.
FIRST_PAGE = 4


class Crash(BaseException):
    """Not an Exception, so that no handler can tidy up after it."""


@contextmanager
def crash_at_commit(number, *, after):
    """Just before or just after the state database's nth commit, counted from 0."""
    write, commits = State.write, count()

    @contextmanager
    def dying(state):
        is_fatal = next(commits) == number
        with write(state) as db:
            yield db
            if is_fatal and not after:
                raise Crash
        if is_fatal:
            raise Crash

    with mock.patch.object(State, "write", dying), suppress(Crash):
        yield


@contextmanager
def crash_at_upsert(*, after, method="write"):
    """Just before or just after the first write to Qdrant, or the first `add_vectors`."""
    write = getattr(EdgeCollection, method)

    def dying(*arguments):
        if after:
            write(*arguments)
        raise Crash

    with mock.patch.object(EdgeCollection, method, dying), suppress(Crash):
        yield


@contextmanager
def crash_after_embedding(*, batches):
    """When the model is given one more batch than this."""
    embed, calls = Embedder.embed, count()

    def dying(embedder, texts):
        if next(calls) == batches:
            raise Crash
        return embed(embedder, texts)

    with mock.patch.object(Embedder, "embed", dying), suppress(Crash):
        yield
