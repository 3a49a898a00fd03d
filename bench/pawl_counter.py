"""Counts each account's orders, and emits the count whenever it reaches a multiple of 100."""

from pathlib import Path

import pawl


@pawl.handler
def count(context: pawl.Context, order: pawl.Row) -> None:
    context.state["orders"] = orders = context.state.get("orders", 0) + 1
    if orders % 100 == 0:
        context.emit(context.key, orders)


pawl.Pipeline(Path(__file__).with_suffix(".sql"), handlers=[count]).run(once=True)
