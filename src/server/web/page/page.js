// Asks for the figures once a second, and shows them.

const POLL_MS = 1000;
const PATIENCE_MS = 5000;
const STALE_SECONDS = 10;
const MAX_LOADS = 8;
const NUMBER_TYPES = /^(smallint|integer|bigint|numeric|real|double precision)$/;

function showVerdict({ word, tone, reason }, title) {
  const summary = byId("summary");
  summary.className = `card ${tone}`;
  show(byId("word"), word);
  show(byId("reason"), reason);
  document.title = `${word} · ${printable(title)}`;
  const colour = getComputedStyle(byId("word")).color;
  const dot = shape(
    "svg",
    { viewBox: "0 0 2 2" },
    shape("circle", { cx: 1, cy: 1, r: 0.8, fill: colour }),
  );
  const icon = `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(dot))}`;
  if (byId("icon").href !== icon) byId("icon").href = icon;
}

function problemItem({ message, hint, since }) {
  return element(
    "li",
    "",
    element("div", "message", message),
    hint && element("div", "hint", hint),
    element("small", "", `since ${new Date(since).toLocaleString()}`),
  );
}

function bar(share) {
  const done = element("div", "");
  done.style.width = `${Math.min(share * 100, 100).toFixed(1)}%`;
  return element("div", "bar", done);
}

function tile(title, value, note, tone = "") {
  return element(
    "div",
    `card tile ${tone}`,
    element("h2", "", title),
    element("strong", "", value),
    element("small", "", note),
  );
}

function lagTile(figures, history) {
  const [backlog] = figures.backlogs;
  if (backlog) {
    const trend =
      backlog.shrinks > 0 ? "shrinking" : backlog.shrinks < 0 ? "growing" : "waiting to be read";
    return tile("Lag", amountOf(backlog.amount, backlog.unit), trend);
  }
  const last = (figures.isLive && history.at(-1)) || {};
  if (LAGS.some(({ field }) => last[field] === 0)) return tile("Lag", "none", "all input is read");
  if (Number.isInteger(last.wal_bytes)) return tile("Lag", bytes(last.wal_bytes), "of WAL is held");
  return tile("Lag", "–", "not known");
}

function checkpointTile({ id, age_seconds: age, failures, pending }, isStalled) {
  const note = failures
    ? `${count(failures)} failed in this run`
    : pending
      ? `number ${count(id)}`
      : "nothing new to save";
  return tile("Last checkpoint", `${duration(age)} ago`, note, failures && isStalled ? "bad" : "");
}

function tilesOf({ status, history }, figures) {
  if (!status.relations.length) return [];
  const { sources, calls, cluster, memory } = status;
  const total = (field) => sources.reduce((sum, source) => sum + source[field], 0);
  const rejected = total("rejected") ? `, ${count(total("rejected"))} rejected` : "";
  const resident = memory.resident_bytes;
  const memoryNote = `of ${bytes(memory.budget_bytes)}, for ${plural(status.keys.loaded, "key")}`;
  const slots = cluster?.slots.filter(({ own }) => own).length;
  return [
    tile("Reading", perSecond(figures.readRate), plural(total("records"), "record") + rejected),
    lagTile(figures, history),
    checkpointTile(status.checkpoint, status.state === "stalled"),
    tile(
      "Memory",
      resident ? bytes(resident) : "–",
      memoryNote,
      resident > memory.budget_bytes ? "warn" : "",
    ),
    (calls.in_flight || calls.waiting_inputs || calls.retained) &&
      tile(
        "Calls under way",
        count(calls.in_flight),
        `${plural(calls.waiting_inputs, "row")} waiting`,
      ),
    cluster && tile("Slots held here", `${slots} of ${cluster.slots.length}`, cluster.name),
  ];
}

function loadItem({ name, share, text, secondsLeft }) {
  const heading = element(
    "div",
    "heading",
    element("span", "name", name),
    element("small", "", text + timeLeft(secondsLeft)),
  );
  return element("div", "load", heading, bar(share));
}

