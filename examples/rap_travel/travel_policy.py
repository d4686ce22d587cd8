"""Accept or reject a travel. This service rejects a travel by setting it back to new."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from sap_assets import Leave, Propose

NEW, BOOKED = "N", "B"
BUDGETS = {"EUR": Decimal(5000), "USD": Decimal(5500)}


def review_travel(travel: Mapping[str, Any]) -> Propose | Leave:
    """Accept a new travel that is within its currency's budget. Reject a booked travel that is
    over it. Leave all others to a person."""
    price, currency, status = travel["TotalPrice"], travel["CurrencyCode"], travel["Status"]
    if (budget := BUDGETS.get(currency)) is None:
        return Leave(f"There is no budget in {currency}.")
    side = "within" if price <= budget else "over"
    reason = f"{price:,} {currency} is {side} the budget of {budget:,}."
    if status == NEW and price <= budget:
        return Propose("setToBooked", reason, effect={"Status": BOOKED})
    if status == BOOKED and price > budget:
        return Propose("setToNew", reason, effect={"Status": NEW})
    return Leave(f"Its status is {status}, and {reason}")
