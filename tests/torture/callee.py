"""The service that a round calls, and the audit of what it was asked."""

from collections import Counter

from support.calls import Reply, Request, Service, as_text, shout
from support.postgres import Database

CONCURRENCY = 3


def name_of(text: str) -> str:
    """Of the call that a request or reply belongs to. A request may carry a reply after "<"."""
    return text.partition("<")[0].partition("=")[0]


class Callee:
    """`bare` and `safe` never give a reply twice, so a repeated call cannot pass for the first.
    `safe` and `shout` have a reconciler. In PostgreSQL, `reply_to` gives a call's last reply."""

    def __init__(self, service: Service, postgres: Database) -> None:
        self.service, self.postgres = service, postgres
        self._audited = 0
        self._first: dict[str, Request] = {}
        self._last_reply: dict[str, str] = {}
        self._used: set[str] = set()
        self._sent_in: dict[str, int] = {}
        self._repeats: Counter[int] = Counter()
        self._may_repeat: list[int] = []  # for each run
        service.answer = self._answer
        postgres.execute("""CREATE TABLE replies (call text PRIMARY KEY, reply text);
            CREATE FUNCTION reply_to(text) RETURNS text LANGUAGE sql STABLE
                RETURN coalesce((SELECT reply FROM replies WHERE call = $1), $1);
            CREATE FUNCTION shout(text) RETURNS text LANGUAGE sql RETURN upper($1)""")

    def _answer(self, request: Request) -> Reply:
        if request.path == "/shout":
            return shout(request)
        return as_text(request, f"{name_of(request.text)}={len(self.service.requests)}")

    def statements(self) -> str:
        return "".join(
            self.service.function(
                f"{name}(x text)", reconciled=name != "bare", concurrency=CONCURRENCY
            )
            for name in ("bare", "safe", "shout")
        )

    def audit(self, ended_well: bool) -> None:
        """After each run. Only a crash leaves outcomes unknown, and only of calls under way."""
        self.service.drain()
        self._may_repeat.append(0 if ended_well else CONCURRENCY)
        for number, request in enumerate(self.service.requests[self._audited :], self._audited):
            is_first = len(self.service.effects[request.key]) == 1
            assert is_first or request.path == "/bare", f"{request} took effect twice"
            if request.path != "/shout":
                self._audit_call(request, number)
        self._audited = len(self.service.requests)

    def _audit_call(self, request: Request, number: int) -> None:
        name = name_of(request.text)
        first = self._first.setdefault(name, request)
        assert (request.key, request.body) == (first.key, first.body), f"{request} was {first}"
        assert name not in self._used, f"{request} came again after its result was used"
        if (run := self._sent_in.get(name)) is not None:
            self._repeats[run] += 1
            assert self._repeats[run] <= self._may_repeat[run], (
                f"{request} makes {self._repeats[run]} repeats of the calls of run {run}"
            )
        self._sent_in[name] = len(self._may_repeat) - 1
        self._last_reply[name] = f"{name}={number}"
        if carried := request.text.partition("<")[2]:
            assert self._last_reply.get(name_of(carried)) == carried, f"{request} has a stale reply"
            self._used.add(name_of(carried))

    def tell_postgres(self) -> None:
        replies = "".join(f"{name},{reply}\n" for name, reply in self._last_reply.items())
        self.postgres.execute("TRUNCATE replies")
        self.postgres.load_csv("replies", replies, header=False)

    @property
    def calls(self) -> int:
        return len(self.service.effects)
