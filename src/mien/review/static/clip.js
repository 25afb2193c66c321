// One clip: the player on its real video, and every correction but those of points.
import { $, ask, complain, element, inTurn, say } from "./common.js";
import { forPlayer } from "./footage.js";
import { neighbour } from "./list.js";
import { Points } from "./points.js";

const STRETCH = "leave out stretch";
const CLIP = "leave out clip";
const MOST_EDITS_LISTED = 200;

export const player = new Player({ gutter: 128 });
const points = new Points(player, edit, (face) => pick(face.name));

let clip, chosenFace, chosenEvent;

export async function showClip(code) {
  try {
    const next = await ask(`clips/${code}`);
    if (JSON.stringify([next.code, next.version, next.labels]) !== clip?.key) await take(next);
  } catch (error) {
    if (!error.quiet) location.hash = "clips";
    throw error;
  }
}

export function leaveClip() {
  player.setPlaying(false);
  clip = null;
}

async function take(next) {
  const fresh = next.code !== clip?.code;
  clip = { ...next, key: JSON.stringify([next.code, next.version, next.labels]) };
  chosenEvent = clip.events.find((one) => !fresh && one.name === chosenEvent?.name && one.start === chosenEvent.start);
  if (fresh || !clip.faces.some(({ name }) => name === chosenFace)) chosenFace = null;
  if (fresh) $("leave-out").reset();
  points.take(clip, fresh);
  drawSide();
  const footage = forPlayer(clip, player);
  $("player-trace").style.setProperty("--lanes", footage.lanes.length);
  await player.open(footage, fresh ? firstWorthSeeing() : undefined);
}

// The first measured frame, or else one with as many of the faces as possible.
function firstWorthSeeing() {
  const company = (frame) => clip.faces.filter(({ runs }) => runs.some(([a, b]) => a <= frame && frame < b)).length;
  const starts = clip.faces.flatMap(({ runs }) => runs.slice(0, 20).map(([first]) => first));
  const measured = clip.parts[0]?.codes.indexOf(0) ?? -1;
  return measured >= 0 ? measured : (starts.sort((a, b) => company(b) - company(a) || a - b)[0] ?? 0);
}

function send(address, body, done) {
  const { code } = clip;
  return inTurn(async () => {
    if (clip?.code !== code) return;
    try {
      const saved = await ask(`clips/${code}/${address}`, { version: clip.version, ...body() });
      if (clip?.code === code) await take(saved);
      say(done);
    } catch (error) {
      if (error.changed) await showClip(code);
      throw error;
    }
  });
}

function edit(action, cells = {}) {
  player.setPlaying(false);
  const body = { action, face: clip.subject, frame: player.shown.frame, ...cells };
  return send("edit", () => body, `Saved: ${action}. U undoes it.`);
}

const undo = (number) => send("undo", () => ({ number: number ?? clip.edits.length - 1 }), "Undone");
const pick = (face) => face && face !== clip.subject && edit("pick subject", { face });
const split = (face) => edit("split", { face });
const join = (other) => (clip.subject ? edit("join", { other }) : say("Pick the subject first.", true));