// Those that have begun come first.
function loadItems(loads) {
  const shown = loads.toSorted((a, b) => (b.share > 0) - (a.share > 0)).slice(0, MAX_LOADS);
  const more =
    loads.length > MAX_LOADS && element("small", "", `and ${count(loads.length - MAX_LOADS)} more`);
  return loads.length ? [element("h2", "", "Load progress"), ...shown.map(loadItem), more] : [];
}

function sampleTable({ columns, column_count: columnCount, rows }) {
  const alignment = columns.map(({ type }) => (NUMBER_TYPES.test(type) ? "number" : ""));
  const cell = (value, index) => {
    const made = element("td", alignment[index] + (value === null ? " null" : ""), value ?? "null");
    return Object.assign(made, { title: made.textContent });
  };
  const more =
    columnCount > columns.length && element("th", "", `and ${columnCount - columns.length} more`);
  const head = element(
    "tr",
    "",
    columns.map(({ name }, index) => element("th", alignment[index], name)),
    more,
  );
  const body = rows.map((row) => element("tr", "", row.map(cell)));
  return element(
    "div",
    "rows",
    element("table", "", element("thead", "", head), element("tbody", "", body)),
  );
}

function sampleSize({ rows, row_count: seen, has_more: hasMore }) {
  if (hasMore) return `${rows.length} of ${count(seen)} or more rows`;
  return rows.length < seen ? `${rows.length} of ${count(seen)} rows` : plural(seen, "row");
}

function showPreviews({ tables, table_count: tableCount }) {
  const cards = tables.map(({ name, sample, reason }) => {
    const heading = element(
      "div",
      "heading",
      element("h2", "name", name),
      sample && element("small", "", sampleSize(sample)),
    );
    return element(
      "div",
      "card",
      heading,
      sample ? sampleTable(sample) : element("p", "reason", reason),
    );
  });
  const more =
    tableCount > tables.length &&
    element("small", "", `and ${count(tableCount - tables.length)} more`);
  const scrolled = () =>
    [...byId("tables").children].map((card) => card.querySelector(".rows") ?? {});
  const offsets = scrolled().map(({ scrollLeft }) => scrollLeft);
  show(byId("tables"), cards, more);
  scrolled().forEach((rows, index) => (rows.scrollLeft = offsets[index] ?? 0));
}

function showLive(live, ageSeconds) {
  const { status, title } = live;
  const figures = figuresOf(live);
  const isStale = ageSeconds >= STALE_SECONDS;
  const silence = verdict(
    "Stuck",
    "bad",
    `The pipeline has given no status for ${duration(ageSeconds)}.`,
  );
  showVerdict(isStale ? silence : judge(status, figures), title);
  byId("figures").classList.toggle("stale", isStale);
  show(byId("title"), title);
  show(byId("uptime"), status.uptime_seconds > 0 && `up ${duration(status.uptime_seconds)}`);
  show(byId("problems"), status.problems.map(problemItem));
  show(byId("tiles"), tilesOf(live, figures));
  show(byId("loads"), loadItems(figures.loads));
  showGraph(status, figures);
  showPlots(live.history);
}

function showSilence() {
  const reason = "The run has ended or cannot be reached. `pawl status` tells how it ended.";
  showVerdict(verdict("No answer", "bad", reason), byId("title").textContent);
  byId("figures").classList.add("stale");
}

// Gives null if there is no answer. The address leaves out any password in the page's own.
async function ask(path) {
  try {
    const address = new URL(path, location.origin + location.pathname);
    const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
    return response.ok
      ? { body: await response.json(), age: Number(response.headers.get("Age")) }
      : null;
  } catch {
    return null;
  }
}

async function refresh() {
  const [live, previews] = await Promise.all([
    ask("page/live"),
    document.hidden ? null : ask("page/previews"),
  ]);
  setTimeout(refresh, POLL_MS);
  if (live) showLive(live.body, live.age);
  else showSilence();
  if (previews) showPreviews(previews.body);
}

refresh();
