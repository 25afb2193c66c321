// The pointer on the stage: picking a face, moving the view, and dragging points.
//
// In the mode "correct", a dragged point is an edit, which changes the results. In "label", points
// are a draft until the frame is saved for training, and the results stay as they are.
import { $, ask, inTurn, say } from "./common.js";

const REACH = 12; // screen pixels within which a point is caught
const CLICK = 3; // a pointer that moves less has not dragged
const HELP = {
  correct: "Drag a point, or press H over one that cannot be seen. Each is saved at once.",
  label: "Drag each point to its place, as on the face below; with Shift, its whole region. H hides or shows one.",
};

export class Points {
  mode = null;
  point = null;

  constructor(player, edit, pick) {
    Object.assign(this, { player, edit, pick });
    const stage = player.face;
    stage.onpointerdown = (event) => event.button === 0 && player.shown && this.press(event);
    stage.onpointermove = (event) => player.shown && (this.held ? this.drag(event) : this.hover(event));
    stage.onpointerup = (event) => this.held && this.release(event);
    stage.onwheel = (event) => {
      event.preventDefault();
      const [{ scale, x, y }, [atX, atY]] = [player.drawnView, player.toPicture(event)];
      const by = 1.002 ** -event.deltaY;
      player.view = { scale: scale * by, x: atX + (x - atX) / by, y: atY + (y - atY) / by };
      player.draw();
    };
  }

  take(clip, fresh) {
    this.clip = clip;
    if (fresh) Object.assign(this, { mode: null, point: null, drafts: {}, labels: {}, skipped: [] });
  }

  zoom(following) {
    Object.assign(this.player, { following, view: null, faceSize: 0 }).go(this.player.frame);
  }

  toggle(mode) {
    if (!this.clip.subject) return say("Pick the subject first.", true);
    this.mode = this.mode === mode ? null : mode;
    this.player.setPlaying(false);
    this.zoom(Boolean(this.mode));
    if (this.mode === "label") this.exchange("propose");
  }

  // The subject as it is drawn: with its draft, or with the point that is being dragged.
  get subject() {
    const { faces, frame } = this.player.shown;
    const face = this.mode && faces.find(({ subject }) => subject);
    if (!face) return null;
    const own = this.mode === "label" ? (this.drafts[frame] ?? this.labels[frame]) : this.moving;
    return { ...face, ...own, point: this.point, vivid: true, label: null };
  }

  decorate(faces) {
    return faces.map((face) => (face.subject && this.subject) || face);
  }

  drawSide() {
    const { mode, labels, clip } = this;
    const saved = this.player.shown?.frame in labels;
    const count = `Frames labelled: ${Object.keys(labels).length}${saved ? ", this one too" : ""}.`;
    for (const id of Object.keys(HELP)) {
      Object.assign($(id), { ariaPressed: mode === id, disabled: !clip.points.length || (id === "label" && !clip.filmed) });
    }
    $("point").textContent = mode ? (clip.points[this.point] ?? "") : "";
    $("point-help").textContent = mode === "label" ? `${HELP.label} ${count}` : (HELP[mode] ?? "");
    $("label-tools").hidden = mode !== "label";
    $("remove-label").disabled = !saved;
    this.drawGuide();
  }

  // A typical face, on which the point under the pointer stands out.
  drawGuide() {
    const { shape, scheme } = this.clip;
    if (this.mode !== "label" || !shape) return $("guide").replaceChildren();
    const stroke = (members, width) => {
      const line = document.createElementNS($("guide").namespaceURI, "polyline");
      line.setAttribute("points", [members[0], ...members].map((point) => shape[point]).join(" "));
      Object.assign(line.style, { stroke: Player.regionColour(scheme, members[0]), strokeWidth: width });
      return line;
    };
    const dots = shape.map((_, point) => stroke([point], point === this.point ? 16 : 5));
    $("guide").replaceChildren(...scheme.outlines.map((line) => stroke(line, 1)), ...dots);
    const { x, y, width, height } = $("guide").getBBox();
    $("guide").setAttribute("viewBox", [x - width / 16, y - height / 16, (9 * width) / 8, (9 * height) / 8]);
  }

