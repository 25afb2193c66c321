// The header, the choice of page, and noticing what changes on disk.
import { $, ask, complain, inTurn, say } from "./common.js";
import { pressInClip, showClip, leaveClip } from "./clip.js";
import { showDesign } from "./design.js";
import { showList } from "./list.js";

const POLL = 1000; // milliseconds

let state = { update: {} };

async function showPage() {
  const [name, code] = location.hash.slice(1).split("/");
  const page = name === "design" ? name : code ? "clip" : "list";
  for (const own of ["list", "design", "clip"]) $(`${own}-page`).hidden = own !== page;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = (link.hash === "#design") === (page === "design");
  }
  if (page !== "clip") leaveClip();
  await { list: showList, design: () => showDesign(state.revealed), clip: () => showClip(code) }[page]();
}

async function take(next) {
  const [before, { update, stale, redesigned, revealed }] = [state, next];
  state = next;
  $("blind").textContent = revealed ? "Not blind" : "Blind: groups and names are hidden";
  $("reveal").hidden = revealed;
  $("stale").textContent = update.running
    ? update.share < 1 ? "Measuring" : "Statistics and report"
    : stale ? `Corrections to ${stale} file${stale > 1 ? "s" : ""} are not in the results yet`
    : redesigned ? "The design's changes are not in the results yet" : "";
  $("update").disabled = update.running;
  $("progress").hidden = !update.running;
  if (update.share < 1) $("progress").value = update.share;
  else $("progress").removeAttribute("value");
  if (before.update.running && !update.running) {
    const [used, ...findings] = update.lines;
    const text = update.error
      ? `Not updated: ${update.error}`
      : [`Updated: ${used}`, ...findings].join("\n");
    Object.assign($("outcome"), { textContent: text, hidden: false });
    $("outcome").classList.toggle("bad", Boolean(update.error));
  }
  if (next.version !== before.version) await showPage();
}

async function poll() {
  await inTurn(async () => take(await ask("state")));
  setTimeout(poll, state.update.running ? POLL / 4 : POLL);
}

const reveal = async (address) => take(await ask(address, {}));
const agrees = (question) => state.revealed || confirm(`${question} Later corrections are recorded as not blind.`);

$("reveal").onclick = () => agrees("Show groups, conditions and file names?") && $("design-reveal").onclick();
$("design-reveal").onclick = () => inTurn(() => reveal("reveal"));
$("report").onclick = () =>
  agrees("The report shows groups, conditions and file names. Open it?") &&
  inTurn(() => reveal("report").then(() => say("Opening report.html, which is in the results folder.")));
$("update").onclick = () =>
  inTurn(async () => {
    $("outcome").hidden = true;
    const started = await ask("update", {});
    state.update.running = true; // a short run may be over already
    await take(started);
  });
$("outcome").onclick = () => ($("outcome").hidden = true);
$("help").onclick = () => $("keys").showModal();

addEventListener("hashchange", () => inTurn(showPage));
addEventListener("unhandledrejection", ({ reason }) => complain(reason));
addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (target.matches("input:not([type=range]), select, [contenteditable], dialog *")) {
    if (key === "Escape") target.blur();
  } else if (key === "?") $("keys").showModal();
  else if (!$("clip-page").hidden && pressInClip(event)) event.preventDefault();
});
// After a click, Enter and Space belong to the player again, and not to that button.
addEventListener("click", ({ target, detail }) => detail && target.closest("#clip-page button")?.blur());
$("clip-page").addEventListener("change", ({ target }) => target.matches("select") && target.blur());
poll();
