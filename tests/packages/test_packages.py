"""The .deb, the wheel and a git URL, each on a bare system. `make test-install` runs these."""

import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import tomllib
import zipfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from urllib.request import ProxyHandler, build_opener
from zoneinfo import ZoneInfo

import pytest

from support.bare_system import BareSystem
from support.calls import Service, make_certificate
from support.orders import PIPELINE, as_lines, expected_tables, random_orders, read_tables
from support.pawl import ROOT
from support.postgres import free_port

DIST = Path(os.environ.get("PAWL_DIST") or ROOT / "build/dist")

# What auditwheel expects every system to have.
SYSTEM_LIBRARIES = {"c", "dl", "gcc_s", "m", "pthread", "resolv", "rt", "stdc++", "z"}

# Python's own sqlite3 and ssl share the process with the copies of those libraries in a wheel.
PYTHON_JOB = """
import sqlite3, ssl
import pawl

@pawl.function
def double(cents):
    ssl.create_default_context()
    return sqlite3.connect(":memory:").execute("SELECT 2 * ?", [cents]).fetchone()[0]

@pawl.handler
def doubler(context, order):
    context.emit(cents=context.call(double, order.cents))

pipeline = pawl.Pipeline("python.sql", state="python-state", handlers=[doubler], functions=[double])
pipeline.run(once=True)
print(*pipeline.query("SELECT count(*), sum(cents) FROM doubled")[0])
"""
DOUBLED = """
CREATE TABLE orders (account text, cents int) WITH (connector = 'file', path = 'few.jsonl');
CREATE TABLE doubled (cents int) WITH (handler = 'doubler', input = 'orders', key = 'account');
"""


@pytest.fixture
def system(tmp_path):
    return BareSystem(tmp_path / "root")


def check_live_totals(system, seed):
    """The main job: totals follow a file, through a kill, and the page is served meanwhile."""
    orders = random_orders(random.Random(seed), 0, 30_000, 100)
    port = free_port()
    with system.pawl() as pawl:
        pawl.write("orders.jsonl", as_lines(orders[:10_000]))
        assert "CREATE TABLE orders" in pawl.command("init", "orders.jsonl").stdout
        pawl.pipeline(PIPELINE)
        pawl.start()
        pawl.wait_for_records(10_000)
        assert read_tables(pawl) == expected_tables(orders[:10_000])
        pawl.append("orders.jsonl", as_lines(orders[10_000:20_000]))
        pawl.kill()
        pawl.start("--listen", str(port))
        pawl.append("orders.jsonl", as_lines(orders[20_000:]))
        pawl.wait_for_records(30_000)
        assert read_tables(pawl) == expected_tables(orders)
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/") as page:
            assert b"<html" in page.read()
        pawl.stop()
        pawl.verify()
        assert "exact" in pawl.command("demo").stdout


def check_python(system, seed):
    orders = random_orders(random.Random(seed), 0, 20, 3)
    files = {"job.py": PYTHON_JOB, "python.sql": DOUBLED, "few.jsonl": as_lines(orders)}
    for name, text in files.items():
        (system.root / "job" / name).write_text(text)
    assert system.shell("python job.py") == f"20 {2 * sum(order.cents for order in orders)}\n"


def check_each_library(system, postgres, kafka):
    """PostgreSQL and Kafka in, a call over TLS, a time zone, and SQLite out."""
    postgres.execute("CREATE TABLE names (id int PRIMARY KEY, name text)")
    postgres.execute("INSERT INTO names VALUES (1, 'ann')")
    moment = datetime(2024, 7, 1, 12, tzinfo=UTC)
    topic = kafka.topic()
    kafka.produce(topic, [{"id": 1, "at": moment.isoformat()}])
    certificate = make_certificate(system.root / "job")
    with system.pawl() as pawl, Service(certificate) as service:
        pawl.pipeline(f"""
            CREATE TABLE names () WITH (connector = 'postgres', url = '{postgres.url}');
            CREATE TABLE visits (id int, at timestamptz)
              WITH (connector = 'kafka', brokers = '{kafka.brokers}', topic = '{topic}');
            CREATE TABLE loud () WITH (connector = 'sqlite', path = 'out.db', table = 'loud');
            CREATE TABLE hours () WITH (connector = 'sqlite', path = 'out.db', table = 'hours');
            {service.function(ca_file=certificate.name)}
            INSERT INTO loud SELECT id, f(name) AS name FROM names;
            INSERT INTO hours
              SELECT extract(hour FROM at AT TIME ZONE 'Europe/Paris')::int AS hour FROM visits;""")
        assert "librdkafka" not in pawl.run_once("--state", "libraries-state").stderr
        pawl.command("drop", "--yes", "--state", "libraries-state")
    with closing(sqlite3.connect(system.root / "job/out.db")) as written:
        assert written.execute("SELECT name, hour FROM loud, hours").fetchall() == [
            ("ANN", moment.astimezone(ZoneInfo("Europe/Paris")).hour)
        ]