  faceUnder(event) {
    const at = this.player.toPicture(event);
    const apart = ({ centre, size }) => Math.max(...centre.map((own, axis) => Math.abs(own - at[axis]))) / size;
    return this.player.shown.faces.filter((face) => apart(face) < 0.56).sort((a, b) => apart(a) - apart(b))[0];
  }

  hover(event) {
    const apart = (this.subject?.points ?? []).map((point) => {
      const [x, y] = this.player.toStage(point);
      return point[0] === null ? Infinity : Math.hypot(x - event.offsetX, y - event.offsetY);
    });
    const nearest = Math.min(...apart);
    const point = nearest < REACH ? apart.indexOf(nearest) : null;
    const picks = !this.mode && this.faceUnder(event)?.subject === false;
    this.player.face.style.cursor = point !== null ? "crosshair" : picks ? "pointer" : "";
    if (point === this.point) return;
    this.point = point;
    this.player.draw();
    this.drawSide();
  }

  press(event) {
    this.hover(event);
    const { player, subject } = this;
    if (this.point !== null) player.setPlaying(false);
    player.face.setPointerCapture(event.pointerId);
    const { offsetX: x, offsetY: y, shiftKey } = event;
    this.held = { x, y, subject, view: player.drawnView, whole: shiftKey && this.mode === "label" };
  }

  drag({ offsetX, offsetY }) {
    const { held, point, player } = this;
    held.dragged ||= Math.hypot(offsetX - held.x, offsetY - held.y) >= CLICK;
    if (!held.dragged) return;
    const [dx, dy] = [offsetX - held.x, offsetY - held.y].map((pixels) => pixels / held.view.scale);
    if (point === null) {
      player.view = { ...held.view, x: held.view.x - dx, y: held.view.y - dy };
    } else {
      const { regions } = this.clip.scheme;
      const moves = (own) => own === point || (held.whole && regions[own] === regions[point]);
      const points = held.subject.points.map(([x, y], own) => (moves(own) ? [x + dx, y + dy] : [x, y]));
      const moved = { points, hidden: held.subject.hidden.filter((own) => !moves(own)) };
      if (this.mode === "label") this.drafts[player.shown.frame] = moved;
      else this.moving = moved;
    }
    player.draw();
  }

  async release(event) {
    const { held, moving, point } = this;
    this.held = null;
    if (moving && held.dragged && point !== null) {
      const [to_x, to_y] = moving.points[point].map((place) => +place.toFixed(2));
      await this.edit("move point", { what: this.clip.points[point], to_x, to_y });
      if (this.moving === moving) this.moving = null;
      this.player.draw();
    } else if (!held.dragged && !this.mode && this.faceUnder(event)?.subject === false) {
      this.pick(this.faceUnder(event));
    }
  }

  hide() {
    const { point, subject, player } = this;
    if (!subject || point === null) return say("Press C or L, then put the pointer on a point.", true);
    if (this.mode === "correct") return this.edit("hide point", { what: this.clip.points[point] });
    const others = subject.hidden.filter((own) => own !== point);
    const hidden = others.length < subject.hidden.length ? others : [...others, point];
    this.drafts[player.shown.frame] = { points: subject.points, hidden };
    player.draw();
  }

  // The answer has the clip's labels, and the frame that is most worth labelling next.
  exchange(address, body = {}, goesOn = true) {
    const { code } = this.clip;
    return inTurn(async () => {
      const sent = { ...body, version: this.clip.version, skipped: this.skipped };
      const { labels, next } = await ask(`clips/${code}/${address}`, sent);
      if (code !== this.clip.code) return;
      this.labels = labels;
      delete this.drafts[body.frame];
      if (next === null && goesOn) say("No frame of this clip is left to label.");
      this.player.view = null;
      await this.player.jump(goesOn && next !== null ? next : this.player.frame);
    });
  }

  saveLabel() {
    if (!this.subject) return say("The subject's face is not in this frame.", true);
    const { points, hidden } = this.subject;
    return this.exchange("label", { frame: this.player.shown.frame, points, hidden });
  }

  skipLabel() {
    if (this.mode !== "label") return;
    this.skipped.push(this.player.shown.frame);
    this.exchange("propose");
  }

  removeLabel() {
    this.exchange("label", { frame: this.player.shown.frame }, false);
  }
}
