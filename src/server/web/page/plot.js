// Plots of the history.

const PLOT = { height: 120, left: 52, top: 6, bottom: 18, minSeconds: 30 };

const levelsOf = (history, field) =>
  history.filter((point) => point[field] !== null).map((point) => [point.seconds, point[field]]);

function ratesOf(history, field) {
  const known = history.filter((point) => point[field] !== null);
  const rateAt = (index) => recentRate(known.slice(0, index + 1), (point) => point[field]);
  return known.map((point, index) => [point.seconds, rateAt(index)]).slice(1);
}

// The least round number above the value, whose half is round too.
function roundAbove(value, base) {
  const unit = base ** Math.floor(Math.log(Math.max(value, 1)) / Math.log(base));
  const steps = [2, 4, 6, 10, 20, 40, 60, 100, 200, 400, 600, base];
  return unit * steps.find((step) => unit * step >= value);
}

function drawPlot({ series, format, base, least = 0 }, history, width) {
  const now = history.at(-1).seconds;
  const span = Math.max(now - history[0].seconds, PLOT.minSeconds);
  const top = roundAbove(
    Math.max(least, ...series.flatMap(({ points }) => points.map(([, value]) => value))),
    base,
  );
  const floor = PLOT.height - PLOT.bottom;
  const x = (seconds) => (width - ((now - seconds) / span) * (width - PLOT.left)).toFixed(1);
  const y = (value) => (floor - (value / top) * (floor - PLOT.top)).toFixed(1);
  const label = (at, anchor, text) => shape("text", { ...at, "text-anchor": anchor }, text);

  const rules = [0, top / 2, top].flatMap((value) => [
    shape("line", { class: "rule", x1: PLOT.left, x2: width, y1: y(value), y2: y(value) }),
    label({ x: PLOT.left - 6, y: y(value), dy: 3 }, "end", format(value)),
  ]);
  const curves = series.flatMap(({ tone, points }) => {
    const line = points.map(([seconds, value]) => `${x(seconds)},${y(value)}`).join(" ");
    const area = `${x(points[0][0])},${floor} ${line} ${x(points.at(-1)[0])},${floor}`;
    return [
      shape("polygon", { class: `area ${tone}`, points: area }),
      shape("polyline", { class: `curve ${tone}`, points: line }),
    ];
  });
  const times = [
    label({ x: PLOT.left, y: PLOT.height - 3 }, "start", `${duration(span)} ago`),
    label({ x: width, y: PLOT.height - 3 }, "end", "now"),
  ];
  return shape("svg", { "aria-hidden": true }, rules, curves, times);
}

// Those that have anything to show.
function plotsOf(history) {
  const inBytes = { format: bytes, base: 1024, least: 2048 };
  const level = (field, tone) => [{ name: "", tone, points: levelsOf(history, field) }];
  const throughput = [
    { name: "read ", tone: "good", points: ratesOf(history, "read") },
    { name: "to sinks ", tone: "second", points: ratesOf(history, "written") },
  ];
  return [
    { title: "Throughput", series: throughput, format: perSecond, base: 1000 },
    { title: "Lag in bytes", series: level("lag_bytes", "busy"), ...inBytes },
    { title: "Lag in records", series: level("lag_records", "busy"), format: brief, base: 1000 },
    { title: "WAL held", series: level("wal_bytes", "busy"), ...inBytes },
    { title: "Memory", series: level("memory_bytes", "quiet"), ...inBytes },
  ]
    .map((plot) => ({ ...plot, series: plot.series.filter(({ points }) => points.length) }))
    .filter(({ series }) => series.length);
}

function showPlots(history) {
  const plots = plotsOf(history);
  const cards = plots.map(({ title, series, format }) => {
    const legend = series.map(({ name, tone, points }) =>
      element("span", `legend ${tone}`, name + format(points.at(-1)[1])),
    );
    const heading = element(
      "div",
      "heading",
      element("h2", "", title),
      element("span", "", legend),
    );
    return element("div", "card plot", heading, shape("svg", {}));
  });
  // The cards must be laid out before their widths are known.
  byId("plots").replaceChildren(...cards);
  const widths = cards.map((card) => card.firstChild.clientWidth);
  cards.forEach((card, index) =>
    card.lastChild.replaceWith(drawPlot(plots[index], history, widths[index])),
  );
}
