"""A tool that needs approval, and tells what it was called with."""

import tenter

worker = tenter.Worker("desk")


@worker.tool
def refund(amount: int, call: tenter.Call, note: str = "") -> dict:
    """Pays an amount back."""
    return {"paid": amount, "note": len(note), "approver": call.approver}


if __name__ == "__main__":
    worker.main()