function drawSide() {
  const button = (text, onclick, more) => element("button", { onclick, ...more }, text);
  $("title").textContent = `Clip ${clip.code}`;
  $("facts").textContent = Object.values(clip.labels).filter((label) => label !== null).join(" \u00b7 ");
  const doubt = clip.doubt && `${clip.doubt.replace(/; pick one.*/, "")}: click the subject's face`;
  const notes = [clip.barred, doubt, ...clip.notes].filter(Boolean);
  $("notes").textContent = notes.map((note) => `${note[0].toUpperCase()}${note.slice(1)}.`).join("\n");
  $("name").hidden = "subject" in clip.labels || clip.faces.length < 2;
  $("faces").replaceChildren(
    ...clip.faces.map(({ name }) => {
      const own = clip.pieces.includes(name);
      return element(
        "li",
        { ariaCurrent: name === chosenFace },
        element("a", { href: location.hash, onclick: () => chooseFace(name) }, `${name}${own ? ", subject" : ""}`),
        button("Pick", () => pick(name), { disabled: name === clip.subject }),
        button("Split here", () => split(name)),
        button("Join", () => join(name), { disabled: own || !clip.subject, title: "Join it to the subject" }),
      );
    }),
  );
  const options = (select, pairs) => {
    const { value } = select;
    select.replaceChildren(...pairs.map((pair) => new Option(...pair)));
    if (pairs.some((pair) => pair[1] === value)) select.value = value;
  };
  const regions = clip.parts.slice(1).map(({ name }) => [name, `region ${name}`]);
  options($("leave-what"), [["the stretch", STRETCH], ["the clip", CLIP], ...regions]);
  options($("behaviour"), clip.behaviours.map((name) => [name, name]));
  const lines = clip.edits.map(({ text, time, fault }, number) => {
    const onclick = () => time !== null && player.jump(player.frameAt(time));
    const words = fault ? `${text} no longer fits: ${fault}` : text;
    const label = element("span", { className: fault ? "error" : "", onclick }, words);
    return element("li", {}, label, button("Undo", () => undo(number)));
  });
  $("edits").replaceChildren(...lines.reverse().filter((line, n) => n < MOST_EDITS_LISTED || line.querySelector(".error")));
  drawChoices();
}

function drawChoices() {
  if (!clip) return;
  const { marked } = player;
  const seconds = (frame) => clip.time[frame]?.toFixed(2);
  $("marked").textContent = marked ? `${seconds(marked[0])}\u2013${seconds(marked[1])} s` : "none marked";
  const { name, start, confidence, yours } = chosenEvent ?? {};
  const sure = yours ? "accepted" : confidence ? `confidence ${confidence.toFixed(2)}` : "coded";
  $("event").textContent = name ? `${name} at ${start.toFixed(2)} s, ${sure}` : `${clip.events.length} found`;
  for (const id of ["accept", "reject", "move"]) $(id).disabled = !name;
  $("next-event").disabled = !clip.events.length;
  $("add").disabled = $("behaviour").disabled = !clip.behaviours.length;
  $("zoom").ariaPressed = player.following;
}

function chooseFace(name) {
  chosenFace = name;
  const { runs } = clip.faces.find((face) => face.name === name);
  const [first, stop] = runs.find((run) => run[1] > player.frame) ?? runs.at(-1);
  drawSide();
  player.jump(Math.min(Math.max(player.frame, first), stop - 1));
}

function nextFace() {
  const names = clip.faces.map(({ name }) => name);
  if (names.length) chooseFace(names[(names.indexOf(chosenFace) + 1) % names.length]);
}

function mark(edge) {
  const { frame } = player.shown;
  const [first, last] = player.marked ?? [edge ? 0 : frame, edge ? frame : clip.time.length - 1];
  player.marked = edge ? [Math.min(first, frame), frame] : [frame, Math.max(last, frame)];
  refresh();
}

function refresh() {
  player.draw();
  drawChoices();
}

// An event lasts until the frame after its last.
function markedEvent() {
  if (!player.marked) throw Error("Mark a stretch first, with I and O.");
  const [{ time }, [first, last]] = [clip, player.marked];
  return [time[first], time[last + 1] ?? 2 * time[last] - time[last - 1]];
}

function nextEvent(way) {
  const { events, time } = clip;
  const ahead = Math.max(0, events.findIndex(({ start }) => start >= time[player.frame]));
  chosenEvent = events.at((chosenEvent ? events.indexOf(chosenEvent) + way : ahead) % events.length);
  if (!chosenEvent) return;
  player.marked = [player.frameAt(chosenEvent.start), player.frameAt(chosenEvent.end - 3e-3)];
  player.jump(player.marked[0]);
}

function judge(verb, cells) {
  const { name: what, start, end } = chosenEvent;
  return edit(`${verb} event`, { what, start, end, ...cells });
}

function nextGap() {
  const codes = clip.parts[0]?.codes ?? [];
  const found = codes.findIndex((code, frame) => frame > player.frame && code && !codes[frame - 1]);
  found < 0 ? say("No later stretch is unmeasured.") : player.jump(found);
}

