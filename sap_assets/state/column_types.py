"""Column types that take less room on disk than the values that queries put in and get out.

Both also read what format 1 stored in full, so an upgrade need not rewrite those rows.
"""

import sqlalchemy as sa

# JSON escapes control characters, so it never holds these.
_SEPARATOR, _TITLE = "\x1f", "\x1e"
# One more byte, so that the length is odd, which that of full precision never is.
_HALF = b"h"


class HalfVector(sa.TypeDecorator[bytes]):
    """The bytes of a float32 vector, stored at half precision."""

    impl = sa.LargeBinary
    cache_ok = True

    def process_bind_param(self, value: bytes | None, dialect: sa.Dialect) -> bytes | None:
        return value and _convert(value, "<f4", "<f2") + _HALF

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> bytes | None:
        return _convert(value[:-1], "<f2", "<f4") if value and len(value) % 2 else value


def _convert(vector: bytes, source: str, target: str) -> bytes:
    import numpy as np

    return np.frombuffer(vector, source).astype(target).tobytes()


class TemplatedJson(sa.TypeDecorator[str]):
    """JSON text, of which only the parts that fill the template's `%s` are stored.

    It comes back byte for byte, and JSON of another shape is stored whole. The second part is a
    title, which is left out where the third, the text, repeats it. Nothing is compressed, so a
    search of the file still shows whether a value was erased. A stored template must never change.
    """

    impl = sa.Text
    cache_ok = True

    def __init__(self, template: str) -> None:
        super().__init__()
        self.template = template
        self._start, *self._between, self._end = template.split("%s")

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        if not (value and value.startswith(self._start)):
            return value
        parts, rest = [], value.removeprefix(self._start)
        for fixed in self._between:
            part, _, rest = rest.partition(fixed)
            parts.append(part)
        if not rest.endswith(self._end):
            return value
        parts[2] = parts[2].replace(parts[1], _TITLE, 1)
        return _SEPARATOR.join([*parts, rest.removesuffix(self._end)])

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        if not value or _SEPARATOR not in value:
            return value
        parts = value.split(_SEPARATOR)
        parts[2] = parts[2].replace(_TITLE, parts[1])
        return self.template % tuple(parts)
