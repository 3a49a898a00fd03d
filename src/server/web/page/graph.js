// The pipeline in columns, with each relation to the right of all that it reads.

const NODE = { height: 54, minWidth: 190, maxWidth: 270 };
const GAP = { across: 44, down: 10 };

// pawl_rejects comes last, as if it read the sources that have had a bad record.
function orderedRelations({ relations, sources }) {
  const inputs = sources.filter(({ rejected }) => rejected).map(({ name }) => name);
  const rejects = relations.filter(({ kind }) => kind === "rejects");
  return [
    ...relations.filter(({ kind }) => kind !== "rejects"),
    ...rejects.map((one) => ({ ...one, inputs })),
  ];
}

// An edge that skips columns has a place without height in each, so that it passes no node.
function placesOf(relations) {
  const columns = [];
  const placed = (place) => ((columns[place.column] ??= []).push(place), place);
  const byName = new Map();
  const reach = (place, column) => {
    while (place.column < column)
      place = place.onward ??= placed({
        name: place.name,
        column: place.column + 1,
        height: 0,
        inputs: [place],
      });
    return place;
  };
  for (const { name, kind, inputs } of relations) {
    const origins = inputs.map((input) => byName.get(input)).filter(Boolean);
    const column = Math.max(-1, ...origins.map((origin) => origin.column)) + 1;
    const reached = origins.map((origin) => reach(origin, column - 1));
    byName.set(name, placed({ name, kind, column, height: NODE.height, inputs: reached }));
  }
  return columns;
}

// Each place goes level with its inputs, as far as those above it allow.
function stack(columns) {
  const middleOf = (places) =>
    places.reduce((sum, { middle }) => sum + middle, 0) / (places.length || 1);
  let height = 0;
  for (const places of columns) {
    let free = 0;
    for (const place of places.sort((a, b) => middleOf(a.inputs) - middleOf(b.inputs))) {
      const margin = place.height ? 0 : 4;
      place.middle = Math.max(middleOf(place.inputs), free + margin + place.height / 2);
      height = Math.max(height, place.middle + place.height / 2 + margin);
      free = place.middle + place.height / 2 + margin + GAP.down;
    }
  }
  return height;
}

function drawGraph(graph, relations) {
  const columns = placesOf(relations);
  const height = stack(columns);
  const fair = (graph.clientWidth - GAP.across * (columns.length - 1)) / columns.length;
  const width = Math.floor(Math.min(Math.max(fair, NODE.minWidth), NODE.maxWidth));
  const spare = (graph.clientWidth - width * columns.length) / Math.max(columns.length - 1, 1);
  const gap = Math.floor(Math.min(Math.max(spare, GAP.across), NODE.maxWidth));
  const drawn = { edges: [], nodes: new Map() };
  for (const place of columns.flat()) {
    const left = place.column * (width + gap);
    for (const { name, middle } of place.inputs) {
      const curve = `M${left - gap},${middle} C${left - gap / 2},${middle} ${left - gap / 2},${place.middle} ${left},${place.middle}`;
      drawn.edges.push({
        name: place.kind === "rejects" ? place.name : name,
        path: shape("path", { d: curve + (place.height ? "" : ` h${width}`) }),
      });
    }
    if (!place.height) continue;
    const node = Object.assign(element("div", "node"), { title: printable(place.name) });
    const box = { left, top: place.middle - place.height / 2, width, height: place.height };
    for (const [side, pixels] of Object.entries(box)) node.style[side] = `${pixels}px`;
    drawn.nodes.set(place.name, node);
  }
  const size = { width: Math.max(columns.length * (width + gap) - gap, 0), height };
  graph.replaceChildren(
    shape(
      "svg",
      size,
      drawn.edges.map(({ path }) => path),
    ),
    ...drawn.nodes.values(),
  );
  return drawn;
}

// What waits at a relation, if anything does.
function waitingAt(status, figures) {
  const waiting = new Map();
  for (const { name, share } of figures.loads)
    waiting.set(name, ["busy", `${Math.floor(share * 100)}% read`]);
  for (const name of status.fill?.relations ?? []) waiting.set(name, ["busy", "being filled"]);
  const fewest = status.state === "stalled" ? 1 : 2;
  for (const { name, staged_batches: staged } of status.sinks)
    if (staged >= fewest)
      waiting.set(name, [
        "warn",
        `${count(staged)} ${staged > 1 ? "batches wait" : "batch waits"}`,
      ]);
  return waiting;
}

let lastGraph = {};

function showGraph(status, figures) {
  byId("pipeline").hidden = !status.relations.length;
  const graph = byId("graph");
  const relations = orderedRelations(status);
  // Drawing it again would restart the edges' motion.
  const outline = JSON.stringify([
    graph.clientWidth,
    relations.map(({ name, inputs }) => [name, inputs]),
  ]);
  if (outline !== lastGraph.outline) lastGraph = { outline, ...drawGraph(graph, relations) };

  const moving = status.state === "stalled" ? "warn" : "good";
  for (const { name, path } of lastGraph.edges)
    path.setAttribute("class", figures.rates.get(name) > 0 ? `edge flowing ${moving}` : "edge");
  const waiting = waitingAt(status, figures);
  for (const { name, kind, connector, rows } of relations) {
    const rate = figures.rates.get(name);
    const flowing = kind === "rejects" ? "warn" : moving;
    const [tone, note] = waiting.get(name) ?? [
      rate > 0 ? flowing : "quiet",
      rows !== null && `${brief(rows)} in all`,
    ];
    const node = lastGraph.nodes.get(name);
    node.className = `node ${tone}`;
    show(
      node,
      element(
        "span",
        "line",
        element("span", "name", name),
        rows !== null && element("span", "rate", perSecond(rate)),
      ),
      element(
        "span",
        "line",
        element("small", "", connector ? `${connector} ${kind}` : kind),
        element("small", "", note),
      ),
    );
  }
}
