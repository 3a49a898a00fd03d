// What follows from the history: rates, trends, and how far each load is.

const RATE_POINTS = 4;
const TREND_SECONDS = 20;
const LAGS = [
  { field: "lag_bytes", unit: "bytes" },
  { field: "lag_records", unit: "records" },
];

function slope(from, to, figureOf) {
  const seconds = to.seconds - from.seconds;
  return seconds > 0 ? ((figureOf(to) ?? 0) - (figureOf(from) ?? 0)) / seconds : 0;
}

function recentRate(history, figureOf) {
  const recent = history.slice(-RATE_POINTS);
  return recent.length ? slope(recent[0], recent.at(-1), figureOf) : 0;
}

function relationRate(history, name) {
  return recentRate(history, ({ rows }) => (Object.hasOwn(rows, name) ? rows[name] : 0));
}

// The latest points, as far back as they all meet the condition, and how long that is.
function streak(history, condition) {
  const points = history.slice(history.findLastIndex((point) => !condition(point)) + 1);
  return { points, seconds: points.length ? points.at(-1).seconds - points[0].seconds : 0 };
}

// A lag that is there now, how fast it shrinks, and for how long there has been one.
function backlogsOf(history) {
  return LAGS.filter(({ field }) => history.at(-1)?.[field] > 0).map(({ field, unit }) => {
    const { points, seconds } = streak(history, (point) => point[field] > 0);
    const last = points.at(-1);
    const first = points.find((point) => last.seconds - point.seconds <= TREND_SECONDS);
    const shrinks = -slope(first, last, (point) => point[field]);
    const secondsLeft = shrinks > 0 ? last[field] / shrinks : null;
    return { amount: last[field], unit, seconds, shrinks, secondsLeft };
  });
}

// For how long input has waited while none was read.
function secondsWithoutProgress(history) {
  const { read } = history.at(-1) ?? {};
  const waits = (point) => point.read === read && LAGS.some(({ field }) => point[field] > 0);
  return streak(history, waits).seconds;
}

function loadOf(source, rate) {
  const { name, load, lag, records } = source;
  if (load && !load.complete) {
    const total = Math.max(load.estimated_rows, load.rows);
    const text = `${count(load.rows)} of about ${plural(total, "row")}`;
    const secondsLeft = rate > 0 && total > load.rows ? (total - load.rows) / rate : null;
    return { name, share: total ? load.rows / total : 0, text, secondsLeft };
  }
  if (!(lag?.amount > 0)) return null;
  const done = source.bytes?.read ?? records;
  const total = done + lag.amount;
  const speed = source.bytes && records ? (rate * done) / records : rate;
  const text = `${source.bytes ? bytes(done) : count(done)} of ${amountOf(total, lag.unit)}`;
  const secondsLeft = speed > 0 ? lag.amount / speed : null;
  // A source that keeps up always has a moment's input waiting, which is no load.
  return secondsLeft !== null && secondsLeft < 2
    ? null
    : { name, share: done / total, text, secondsLeft };
}

function loadsOf(status, history) {
  const loads = status.sources.map((source) => loadOf(source, relationRate(history, source.name)));
  for (const { name, rows, percent } of status.fill?.inputs ?? []) {
    const text = `${plural(rows, "row")} given to ${status.fill.relations.join(", ")}`;
    loads.push({ name, share: percent / 100, text });
  }
  if (status.cluster?.restore.running) {
    const { keys, offsets_left: left } = status.cluster.restore;
    const text = `${plural(keys, "key")} restored, ${plural(left, "offset")} left`;
    loads.push({ name: status.cluster.name, share: keys / (keys + left || 1), text });
  }
  return loads.filter(Boolean);
}

function figuresOf({ status, history }) {
  const isLive = status.state !== "stopped" && status.state !== "failed";
  const points = isLive ? history : [];
  return {
    isLive,
    readRate: recentRate(points, (point) => point.read),
    rates: new Map(status.relations.map(({ name }) => [name, relationRate(points, name)])),
    backlogs: backlogsOf(points),
    stillSeconds: secondsWithoutProgress(points),
    loads: isLive ? loadsOf(status, points) : [],
  };
}
