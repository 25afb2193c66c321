"use strict";
// The player of both the report and `mien review`: a stage, lanes over time, and their controls.
//
// A clip is { time, size, scheme, parts, phrases, meanings, lanes, load }. `load(frame)` promises
// { picture, backed, faces }: the picture and its points are drawn together, so they always agree.
// `backed` says that a picture is there, on the stage or behind it. A clip whose video keeps its own
// time also has `run(speed, onTime)`, which returns whether it started, and `halt()`.
class Player {
  static COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7"];
  static REGION_COLOURS = ["#ffffff", "#56b4e9", "#00c88c", "#f0e442", "#e69f00", "#e079bb"];
  static SPEEDS = [1, 0.5, 0.25, 0.1];
  static AXIS = 18; // pixels under the lanes

  frame = 0;
  playing = false;
  speed = 1;
  following = false; // the view keeps to the face
  view = null; // { scale, x, y }, once the user has zoomed or dragged it
  marked = null; // [first, last] frames
  onShow = () => {};
  onError = (error) => console.error(error);
  decorate = (faces) => faces;

  constructor({ gutter = 90 } = {}) {
    this.gutter = gutter;
    for (const name of ["face", "trace", "play", "seek", "time", "reason"]) {
      this[name] = document.getElementById(`player-${name}`);
    }
    this.backdrop = document.createElement("canvas");
    this.play.addEventListener("click", () => this.setPlaying(!this.playing));
    this.speedButton = document.getElementById("player-speed");
    this.speedButton.addEventListener("click", () => this.slower());
    this.seek.addEventListener("input", () => this.jump(this.frameAt(+this.seek.value)));
    this.trace.addEventListener("pointerdown", (event) => this.scrub(event));
    const redraw = () => this.shown && this.redraw();
    const observer = new ResizeObserver(redraw);
    for (const canvas of [this.face, this.trace]) observer.observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  }

  // Without `frame`, the place, zoom and marks stay: it is the same clip, corrected.
  open(clip, frame) {
    this.setPlaying(false);
    this.clip = clip;
    const [start, end] = [clip.time[0], clip.time.at(-1)];
    if (frame !== undefined) {
      Object.assign(this, { view: null, marked: null, faceSize: 0, window: [start, end] });
    }
    Object.assign(this.seek, { min: start, max: end });
    this.play.disabled = clip.time.length < 2;
    this.drawLanes();
    return this.go(frame ?? this.frame);
  }

