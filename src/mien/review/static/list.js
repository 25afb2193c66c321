// The list of clips. The server gives the most doubtful first.
import { $, ask, element } from "./common.js";

const ROWS_AT_ONCE = 150;

const fixed = (digits) => (value) => value.toFixed(digits);

let clips = [];
let undrawn = [];
let columns = [];
let sorting = null; // { name, way }

export async function loadList() {
  const study = await ask("clips");
  clips = study.clips.map((clip, rank) => ({ ...clip, rank }));
  const labels = Object.keys(clips[0]?.labels ?? {});
  const column = (name, of, more) => ({ name, of, text: String, ...more });
  const number = (name, key, text) => column(name, (clip) => clip[key], { text, className: "number" });
  columns = [
    column("clip", (clip) => clip.code),
    ...labels.map((name) => column(name, (clip) => clip.labels[name])),
    column("state", (clip) => clip.state, { order: (clip) => clip.rank }),
    number("seconds", "seconds", fixed(1)),
    number("coverage", "coverage", (share) => `${Math.round(100 * share)}%`),
    number("confidence", "confidence", fixed(2)),
    ...(study.outcome ? [number(study.outcome, "value", (value) => value.toPrecision(3))] : []),
    column("corrections", ({ edits, stale }) => (stale ? `${edits}, new` : edits || null), { className: "number" }),
    column("why", (clip) => clip.why || null, { className: "why" }),
  ];
}

// As sorted and filtered. Empty cells come last either way.
function ordered() {
  const words = $("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const text = (clip) => columns.map(({ of }) => of(clip) ?? "").join(" ").toLowerCase();
  const kept = clips.filter((clip) => words.every((word) => text(clip).includes(word)));
  const by = columns.find(({ name }) => name === sorting?.name);
  if (!by) return kept;
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  return kept.sort((first, second) => {
    const [a, b] = [first, second].map(by.order ?? by.of);
    if (a === null || b === null) return (a === null) - (b === null);
    return sorting.way * (typeof a === "number" && typeof b === "number" ? a - b : compare(a, b));
  });
}

export async function neighbour(code, way) {
  if (!clips.length) await loadList();
  const codes = ordered().filter((clip) => clip.opens).map((clip) => clip.code);
  return codes[codes.indexOf(code) + way];
}

function line(clip) {
  const cells = columns.map(({ of, text, className = "" }) =>
    element("td", { className, textContent: of(clip) === null ? "" : text(of(clip)) }),
  );
  if (clip.opens) cells[0].replaceChildren(element("a", { href: `#clip/${clip.code}` }, clip.code));
  return element("tr", { className: clip.state === "needs a decision" ? "decide" : "" }, ...cells);
}

function draw() {
  const heading = ({ name, className = "" }) => {
    const way = sorting?.name === name ? sorting.way : 0;
    const onclick = () => ((sorting = { name, way: -way || 1 }), draw());
    const ariaSort = way ? (way > 0 ? "ascending" : "descending") : null;
    return element("th", { className, ariaSort }, element("button", { onclick }, name));
  };
  const counts = new Map();
  for (const { state } of clips) counts.set(state, (counts.get(state) ?? 0) + 1);
  const parts = [...counts].map(([state, count]) => `${state}: ${count}`);
  $("counts").textContent = [`${clips.length} clips`, ...parts].join(" \u00b7 ");
  $("clips").tHead.replaceChildren(element("tr", {}, ...columns.map(heading)));
  $("clips").tBodies[0].replaceChildren();
  undrawn = ordered();
  drawMore();
}

// Thousands of rows take the browser seconds, so they come as the list is scrolled.
function drawMore() {
  $("clips").tBodies[0].append(...undrawn.splice(0, ROWS_AT_ONCE).map(line));
}

export async function showList() {
  await loadList();
  draw();
}

$("filter").oninput = draw;
$("clips").parentElement.onscroll = ({ target }) =>
  target.scrollTop + 2 * target.clientHeight > target.scrollHeight && drawMore();
$("clips").tBodies[0].onclick = ({ target }) => target.closest("a") || target.closest("tr").querySelector("a")?.click();