async function turn(way) {
  const code = await neighbour(clip.code, way);
  code ? (location.hash = `clip/${code}`) : say(`This is the ${way > 0 ? "last" : "first"} clip of the list.`);
}

const BUTTONS = {
  name: [null, () => send("name", () => ({}), "Corrections to this clip now count as not blind.")],
  previous: ["p", () => turn(-1)],
  next: ["n", () => turn(1)],
  back: [null, () => player.jump(player.frame - 1)],
  forward: [null, () => player.jump(player.frame + 1)],
  zoom: ["z", () => points.zoom(!player.following)],
  "mark-start": ["i", () => mark(0)],
  "mark-end": ["o", () => mark(1)],
  unmark: [null, () => ((player.marked = chosenEvent = null), refresh())],
  "next-event": ["e", () => nextEvent(1)],
  accept: ["a", () => judge("accept")],
  reject: ["r", () => judge("reject")],
  move: ["m", ([to_start, to_end] = markedEvent()) => judge("move", { to_start, to_end })],
  add: ["d", ([start, end] = markedEvent()) => edit("add event", { what: $("behaviour").value, start, end })],
  correct: ["c", () => points.toggle("correct")],
  label: ["l", () => points.toggle("label")],
  "save-label": [null, () => points.saveLabel()],
  "skip-label": ["k", () => points.skipLabel()],
  "remove-label": [null, () => points.removeLabel()],
};
const KEYS = {
  ...Object.fromEntries(Object.entries(BUTTONS).map(([id, [key]]) => [key, () => $(id).click()])),
  E: () => nextEvent(-1),
  f: nextFace,
  g: nextGap,
  b: () => split(chosenFace ?? clip.subject),
  j: () => join(chosenFace),
  h: () => points.hide(),
  u: () => undo(),
  x: () => $("leave-reason").select(),
  Enter: () => (points.mode === "label" ? points.saveLabel() : pick(chosenFace)),
  Escape: () => (player.marked ? $("unmark").click() : (location.hash = "clips")),
};

export function pressInClip(event) {
  const { target, shiftKey } = event;
  // Caps Lock changes nothing.
  const key = event.key.length > 1 ? event.key : event.key[shiftKey ? "toUpperCase" : "toLowerCase"]();
  if (!clip || !player.shown || (target.matches("button, a") && [" ", "Enter"].includes(key))) return false;
  const held = event.ctrlKey || event.metaKey || event.altKey;
  const action = held ? key === "z" && KEYS.u : KEYS[key];
  if (action) action();
  return Boolean(action) || (!held && player.press({ key, shiftKey }));
}

for (const [id, [, action]] of Object.entries(BUTTONS)) {
  $(id).onclick = async () => clip && action();
}
$("leave-out").onsubmit = (event) => {
  event.preventDefault();
  const [choice, reason] = [$("leave-what").value, $("leave-reason").value];
  const [start, end] = choice === CLIP ? [] : (player.marked?.map((frame) => clip.time[frame]) ?? []);
  if (choice === STRETCH && !player.marked) return say("Mark a stretch first, with I and O.", true);
  const what = choice.startsWith("region ") ? choice.slice("region ".length) : "";
  if (reason.trim()) {
    player.marked = null;
    event.target.reset(); // or the next X would leave out the region or clip that was chosen last
  }
  $("leave-reason").blur();
  edit(what ? "leave out region" : choice, { what, start, end, reason });
};
$("player-trace").onwheel = (event) => {
  event.preventDefault();
  const [[from, to], at, factor] = [player.window, player.timeAt(event.offsetX), 1.002 ** event.deltaY];
  player.showTimes(at - (at - from) * factor, (to - from) * factor);
  const now = clip.time[player.frame];
  now < player.window[0] || now > player.window[1] ? player.jump(player.frameAt(at)) : player.draw();
};
player.onError = complain;
player.onShow = () => (drawChoices(), points.drawSide());
player.decorate = (faces) => points.decorate(faces.map((face) => ({ ...face, chosen: face.name === chosenFace })));
