"""The language of a page: its words, numbers and dates.

Messages are written in English. Their German is in the gettext files of `locales/de`.
"""

import gettext
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import MAX_PREC, Decimal, localcontext
from functools import cache
from io import BytesIO
from pathlib import Path

from babel import dates, negotiate_locale, numbers
from babel.messages import Catalog, mofile, pofile
from starlette.requests import HTTPConnection

LANGUAGES = ("en", "de")
LOCALES = Path(__file__).with_name("locales")


@dataclass(frozen=True)
class Language:
    code: str

    def gettext(self, message: str, **values: object) -> str:
        """Translate a message, and fill in its `%(name)s` placeholders."""
        return translations(self.code).gettext(message) % values

    def ngettext(self, singular: str, plural: str, count: int, **values: object) -> str:
        """Translate the form that fits `count`, which fills in `%(num)s`."""
        message = translations(self.code).ngettext(singular, plural, count)
        return message % {"num": self.number(count), **values}

    def number(self, value: Decimal | float, decimals: int = 0) -> str:
        """Format a number with at least `decimals` places. It is never rounded."""
        pattern = "#,##0." + "0" * decimals if decimals else "#,##0"
        # SAP's decimals have more digits than Python's default precision.
        with localcontext(prec=MAX_PREC):
            return numbers.format_decimal(value, pattern, self.code, decimal_quantization=False)

    def day(self, value: date) -> str:
        return dates.format_date(value, "medium", self.code)

    def moment(self, value: datetime) -> str:
        """Format a date and time, with the name of its time zone if it has one."""
        return f"{self.day(value)}, {value:%H:%M %Z}".rstrip()

    def ago(self, value: datetime) -> str:
        """Say how far a time is from now, as in "5 minutes ago" or "in 2 days"."""
        distance = value - datetime.now(UTC)
        if abs(distance.total_seconds()) < 60:
            return self.gettext("just now")
        return dates.format_timedelta(distance, threshold=1, add_direction=True, locale=self.code)


def language_of(request: HTTPConnection) -> Language:
    """Choose the first language that we have from the browser's list, or else English."""
    entries = request.headers.get("accept-language", "").split(",")
    preferred = [entry.partition(";")[0].strip().lower() for entry in entries]
    return Language(negotiate_locale(preferred, LANGUAGES, sep="-") or "en")


@cache
def translations(code: str) -> gettext.GNUTranslations:
    """Merge a language's files. English has none."""
    catalog = Catalog(locale=code, fuzzy=False)
    for path in sorted(LOCALES.glob(f"{code}/*.po")):
        with path.open("rb") as file:
            for message in pofile.read_po(file, locale=code, abort_invalid=True):
                if message.id:
                    catalog[message.id] = message
    compiled = BytesIO()
    mofile.write_mo(compiled, catalog)
    return gettext.GNUTranslations(BytesIO(compiled.getvalue()))
