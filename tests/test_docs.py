"""The manual's examples and links. docs/development.md says how to mark an example."""

import errno
import json
import os
import re
import shlex
import sys
from contextlib import closing
from functools import cache

import pytest

from support.faults import Faults
from support.manual import PAGES, Shell, anchors_of, blocks_of, commands_of, links_of, shows
from support.pawl import BINARY, ROOT, wait_for
from support.postgres import free_port
from support.python import spawn_python

SUPPLIED = (ROOT / "tests/docs/tables.sql").read_text().splitlines()[1:]
ADDRESS = re.compile(r"://(?:[^/\s@'\"]*@)?([^/\s'\"]+)|\b([a-z][\w.-]*:\d{4,5}|[\d.]{7,}:\d+)\b")
ONLY_LOOKS = re.compile(r"(\S*/)?(pawl (query|status|tail)|curl|cat|ls) [^>]*$|pawl status$")

ORDERS = "(id bigint PRIMARY KEY, account text, status text, amount numeric(12,2))"
TOTALS = """CREATE MATERIALIZED VIEW totals AS
    SELECT account, count(*) AS orders, sum(amount) AS revenue FROM orders GROUP BY account;"""


class Reader:
    """Follows one page from top to bottom, in a folder of its own."""

    def __init__(self, pawl, request, scratch):
        self.pawl = pawl
        self.fixture = request.getfixturevalue
        self.scratch = scratch
        self.ports = {}
        self.hosts = set()
        self.commands = []
        self.printed = lambda: ""
        self._shell = None
        request.addfinalizer(lambda: self._shell and self._shell.close())
        pawl.state = pawl.folder / "pawl-state"
        (pawl.folder / "build").symlink_to(BINARY.parent)
        (pawl.folder / "include").symlink_to(ROOT / "include")
        path = [BINARY.parent, os.path.dirname(sys.executable), os.environ["PATH"]]
        pawl.env |= {"PATH": ":".join(map(str, path)), "PAWL_STATE": "", "no_proxy": "*"}
        pawl.env |= {"API_KEY": "key", "KAFKA_PASSWORD": "password", "ORDERS": "orders"}

    @property
    def shell(self):
        self._shell = self._shell or Shell(self.pawl, self.scratch)
        return self._shell

    # The hosts that the manual names become servers of the test's own.

    def ours(self, address):
        self.hosts |= {in_url or bare for in_url, bare in ADDRESS.findall(address)}
        return address

    def shop(self):
        shop = self.fixture("postgres")
        if not shop.value("SELECT to_regclass('orders')"):
            shop.execute(f"""
                CREATE SCHEMA sales;
                CREATE TABLE orders {ORDERS}; CREATE TABLE sales.orders {ORDERS};
                CREATE TABLE sales.accounts (id int PRIMARY KEY);
                INSERT INTO orders VALUES (1, 'ann', 'paid', 12.5)""")
        return self.ours(shop.url)

    def with_own_ports(self, text):
        def own_port(match):
            return self.ours(f"127.0.0.1:{self.ports.setdefault(match[1], free_port())}")

        return re.sub(r"(?:127\.0\.0\.1|localhost):(\d+)", own_port, text)

    def localize(self, text):
        text = self.with_own_ports(text)
        for pattern, address in {
            r"postgres://app@db1/shop|\$\{SHOP_URL\}": self.shop,
            r"postgres://app@db2/shop|\$\{TARGET_URL\}": lambda: self.fixture("target").url,
            r"kafka-?1:909\d": lambda: self.fixture("kafka").brokers,
            r"(?<=cluster_name=)\w+": lambda: self.fixture("kafka").name("cluster"),
        }.items():
            text = re.sub(pattern, lambda _: self.ours(address()), text)  # noqa: B023
        strangers = {in_url or bare for in_url, bare in ADDRESS.findall(text)} - self.hosts
        assert not strangers, "an example may contact only what the test has set up"
        return text

    # One method for each kind of block.

    def follow(self, block, later):
        if block.tested_by:
            return self.leave_to_its_test(block)
        if block.file_name:
            self.pawl.write(block.file_name, self.localize(block.text))
            stem = re.split(r"[./]", block.file_name)[0]
            assert any(stem in each.text for each in later), "no later block uses this file"
            return None
        kind = "_".join([block.language, *block.words])
        assert hasattr(self, f"block_{kind}"), f'nothing checks a block of the kind "{kind}"'
        return getattr(self, f"block_{kind}")(block.text)

    def leave_to_its_test(self, block):
        assert block.tested_by in names_of_tests()
        if block.language == "sh":
            self.block_sh_slow(block.text)

    def block_sh_slow(self, text):
        for command in commands_of(text):
            words = shlex.split(command.partition("\n")[0].rstrip("\\"), comments=True)
            if words[:1] == ["pawl"] and not set(words) & set("|&<>"):
                self.pawl.command("--help", *words[1:])
            for target in words[1:] if words[:1] == ["make"] else []:
                assert "=" in target or f"\n{target}:" in (ROOT / "Makefile").read_text()

    def block_sh(self, text, expect_success=True):
        self.commands = commands_of(self.localize(text))
        outcomes = [self.shell.type(command) for command in self.commands]
        self.printed = lambda: "".join(output.read_text() for _, output in outcomes)
        assert all(status == 0 for status, _ in outcomes) == expect_success, self.printed()

    def block_sh_fails(self, text):
        self.block_sh(text, expect_success=False)

    def block_text_output(self, shown):
        def is_shown():
            if shows(self.with_own_ports(shown), self.printed()):
                return True
            # A running pipeline may not have got that far yet.
            looks = all(ONLY_LOOKS.match(command) for command in self.commands)
            assert self.commands and (looks or self.commands[-1].endswith("&")), self.printed()
            if looks:
                outputs = [self.shell.type(command)[1] for command in self.commands]
                self.printed = lambda: "".join(output.read_text() for output in outputs)
            return False

        wait_for(is_shown, lambda: f"it printed:\n{self.printed()}")

    def block_text_figure(self, text):
        assert not re.search(r"(?m)^(pawl|hint): |^\$ ", text), "this is output, not a figure"

    def block_json(self, text):
        json.loads(text)

    def block_sql(self, text):
        statements = [each for each in re.split(r";\s*\n", text.strip() + "\n") if each.strip()]
        for i, statement in enumerate(statements):
            if re.match(r"\s*(SELECT|WITH)\b", statement):
                statements[i] = f"CREATE MATERIALIZED VIEW query_{i} AS {statement}"
        supplied = [
            statement
            for statement in SUPPLIED
            if re.search(rf"\b{(name := re.findall(r'[a-z_]+', statement)[0])}\b", text)
            and not re.search(rf"CREATE (TABLE|FUNCTION) {name}\b", text)
        ]
        self.pawl.write("example.sql", self.localize("\n".join(supplied) + ";\n".join(statements)))
        plan = self.pawl.command("check", "example.sql", "--state", self.scratch / "none").stdout
        self.commands, self.printed = [], lambda: plan

    def block_sql_postgres(self, text):
        connection = self.fixture("postgres").connection
        with connection.transaction(force_rollback=True):
            connection.execute("CREATE ROLE pawl_writer")
            connection.execute(text)

    def block_c(self, text):
        if not re.search(r"(?m)^{", text):
            text = f"void fragment(void)\n{{\n{text}}}\n"
        if "#include" not in text:
            text = f'#include "{ROOT}/tests/docs/fragment.h"\n{text}'
        source = self.pawl.write("example.c", text)
        warnings = ["-Wall", "-Werror", "-Wno-unused-result", "-Wno-unused-function"]
        self.pawl.spawn_program("cc", "-c", "-Iinclude", *warnings, source).wait()

    def block_python(self, text):
        script = self.pawl.write("example.py", self.localize(text))
        result = spawn_python(self.pawl, script).wait()
        self.commands, self.printed = [], lambda: result.stdout

    def block_python_test(self, text):
        defined = {"Faults": Faults, "errno": errno}
        exec(text, defined)
        [test] = [value for name, value in defined.items() if name.startswith("test_")]
        test(self.pawl.another(test.__name__))


