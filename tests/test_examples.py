"""The examples, as their comments say to run them."""

import random

from support.pawl import BINARY, ROOT

EXAMPLES = ROOT / "examples"
BUILD = BINARY.parent


def test_sessions(pawl):
    clicks = ["ann,10:00", "bob,10:05", "ann,10:20", "ann,10:50", "bob,10:51", "eve,11:30"]
    lines = "".join(click.replace(",", ",2026-01-01 ") + "\n" for click in clicks)
    variables = {
        "CLICKS": str(pawl.write("clicks.csv", "visitor,at\n" + lines)),
        "HANDLERS": str(BUILD),
    }
    pawl.command("run", EXAMPLES / "sessions.sql", "--once", env=variables)
    assert pawl.query("SELECT visitor, clicks FROM sessions ORDER BY first_click") == [
        ("ann", "2"),
        ("bob", "1"),
        ("ann", "1"),
        ("bob", "1"),
    ]
    assert pawl.query("SELECT * FROM daily") == [("2026-01-01", "4", "00:05:00")]


def test_fraud(pawl):
    payments = pawl.write("payments.csv", "account,amount\na,0.50\nb,900\na,700.25\na,800\n")
    variables = {"PAYMENTS": str(payments), "HANDLERS": str(BUILD)}
    pawl.command("run", EXAMPLES / "fraud.sql", "--once", env=variables)
    assert pawl.query("SELECT * FROM alerts") == [("a", "700.25")]


def test_the_harness_leaves_nothing_behind(pawl):
    result = pawl.spawn_program(BUILD / "fraud_test", env={"TMPDIR": str(pawl.folder)}).wait()
    assert result.stdout == "passed\n"
    assert list(pawl.folder.iterdir()) == []


def test_rows_that_a_program_pushed_cannot_fill_a_view(pawl):
    def run(added, count, expect=0):
        pawl.pipeline((EXAMPLES / "embedded.sql").read_text() + added)
        return pawl.spawn_program(BUILD / "embedded", "pipeline.sql", pawl.state, count).wait(
            expect
        )

    new = "CREATE MATERIALIZED VIEW {0}_copy AS SELECT * FROM {0};"
    run("", "10")
    assert "only the program that pushed" in run(new.format("readings"), "20", expect=1).stderr
    assert pawl.query("SELECT readings FROM summary") == [("10",)]
    run(new.format("summary"), "20")
    assert pawl.query("SELECT readings FROM summary_copy") == [("20",)]


def test_the_embedded_program_resumes_after_kills(pawl, seed):
    rng = random.Random(seed)
    program = (BUILD / "embedded", EXAMPLES / "embedded.sql", pawl.state)
    durable = 0
    for _ in range(3):
        process = pawl.spawn_program(*program, str(10**15))
        goal = durable + rng.randrange(1, 50_000)
        pawl.wait_until(
            lambda now, goal=goal: (
                now["sources"][0]["splits"][:1]
                and now["sources"][0]["splits"][0]["committed"] >= goal
            )
        )
        process.kill()
        durable = pawl.status()["sources"][0]["splits"][0]["committed"]

    count = durable + 1000
    whole_cycles, rest = divmod(count, 41)
    total = whole_cycles * sum(range(41)) + sum(n * 7 % 41 for n in range(1, rest + 1))
    assert pawl.spawn_program(*program, str(count)).wait().stdout.splitlines() == [
        f"resuming after reading {durable}",
        f'{{"readings":{count},"sum":{total}}}',
    ]
    assert pawl.query("SELECT count(*) FROM records WHERE degrees = 40") == [("10",)]
    pawl.verify()
