// Elements, and figures as words. embed.cmake joins the scripts into one module.
// Text reaches the page only through element() and shape(), and so only as text nodes.

// Control characters, and those that reorder the text around them.
const INVISIBLE = /[\u0000-\u001f\u007f-\u009f\u202a-\u202e\u2066-\u2069]/g;
const ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

function printable(text) {
  const escape = (character) => "\\u" + character.charCodeAt(0).toString(16).padStart(4, "0");
  return text.replace(INVISIBLE, (character) => ESCAPES[character] ?? escape(character));
}

// A child that is false, null or empty is left out.
function filled(parent, children) {
  const present = children.flat().filter(Boolean);
  parent.append(...present.map((child) => (typeof child === "string" ? printable(child) : child)));
  return parent;
}

function element(tag, className, ...children) {
  return filled(Object.assign(document.createElement(tag), { className }), children);
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return filled(made, children);
}

// Leaves alone what has not changed, which keeps the reader's selection and scrolling.
function show(parent, ...children) {
  const wanted = [...filled(document.createElement("div"), children).childNodes];
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
}

const byId = (id) => document.getElementById(id);

function scaled(number, base, units) {
  let step = 0;
  for (; number >= 999.5 && step < units.length - 1; step++) number /= base;
  return Number(number.toPrecision(number < 10 && step === 0 ? 2 : 3)) + units[step];
}

const count = (number) => Math.round(number).toLocaleString("en-US");
const brief = (number) => scaled(number, 1000, ["", "k", "M", "G", "T"]);
const bytes = (number) => scaled(number, 1024, [" B", " kB", " MB", " GB", " TB"]);
const perSecond = (number) => brief(number) + "/s";
const plural = (number, noun) => `${count(number)} ${noun}${Math.round(number) === 1 ? "" : "s"}`;
const amountOf = (amount, unit) => (unit === "bytes" ? bytes(amount) : plural(amount, "record"));

function duration(seconds) {
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800
    ? `${Math.round(seconds / 3600)} h`
    : `${Math.round(seconds / 86400)} days`;
}