def test_the_deb(system, seed, postgres, kafka):
    [package] = DIST.glob("pawl_*.deb")
    system.shell("dpkg --purge tzdata")
    system.install(system.bring(package))
    assert system.shell("dpkg --verify pawl") == ""
    check_live_totals(system, seed)
    check_each_library(system, postgres, kafka)

    system.install("gcc", "libc6-dev", "pkgconf")
    printed = system.shell("""examples=/usr/share/doc/pawl/examples
        cc $examples/embedded.c $(pkg-config --cflags --libs pawl)
        ./a.out $examples/embedded.sql c-state 50""")
    assert f'"sum":{sum(number * 7 % 41 for number in range(1, 51))}}}' in printed

    system.install("systemd")
    assert system.shell("systemd-analyze verify --man=no pawl@totals.service") == ""

    system.shell("apt-get remove --yes pawl")
    assert system.shell("find /usr /etc -name '*pawl*'") == ""


def test_the_wheel(system, seed, postgres, kafka):
    [wheel] = DIST.glob("pawl-*manylinux*.whl")
    system.install("python3-venv")
    system.shell(f"""dpkg --purge --force-depends tzdata
        python3 -m venv /opt/venv
        pip install --no-index {system.bring(wheel)}""")
    assert not (system.root / "usr/share/zoneinfo").exists()
    check_live_totals(system, seed)
    check_python(system, seed)
    check_each_library(system, postgres, kafka)

    # Python has brought some of the same libraries, so running is not proof enough.
    loaded = system.shell("cd /opt/venv/lib/*/site-packages/pawl; ldd pawl *.so*")
    assert "not found" not in loaded
    assert {"c"} < set(re.findall(r"lib(\S+)\.so\S* => (?!/opt/venv)", loaded)) <= SYSTEM_LIBRARIES

    system.shell("pip uninstall --yes pawl")
    assert system.shell("find /opt/venv -name '*pawl*'") == ""


def test_the_wheel_has_the_licences_of_what_it_carries():
    [wheel] = DIST.glob("pawl-*manylinux*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    notices = {Path(name).name for name in names if "/licenses/" in name}
    assert {"LICENSE", "librdkafka.license", "libpg-query-dev", "LGPL-3", "SOURCES"} <= notices
    carried = re.findall(r"(?m)^pawl\.libs/(\S+)-[0-9a-f]{8}(\.\S+)", "\n".join(names))
    assert "libpq" in dict(carried)
    originals = [f"*/{stem}{ending}" for stem, ending in carried]
    owners = subprocess.check_output(["dpkg", "--search", *originals], text=True)
    assert {line.partition(":")[0] for line in owners.splitlines()} <= notices


def commit_the_source(repository):
    """As it is now, with what has not been committed here."""
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines():
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init"], ["add", "--all"], [*author, "commit", "--message", "Pawl"]):
        subprocess.run(["git", *step], cwd=repository, check=True, stdout=subprocess.DEVNULL)


def test_a_git_url(system, seed, postgres, kafka):
    """pip says what is missing, and that is enough. This one compiles all of Pawl."""
    commit_the_source(system.root / "srv/pawl")
    # Fetched outside, where pip knows its index. The last two are for a system without them.
    requires = tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]
    download = [sys.executable, "-m", "pip", "download", "--dest", system.root / "srv/index"]
    subprocess.run([*download, *requires, "cmake", "ninja"], check=True)
    system.install("python3-venv", "git")
    system.shell("python3 -m venv /opt/venv")
    install = "pip install --no-index --find-links /srv/index git+file:///srv/pawl"

    refusal = system.shell(install, succeeds=False)
    [missing] = re.findall(r"As root, run: apt-get update && apt-get install (.*)", refusal)
    assert {"gcc", "librocksdb-dev", "python3-dev"} <= set(missing.split())
    system.install(*missing.split())
    system.shell(f"{install}; rm -r /srv/pawl")

    check_live_totals(system, seed)
    check_python(system, seed)
    check_each_library(system, postgres, kafka)
