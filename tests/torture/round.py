"""One random pipeline, from its first run through edits and faults to its last."""

import random
from collections import Counter
from contextlib import ExitStack
from functools import cached_property

from support.calls import Service
from support.changelog import Follower
from support.disk import Disk
from support.pawl import Pawl
from support.postgres import Database, Server
from support.random_changes import DELETING, counted
from torture.callee import Callee
from torture.inputs import Inputs
from torture.relations import Relation, Relations
from torture.runner import Runner
from torture.schedule import Run, draw_stage
from torture.sinks import FOLDER, Copy, FileSink, PostgresSink, Sink, SqliteSink

STAGES = 4
PLACES = ["state/checkpoint*", "state/run*", "state/tables/*", "state/outboxes/*", f"{FOLDER}/*"]


def assert_same(name: str, actual: Counter[str], expected: Counter[str]) -> None:
    missing, extra = list((expected - actual).elements()), list((actual - expected).elements())
    assert not missing and not extra, f"{name} lacks {missing[:9]}, and has too many of {extra[:9]}"


class Round:
    """It has stages. Each edits the pipeline, runs it under faults, and then compares everything.
    `story` tells what has been done so far, and `counts` what has struck and been compared."""

    def __init__(self, seed: int, pawl: Pawl, server: Server) -> None:
        self.seed, self.rng, self.pawl, self.server = seed, random.Random(seed), pawl, server
        self.story: list[str] = []
        self.counts: Counter[str] = Counter()
        self._relations: list[Relation] = []
        self._sinks: list[Sink] = []
        self._copies = list(DELETING)
        self._follower: Follower | None = None
        self._has_checkpoint = False

    def play(self) -> None:
        """An exception gets a note with the story, and how to replay it."""
        try:
            self._play()
        except Exception as failure:
            failure.add_note("\n".join([f"Round {self.seed}, in {self.pawl.folder}:", *self.story]))
            failure.add_note(f'Replay: make torture ARGS="--seed {self.seed} --rounds 1"')
            raise

    def _play(self) -> None:
        with ExitStack() as self._cleanup:
            self.postgres = self._cleanup.enter_context(self.server.database())
            self.callee = Callee(self._cleanup.enter_context(Service()), self.postgres)
            self._cleanup.enter_context(self.pawl)
            self.pawl.env["no_proxy"] = "*"
            (self.pawl.folder / FOLDER).mkdir()
            self.disk = Disk(self.pawl, "state", FOLDER)
            for additions, runs in self._draw():
                arguments = self._edit(additions)
                for run in runs:
                    self._run(run, arguments)
                self._compare()
            self.counts.update(rounds=1, calls=self.callee.calls)

    @cached_property
    def target(self) -> Database:
        return self._cleanup.enter_context(self.server.database())

    def _draw(self) -> list[tuple[list[Relation], list[Run]]]:
        rng = self.rng
        follows_postgres = rng.random() < 0.4
        places = [*PLACES, "state/journal/*", *["state/spools/*"] * follows_postgres]
        stages = [draw_stage(rng, places) for _ in range(STAGES)]
        pieces = sum(run.pieces for runs in stages for run in runs)
        self.inputs = Inputs(rng, self.pawl, self.postgres, pieces, follows_postgres)
        self.inputs.preview()
        relations = Relations(rng, self.inputs)
        counts = [rng.randint(3, 6), *(rng.choice([0, 1, 2]) for _ in stages[1:])]
        additions = [[relations.draw() for _ in range(count)] for count in counts]
        self.inputs.end_preview()
        self._needed = relations.read_by_others()
        return list(zip(additions, stages, strict=True))

    # Edits

    def _edit(self, additions: list[Relation]) -> list[str]:
        """Gives the options that the stage's runs need."""
        arguments = self._discard() if self._relations else []
        self._relations += additions
        for _ in range(self.rng.randint(0, 1) if self._has_checkpoint else self.rng.randint(1, 4)):
            self._sinks.append(self._draw_sink(arguments))
        parts = [self.inputs.statements(), self.callee.statements()]
        parts += [part.statements for part in (*self._relations, *self._sinks)]
        self.pawl.pipeline("".join(parts))
        names = [part.name for part in (*self._relations, *self._sinks)]
        self.story.append(f"the pipeline has {', '.join(names)}; options: {arguments}")
        if self.inputs.follows_postgres and self._has_checkpoint and self.rng.random() < 0.5:
            table = self.rng.choice(DELETING)
            self.story.append(f"reload {table}")
            self.pawl.command("reload", table, "--force")
        return arguments

    def _discard(self) -> list[str]:
        """Rebuilds or removes a relation, if that repeats no call and no sink's row."""
        relation, verb = self.rng.choice(self._relations), self.rng.choice(["rebuild", "remove"])
        read = self._needed | {sink.relation.name for sink in self._sinks}
        if relation is self._relations[0] or relation.name in read or relation.makes_calls:
            return []
        if verb == "remove":
            self._relations.remove(relation)
        return [f"--{verb}={relation.name}"]

    def _draw_sink(self, arguments: list[str]) -> Sink:
        rng = self.rng
        if self.inputs.follows_postgres and self._copies and rng.random() < 0.3:
            return Copy(self._copies.pop(rng.randrange(len(self._copies))), self.target)
        kept = [one for one in self._relations if f"--rebuild={one.name}" not in arguments]
        # A repeat shows best where there is no key.
        [relation] = rng.choices(kept, [1 + 2 * one.only_grows for one in kept])
        kind = rng.choice(["file", "file", "sqlite", "sqlite", "postgres"])
        name = f"to_{kind}_{len(self._sinks)}"
        if kind == "postgres":
            return PostgresSink(name, relation, self.target)
        return (FileSink if kind == "file" else SqliteSink)(name, relation, self.pawl)

    # Runs

    def _run(self, run: Run, arguments: list[str]) -> None:
        self.story.append(str(run))
        runner = Runner(self.pawl, self.disk, run, self.inputs.feed)
        try:
            result = runner.go(arguments, self._has_checkpoint)
        finally:
            self.story += [f"    struck: {line}" for line in runner.story]
        self.story.append(f"    exit status {result.returncode}")
        self.counts += runner.counts + Counter(runs=1)
        self.callee.audit(ended_well=result.returncode == 0 and not runner.met_errors)
        self._read_files()
        # Work that a run has called finished must outlast a power cut too.
        if runner.counts["power cut"] or not run.faults:
            self.pawl.append("cuts.txt", f"{self.disk.cut(run.cut_seed)}\n")
            self.story.append("    the power goes")
            self._read_files()
        if run.verifies and (self._has_checkpoint or not run.faults):
            self.pawl.verify()
        if run.verifies and self._follower:
            self._follower.catch_up()

    def _read_files(self) -> None:
        for sink in self._sinks:
            if isinstance(sink, FileSink):
                sink.rows()

    def _compare(self) -> None:
        self._has_checkpoint = True
        self.callee.tell_postgres()
        for relation in self._relations:
            if relation.compute:
                relation.compute(self.inputs.events)
        query = " UNION ALL ".join(
            f"SELECT '{relation.name}', line FROM ({relation.lines_sql}) AS lines"
            for relation in self._relations
        )
        actual = counted(self.pawl.query_csv(query))
        for relation in self._relations:
            lines = Counter({row[1]: n for row, n in actual.items() if row[0] == relation.name})
            assert_same(relation.name, lines, self._expected(relation))
        for sink in self._sinks:
            assert_same(sink.name, sink.lines(), self._expected(sink.relation))
        self._follower = self._follower or Follower(self.pawl, self._relations[0].name)
        self._follower.assert_equals_table()

    def _expected(self, relation: Relation) -> Counter[str]:
        lines = Counter(line for (line,) in self.postgres.execute(relation.lines_sql))
        self.counts["rows compared"] += lines.total()
        return lines
