"""Read an amount as a person types it, and write it so that it cannot be misread."""

import re
from decimal import Decimal

from sap_assets.server.language import Language

# The decimal mark and the group marks.
_MARKS = {"en": (".", ", '\u2019"), "de": (",", ". '\u2019")}
# Three decimals to some readers, and a thousands group to others.
_AMBIGUOUS = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")


def read_amount(typed: str, language: Language) -> Decimal | None:
    """Read a number in the page's notation, or in the other if only that fits. None if unclear.

    German takes 1.250 for 1250, and so does English 1,250. The reverse is refused, since whoever
    types 10.000 into an English page is as likely to mean ten thousand as ten.
    """
    text = " ".join(typed.replace("\u2212", "-").split())
    # SAP writes the minus last, and a price tag has 5,- for 5,00.
    text = re.sub(r"^([0-9].*[0-9])-$", r"-\1", re.sub(r"(?<=[0-9])([.,])-$", r"\g<1>00", text))
    text = re.sub(r"^(-?)(?=[.,])", r"\g<1>0", text)
    own = _MARKS[language.code]
    if _AMBIGUOUS.fullmatch(text) and own[0] in text:
        return None
    for decimal, groups in (own, *_MARKS.values()):
        whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{3}})+"
        if match := re.fullmatch(rf"([+-]?(?:{whole}))(?:[{decimal}]([0-9]+))?", text):
            digits = re.sub(f"[{groups}]", "", match[1])
            return Decimal(f"{digits}.{match[2] or ''}")
    return None


def unambiguous(number: str) -> str:
    """Add a zero to exactly three decimals, which would look like a thousands group."""
    return f"{number}0" if _AMBIGUOUS.fullmatch(number) else number


def write_amount(amount: Decimal, language: Language) -> str:
    """Write an amount so that `read_amount` gives it back in either language."""
    # The decimals also show how a typed 1.250 was read.
    return unambiguous(language.number(amount, 2))
