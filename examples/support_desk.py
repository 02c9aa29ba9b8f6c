"""A support desk that remembers each customer: python examples/support_desk.py ann "Please refund order 7"

Refunds over $100 wait for a person. The model is the one that TROUPEFLOW_MODEL names.
"""

import sys

from troupeflow import Agent, Approve, Handoff, Reject, Tool

ORDERS = {7: {"item": "tent", "dollars": 240}, 8: {"item": "rope", "dollars": 30}}


def look_up(order: int) -> dict:
    """What was bought in an order, and for how much."""
    return ORDERS[order]


def refund(order: int, dollars: int) -> str:
    """Pay money back to the customer."""
    return f"Refunded ${dollars} for order {order}."


careful_refund = Tool(refund, approve=lambda order, dollars: dollars > 100)
flow = Handoff(
    [
        Agent("triage", "Greet the customer, and hand the request to the right colleague."),
        Agent("billing", "You deal with payments and refunds.", tools=[look_up, careful_refund]),
        Agent("technician", "You solve problems with our products.", tools=[look_up]),
    ],
    name="desk",
)

if __name__ == "__main__":
    customer, message = sys.argv[1:]
    run = flow.run(message, thread=customer, checkpointer="desk.db")
    while run.pending:
        question = run.pending[0]
        allowed = input(f"Allow the refund {question.value}? [y/n] ").strip().lower() == "y"
        run.resume({question.id: Approve() if allowed else Reject("The manager said no.")})
    print(run.output)
