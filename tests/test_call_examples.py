"""The examples that call a model, against a service that plays the model and the shop."""

import json
import random
from collections import Counter

import pytest

from support.calls import Reply, as_json
from support.pawl import BINARY, ROOT

EXAMPLES = ROOT / "examples"


@pytest.fixture(autouse=True)
def environment(pawl, service):
    pawl.env |= {
        "OPENAI_BASE_URL": f"{service.url}/v1",
        "OPENAI_API_KEY": "key",
        "MODEL": "small",
        "SHOP_URL": service.url,
        "TICKETS": str(pawl.folder / "tickets.csv"),
        "QUESTIONS": str(pawl.write("questions.csv", "customer,question\n")),
        "HANDLERS": str(BINARY.parent),
    }


def messages_of(request):
    assert request.path == "/v1/chat/completions"
    assert (request.headers["authorization"], request.json["model"]) == ("Bearer key", "small")
    assert [message["role"] for message in request.json["messages"][:2]] == ["system", "user"]
    return request.json["messages"]


def completion(**message):
    return as_json({"choices": [{"index": 0, "message": {"role": "assistant", **message}}]})


def test_tickets(pawl, service):
    answers = {"Charged twice": "billing", "It crashes": "Bug.", "Hello": "Hi!", "Slow": "bug"}
    service.answer = lambda request: completion(content=answers[messages_of(request)[1]["content"]])
    pawl.write("tickets.csv", "id,subject,status\n1,Charged twice,open\n2,It crashes,open\n")
    pawl.append("tickets.csv", "3,Hello,open\n")
    backlog = "SELECT * FROM backlog ORDER BY label"
    pawl.command("run", EXAMPLES / "tickets.sql", "--once")
    assert pawl.query(backlog) == [("billing", "1"), ("bug", "1"), ("other", "1")]

    pawl.append("tickets.csv", "1,Charged twice,closed\n3,Slow,open\n")
    pawl.command("run", EXAMPLES / "tickets.sql", "--once")
    assert pawl.query(backlog) == [("bug", "2")]
    assert len(service.requests) == 4


def use_tools(name, orders):
    return completion(
        content=None,
        tool_calls=[
            {
                "id": f"{name}-{order}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps({"order": order})},
            }
            for order in orders
        ],
    )


def play(request):
    """The model looks up the orders that a question lists, refunds the lost ones, and reports."""
    if request.path == "/find_order":
        return as_json({"lost": int(request.json["order"]) % 3 > 0})
    if request.path == "/refund":
        return as_json({"refunded": request.json["order"]})
    messages = messages_of(request)
    assert [tool["function"]["name"] for tool in request.json["tools"]] == ["find_order", "refund"]
    orders = messages[1]["content"].split()
    found = {m["tool_call_id"]: json.loads(m["content"]) for m in messages if m["role"] == "tool"}
    if not found:
        return use_tools("find_order", orders)
    lost = [order for order in orders if found[f"find_order-{order}"]["lost"]]
    if len(found) == len(orders):
        return use_tools("refund", lost)
    return completion(content=" ".join(found[f"refund-{order}"]["refunded"] for order in lost))


def test_the_agent_resumes_after_kills_and_refunds_once(pawl, service, seed, rounds):
    rng = random.Random(seed)
    service.answer = play
    answers, refunds = [], Counter()
    for kill in range(8 * rounds):
        for first in range(9 * kill, 9 * kill + 9, 3):
            customer, lost = f"c{rng.randrange(4)}", [str(first + 1), str(first + 2)]
            pawl.append("questions.csv", f"{customer},{first} {' '.join(lost)}\n")
            answers.append((customer, f"{first} {' '.join(lost)}", " ".join(lost)))
            refunds.update((customer, order) for order in lost)
        goal = rng.randint(len(service.effects) + 1, 8 * len(answers))
        process = pawl.spawn("run", EXAMPLES / "agent.sql")
        service.wait_until(lambda goal=goal: len(service.effects) >= goal)
        process.kill()
    pawl.command("run", EXAMPLES / "agent.sql", "--once")

    assert sorted(pawl.query("SELECT * FROM answers")) == sorted(answers)
    paid = [request.json for request in service.requests if request.path == "/refund"]
    assert Counter((refund["customer"], refund["order"]) for refund in paid) == refunds
    # Three turns of the model, three orders looked up, and two refunds.
    assert len(service.effects) == 8 * len(answers)


def test_the_agent_runs_its_tools_side_by_side(pawl, service):
    service.answer = play
    lookups = service.hold(where=lambda request: request.path == "/find_order")
    pawl.append("questions.csv", "ann,1 2 3\n")
    process = pawl.spawn("run", EXAMPLES / "agent.sql", "--once")
    lookups.wait(3)
    lookups.release()
    process.wait()
    assert pawl.query("SELECT answer FROM answers") == [("1 2",)]


def test_the_agent_tells_the_model_what_went_wrong_and_gives_up_in_the_end(pawl, service):
    wishes = [use_tools("refund", ["1"]), use_tools("chat", ["1"]), use_tools("refund", [None])]

    def misbehave(request):
        if request.path == "/refund":
            return Reply(403, b"not your order")
        return wishes[min(len(messages_of(request)) // 2 - 1, 2)]

    service.answer = misbehave
    pawl.append("questions.csv", "ann,Refund everything\n")
    pawl.command("run", EXAMPLES / "agent.sql", "--once")
    assert pawl.query("SELECT answer LIKE '%colleague%' FROM answers") == [("t",)]
    paths = Counter(request.path for request in service.requests)
    assert paths == {"/v1/chat/completions": 8, "/refund": 1}
    told = [m["content"] for m in messages_of(service.requests[-1]) if m["role"] == "tool"]
    assert "not your order" in told[0] and all("Not run" in words for words in told[1:])
