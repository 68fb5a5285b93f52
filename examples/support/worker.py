"""The shop's tools, over a few orders that are kept in memory."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

import tenter

worker = tenter.Worker("shop")


@dataclass
class Refund:
    reference: str
    amount: float
    approver: str | None


@dataclass
class Order:
    customer: str
    charges: list[tuple[str, float]]
    refunds: list[Refund] = field(default_factory=list)


ORDERS = {
    1001: Order("C-1042", [("kettle", 45), ("shipping", 6), ("shipping", 6)]),
    1002: Order("C-1042", [("floor lamp", 240), ("shipping", 15)]),
    1003: Order("C-2077", [("kettle", 45)]),
}
MANUALS = {
    "lamp": "A lamp that flickers with a second bulb too has a faulty socket. Unplug it. A cracked shade is no danger.",
    "kettle": "A kettle that switches off early needs descaling. One that leaks is faulty.",
}


def order_of(call: tenter.Call, number: int) -> Order:
    # No model can set a label, so no model can be talked into another customer's order.
    order = ORDERS.get(number)
    if order is None or order.customer != call.labels.get("customer"):
        raise tenter.Failure("params", "unknown_order", f"this customer has no order {number}")
    return order


@worker.tool(idempotent=True)
async def look_up_order(order: int, call: tenter.Call) -> Order:
    """Gives an order's charges and refunds, in dollars."""
    return order_of(call, order)


@worker.tool(idempotent=True)
async def search_manuals(product: str) -> list[str]:
    """Gives what the manuals say about a product's faults."""
    return [text for name, text in MANUALS.items() if name in product.lower()]


@worker.tool
async def refund(order: int, amount: Annotated[float, Field(gt=0)], call: tenter.Call) -> Refund:
    """Pays back an amount of an order, in dollars."""
    found = order_of(call, order)
    left = sum(price for _, price in found.charges) - sum(earlier.amount for earlier in found.refunds)
    if amount > left:
        raise tenter.Failure("params", "too_much", f"only {left:g} dollars of this order are left to refund")
    found.refunds.append(Refund(f"R-{order}-{len(found.refunds) + 1}", amount, call.approver))
    return found.refunds[-1]


if __name__ == "__main__":
    worker.main()