@cache
def names_of_tests():
    sources = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    return set(re.findall(r"(?m)^def (test_\w+)", sources))


# What a page takes for granted.


def totals_from_files(reader):
    reader.pawl.write("orders/1.jsonl", '{"id":1,"account":"ann","status":"paid","amount":2}\n')
    source = "WITH (connector = 'file', path = 'orders/*.jsonl')"
    reader.pawl.write("totals.sql", f"CREATE TABLE orders {ORDERS} {source}; {TOTALS}")
    reader.pawl.command("run", "totals.sql", "--once")


def totals_from_postgres(reader):
    source = f"WITH (connector = 'postgres', url = '{reader.shop()}')"
    reader.pawl.write("totals.sql", f"CREATE TABLE orders () {source}; {TOTALS}")
    reader.pawl.command("run", "totals.sql", "--once")


def totals_from_kafka(reader):
    kafka = reader.fixture("kafka")
    source = f"WITH (connector = 'kafka', brokers = '{kafka.brokers}', topic = '{kafka.topic()}')"
    reader.pawl.write("totals.sql", f"CREATE TABLE orders {ORDERS} {source}; {TOTALS}")


def some_orders(reader):
    reader.pawl.write("orders/1.jsonl", '{"id":1,"account":"ann","status":"paid","amount":2}\n')