  frameAt(time) {
    let [low, high] = [0, this.clip.time.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if (this.clip.time[middle] <= time + 1e-3) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  // One frame loads at a time, and only the latest wish counts.
  async go(frame) {
    this.frame = Math.min(Math.max(frame, 0), this.clip.time.length - 1);
    this.wanted = { clip: this.clip, frame: this.frame };
    if (this.loading) return;
    this.loading = true;
    try {
      for (let served; served !== this.wanted; ) {
        served = this.wanted;
        const loaded = await served.clip.load(served.frame);
        if (served.clip !== this.clip) continue;
        this.shown = { ...loaded, ...served };
        this.draw();
        this.onShow();
      }
    } catch (error) {
      this.playing && this.setPlaying(false);
      this.onError(error);
    } finally {
      this.loading = false;
    }
  }

  jump(frame) {
    this.setPlaying(false);
    return this.go(frame);
  }

  setPlaying(wanted) {
    if (wanted === this.playing || (wanted && this.play.disabled)) return;
    const { clip } = this;
    cancelAnimationFrame(this.ticking);
    if (wanted && this.frame === clip.time.length - 1) this.go(0);
    this.playing = wanted;
    this.play.textContent = wanted ? "Pause" : "Play";
    if (!wanted) {
      clip.halt?.();
      this.go(this.shown?.clip === clip && !this.atEnd ? this.shown.frame : this.frame);
      return;
    }
    const advance = (time) => {
      const frame = this.frameAt(time);
      this.atEnd = frame === clip.time.length - 1;
      if (frame !== this.frame) this.go(frame);
      if (this.atEnd) this.setPlaying(false);
    };
    if (clip.run?.(this.speed, advance)) return;
    let [now, last] = [clip.time[this.frame], performance.now()];
    const tick = (stamp) => {
      // A slow computer plays slowly, rather than leaping.
      const ahead = this.loading && now - clip.time[this.shown?.frame ?? 0] > 0.2;
      if (!ahead) now += (Math.max(0, stamp - last) / 1000) * this.speed;
      last = stamp;
      this.ticking = requestAnimationFrame(tick);
      advance(now);
    };
    this.ticking = requestAnimationFrame(tick);
  }

  slower() {
    const { SPEEDS } = Player;
    const playing = this.playing;
    this.setPlaying(false);
    this.speed = SPEEDS[(SPEEDS.indexOf(this.speed) + 1) % SPEEDS.length];
    this.speedButton.textContent = `${this.speed}\u00d7`;
    this.setPlaying(playing);
  }

  // The keys that both pages have. Returns whether the key was one of them.
  press({ key, shiftKey }) {
    const step = (way) => () =>
      this.jump(shiftKey ? this.frameAt(this.clip.time[this.frame] + way) : this.frame + way);
    const action = {
      " ": () => this.setPlaying(!this.playing),
      ArrowLeft: step(-1),
      ArrowRight: step(1),
      Home: () => this.jump(0),
      End: () => this.jump(Infinity),
      s: () => this.slower(),
    }[key];
    action?.();
    return Boolean(action);
  }

  scrub(event) {
    const at = ({ offsetX }) => this.frameAt(this.timeAt(offsetX));
    const [first, marks] = [at(event), event.shiftKey && this.clip.markable];
    const move = (moved) => {
      if (marks) this.marked = [Math.min(first, at(moved)), Math.max(first, at(moved))];
      this.jump(at(moved));
    };
    this.trace.setPointerCapture(event.pointerId);
    this.trace.onpointermove = move;
    this.trace.onlostpointercapture = () => (this.trace.onpointermove = null);
    move(event);
  }

  // Why the frame is not measured, then any other reason that holds for a part of the face.
  explain(frame) {
    const { parts, phrases, meanings } = this.clip;
    if (!parts.length) return [];
    const reasons = parts.map(({ codes }) => codes[frame]);
    const said = [...new Set(reasons)].filter(Boolean);
    const named = (code) => parts.filter((_, i) => reasons[i] === code).map(({ name }) => name);
    const clause = (code) => {
      const [phrase, meaning = ""] = [phrases[code], meanings[phrases[code]]];
      const lead = code === reasons[0] ? "Not measured" : ` \u00b7 ${named(code).join(", ")}`;
      // Several meanings would not fit, so they wait for the pointer.
      const textContent = `${lead}: ${phrase}${meaning && said.length === 1 ? ` (${meaning})` : ""}`;
      return Object.assign(document.createElement("span"), { textContent, title: meaning });
    };
    return [reasons[0] ? "" : "Measured", ...said.map(clause)];
  }

  redraw() {
    this.drawLanes();
    this.draw();
  }

  draw() {
    if (this.shown?.clip !== this.clip) return;
    const { frame } = this.shown;
    const now = this.clip.time[frame];
    const [from, to] = this.window;
    if (now < from || now > to) this.showTimes(now - (to - from) / 5, to - from);
    this.seek.value = now;
    this.time.value = `${now.toFixed(2)} s`;
    this.reason.replaceChildren(...this.explain(frame));
    this.face.dataset.frame = frame;
    this.drawStage();
    const pen = Player.cleared(this.trace);
    const { clientWidth: width, clientHeight: height } = this.trace;
    if (!width) return;
    pen.drawImage(this.backdrop, 0, 0, width, height);
    const band = (first, last, colour) => {
      const [left, right] = [first, last].map((time) => Math.max(this.gutter, this.xOf(time)));
      pen.fillStyle = colour;
      pen.fillRect(left - 0.75, 0, right - left + 1.5, height - Player.AXIS);
    };
    if (this.marked) band(...this.marked.map((edge) => this.clip.time[edge]), "#e69f0055");
    band(now, now, this.colour("ink"));
  }

  // A pen in CSS pixels on an empty canvas, which is as sharp as the screen.
  static cleared(canvas, { clientWidth, clientHeight } = canvas) {
    const [width, height] = [clientWidth, clientHeight].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const pen = canvas.getContext("2d");
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, clientWidth, clientHeight);
    pen.font = "12px system-ui, sans-serif";
    return pen;
  }

  colour(name) {
    return getComputedStyle(this.trace).getPropertyValue(`--${name}`);
  }

  // Over a picture, points keep their place in it. Without one, the view holds the faces.
  automaticView() {
    const { clientWidth: width, clientHeight: height } = this.face;
    const { faces, backed } = this.shown;
    const [across, down] = this.clip.size;
    const near = this.following ? faces.filter((face) => face.subject) : [];
    const held = near.length ? near : faces;
    if (backed && !(this.following && (held.length || this.faceSize))) {
      return { scale: Math.min(width / across, height / down), x: (across - 1) / 2, y: (down - 1) / 2 };
    }
    if (!held.length) return this.drawnView ?? { scale: 1, x: 0, y: 0 };
    const [[left, right], [top, bottom]] = [0, 1].map((axis) => {
      const edges = held.flatMap(({ centre, size }) => [centre[axis] - size / 2, centre[axis] + size / 2]);
      return [Math.min(...edges), Math.max(...edges)];
    });
    // The scale changes only in steps, or the face would throb.
    const size = Math.max(bottom - top, ((right - left) * height) / width, 1e-6);
    if (Math.abs(Math.log(size / this.faceSize)) > 0.25) this.faceSize = size;
    return { scale: (0.8 * height) / this.faceSize, x: (left + right) / 2, y: (top + bottom) / 2 };
  }

  toStage([x, y]) {
    const view = this.drawnView;
    const { clientWidth: width, clientHeight: height } = this.face;
    return [width / 2 + (x - view.x) * view.scale, height / 2 + (y - view.y) * view.scale];
  }

  toPicture({ offsetX, offsetY }) {
    const view = this.drawnView;
    const { clientWidth: width, clientHeight: height } = this.face;
    return [view.x + (offsetX - width / 2) / view.scale, view.y + (offsetY - height / 2) / view.scale];
  }

  drawStage() {
    const pen = Player.cleared(this.face);
    const { picture, faces, frame, notice } = this.shown;
    const { parts, phrases, size } = this.clip;
    const { scale } = (this.drawnView = this.view ?? this.automaticView());
    // A position is the centre of a pixel.
    if (picture) pen.drawImage(picture, ...this.toStage([-0.5, -0.5]), size[0] * scale, size[1] * scale);
    const code = parts[0]?.codes[frame];
    for (const face of this.decorate(faces)) this.drawFace(pen, face, Boolean(code) && !face.vivid);
    this.caption(pen, notice ?? (code ? phrases[code] : ""), 10, 22, "#eeeeee");
  }

  caption(pen, text, x, y, colour) {
    Object.assign(pen, { font: "600 14px system-ui, sans-serif", lineWidth: 3, lineJoin: "round" });
    Object.assign(pen, { strokeStyle: "#1d2430", fillStyle: colour });
    pen.strokeText(text, x, y);
    pen.fillText(text, x, y);
  }

  static regionColour({ regions }, point) {
    return Player.REGION_COLOURS[regions[point] % Player.REGION_COLOURS.length];
  }

  drawFace(pen, face, masked) {
    const { scheme } = this.clip;
    const side = face.size * this.drawnView.scale;
    const present = (point) => face.points[point]?.[0] != null;
    const colour = (point) => (masked || !face.subject ? "#c8c8c8" : Player.regionColour(scheme, point));
    const radius = Math.min(3.5, Math.max(1, side / 90));
    // The shadow keeps light points visible on a white dog.
    pen.save();
    Object.assign(pen, { lineWidth: radius / 2.5, shadowColor: "#000", shadowBlur: 2 * devicePixelRatio });
    for (const line of scheme.outlines) {
      pen.strokeStyle = colour(line[0]);
      pen.beginPath();
      line.filter(present).forEach((point) => pen.lineTo(...this.toStage(face.points[point])));
      pen.stroke();
    }
    for (const point of [...face.points.keys()].filter(present)) {
      pen.fillStyle = pen.strokeStyle = colour(point);
      pen.beginPath();
      pen.arc(...this.toStage(face.points[point]), radius * (point === face.point ? 2 : 1), 0, 7);
      face.hidden?.includes(point) ? pen.stroke() : pen.fill();
    }
    pen.restore();
    if (!face.label) return;
    const [x, y] = this.toStage(face.centre).map((centre) => centre - 0.56 * side);
    const ink = face.subject ? "#f0e442" : "#ffffff";
    Object.assign(pen, { strokeStyle: ink, lineWidth: face.chosen ? 2.5 : 0.75 });
    pen.strokeRect(x, y, 1.12 * side, 1.12 * side);
    this.caption(pen, face.label, Math.max(x, 0) + 5, Math.max(y, 26) + 17, ink);
  }

  xOf(time) {
    const [from, to] = this.window;
    return this.gutter + ((this.trace.clientWidth - this.gutter - 4) * (time - from)) / (to - from || 1);
  }

  timeAt(x) {
    const [from, to] = this.window;
    return from + ((x - this.gutter) * (to - from)) / (this.trace.clientWidth - this.gutter - 4);
  }

  showTimes(from, length) {
    const [start, end] = [this.clip.time[0], this.clip.time.at(-1)];
    length = Math.min(Math.max(length, 0.5), end - start);
    from = Math.min(Math.max(from, start), end - length);
    this.window = [from, from + length + 1e-9];
    this.drawLanes();
  }

  // A lane is { name, weight, series: [{ values, colour }], range, level, codes, spans }.
  drawLanes() {
    const pen = Player.cleared(this.backdrop, this.trace);
    const { lanes, time } = this.clip;
    const { clientWidth: width, clientHeight: height } = this.trace;
    const [first, last] = this.window.map((edge) => this.frameAt(edge));
    const xs = Array.from(time.slice(first, last + 2), (own) => this.xOf(own));
    const weights = lanes.reduce((sum, lane) => sum + lane.weight, 0);
    const unit = (height - Player.AXIS) / Math.max(weights, 8);
    let top = 0;
    for (const lane of lanes) {
      const tall = unit * lane.weight;
      pen.save();
      pen.beginPath();
      pen.rect(this.gutter, top, width, tall);
      pen.clip();
      const range = this.drawLane(pen, lane, xs, first, top + 1, tall - 3);
      pen.restore();
      Object.assign(pen, { fillStyle: this.colour("muted"), textAlign: "left", textBaseline: "middle" });
      pen.fillText(lane.name, 0, top + tall / 2, this.gutter - (range && tall < 40 ? 34 : 6));
      pen.textAlign = "right";
      if (range) pen.fillText(+range[1].toPrecision(2), this.gutter - 4, top + Math.min(8, tall / 2));
      if (range && tall > 60) pen.fillText(+range[0].toPrecision(2), this.gutter - 4, top + tall - 8);
      top += tall;
    }
    const [from, to] = this.window;
    const decade = 10 ** Math.floor(Math.log10((to - from) / 8));
    const step = decade * [1, 2, 5, 10].find((times) => times * decade >= (to - from) / 8);
    for (let tick = Math.ceil(from / step); to > from && tick * step <= to; tick++) {
      const x = this.xOf(tick * step);
      pen.textAlign = x > width - 24 ? "right" : "center";
      pen.fillRect(x - 0.5, height - Player.AXIS, 1, 3);
      pen.fillText(`${+(tick * step).toFixed(3)} s`, x, height - 7);
    }
  }

  // Returns the range of its series, if that came from their values.
  drawLane(pen, { series = [], spans = [], codes, range, level }, xs, first, top, tall) {
    for (const { start, end, colour } of spans) {
      pen.fillStyle = colour;
      pen.fillRect(this.xOf(start), top + 1, Math.max(2, this.xOf(end) - this.xOf(start)), tall - 2);
    }
    pen.fillStyle = this.colour("line");
    pen.fillRect(0, top + tall, this.trace.clientWidth, 1);
    xs.forEach((x, i) => codes?.[first + i] && pen.fillRect(x, top, (xs[i + 1] ?? x) - x + 0.5, tall));
    const known = series.flatMap(({ values }) => values.filter(Number.isFinite));
    const least = known.reduce((a, b) => Math.min(a, b), 0);
    const [low, high] = range ?? [least, known.reduce((a, b) => Math.max(a, b), least) || 1];
    const yOf = (value) => top + tall * (1 - (value - low) / (high - low));
    pen.fillStyle = this.colour("muted");
    for (let x = 0; level && x < this.trace.clientWidth; x += 8) pen.fillRect(x, yOf(level), 3, 0.75);
    for (const { values, colour } of series) {
      Object.assign(pen, { strokeStyle: colour, lineWidth: 1.25, lineCap: "round" });
      pen.beginPath();
      xs.forEach((x, i) => {
        if (!Number.isFinite(values[first + i])) return;
        if (!Number.isFinite(values[first + i - 1])) pen.moveTo(x - 0.1, yOf(values[first + i]));
        pen.lineTo(x, yOf(values[first + i]));
      });
      pen.stroke();
    }
    return !range && known.length > 0 && [low, high];
  }
}