SETUPS = {
    "README": some_orders,
    "backups": totals_from_files,
    "clusters": totals_from_kafka,
    "commands": totals_from_postgres,
    "monitoring": totals_from_files,
    "postgres": totals_from_postgres,
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_work(page, pawl, request, tmp_path_factory):
    reader = Reader(pawl, request, tmp_path_factory.mktemp("printed"))
    if page.stem in SETUPS:
        SETUPS[page.stem](reader)
    blocks = blocks_of(page.name, page.read_text())
    for i, block in enumerate(blocks):
        print(block.place)
        reader.follow(block, blocks[i + 1 :])


@pytest.mark.parametrize(
    "example",
    [
        "```\npawl status\n```",
        "```ruby\nputs 1\n```",
        "```sh\npawl staus\n```",
        "```sh\necho one\n```\n```text output\ntwo\n```",
        "```sh\necho postgres://app@db3/shop\n```",
        "```sh tested=test_that_is_missing\nls\n```",
        "```sh tested=test_the_examples_work\npawl run a.sql --onse\n```",
        "```sql\nSELECT amout FROM orders\n```",
        "```csv unused.csv\na\n```",
        "```c\npawl_pipeline_run(feed);\n```",
        "```python\n1 / 0\n```",
    ],
)
def test_a_wrong_example_is_noticed(example, pawl, request, tmp_path_factory):
    reader = Reader(pawl, request, tmp_path_factory.mktemp("printed"))
    *right, wrong = blocks_of("example", example)
    for block in right:
        reader.follow(block, [])
    with pytest.raises(AssertionError):
        reader.follow(wrong, [])


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for link in links_of(page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if "://" not in link and not (
                target.exists() and (not anchor or anchor in anchors_of(target.read_text()))
            ):
                broken.append(f"{page.name}: {link}")
    assert not broken


def test_the_readme_lists_every_page():
    listed = {link.partition("#")[0] for link in links_of(PAGES[0].read_text())}
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= listed


def test_operations_quotes_what_pawl_says():
    code = "".join(path.read_text() for path in ROOT.glob("src/**/*.c"))
    said = re.sub(r'"\s*(PRI\w+)?\s*"', "", code.replace('\\"', "\0")).replace("\0", '"')
    page = (ROOT / "docs/operations.md").read_text()
    tables = re.findall(r"(?m)^\| The message says .*\n((?:\|.*\n)+)", page)
    cells = re.findall(r"(?m)^\|([^|]*)", "".join(tables))
    parts = [part for quote in re.findall("`(.*?)`", "".join(cells)) for part in quote.split("...")]
    assert parts and [part for part in parts if part.strip() not in said] == []


def test_a_shell_that_is_closed_leaves_nothing_running(pawl, tmp_path):
    pawl.pipeline("CREATE TABLE t (n int) WITH (connector = 'file', path = '*.csv');")
    with closing(Shell(pawl, tmp_path)) as shell:
        shell.type(f"( {pawl.binary} run pipeline.sql & )")
        pawl.wait_until(lambda status: status["state"] == "running")
    pawl.wait_until(lambda status: status["state"] == "stopped")
