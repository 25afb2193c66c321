"use strict";
// The clip player. report/player.py packs what this unpacks.
(() => {
  const part = (name) => document.getElementById(`player-${name}`);
  if (!part("data")) return;
  const { clips, schemes, threshold } = JSON.parse(part("data").textContent);
  const [list, video, photo, seek, button] = ["list", "video", "photo", "seek", "play"].map(part);
  const face = part("face").getContext("2d");
  const trace = part("trace").getContext("2d", { willReadFrequently: true });
  const TRACE_COLOURS = ["#0072b2", "#d55e00"];
  const REGION_COLOURS = ["#ffffff", "#56b4e9", "#00c88c", "#f0e442", "#e69f00", "#e079bb"];
  const MISSING = -128;
  const PLOT = { left: 90, right: 1940, top: 40, bottom: 290, stripTop: 315, stripBottom: 395 };

  const links = [...document.querySelectorAll('#clip-table a[href^="#clip-"]')];
  const lines = new Map(links.map((link) => [+link.hash.slice(6), link.closest("tr")]));

  let clip, backdrop, now, lastTick, ticking;
  let playing = false;

  const bytes = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer;

  function unpack(packed) {
    const numbers = new Float32Array(bytes(packed.rows));
    const offsets = new Int8Array(bytes(packed.offsets));
    const scheme = schemes[packed.scheme];
    const codes = new Int8Array(bytes(packed.codes));
    const [width, parts] = [5 + packed.names.length, packed.parts.length];
    const frames = [];
    for (let at = 0, used = 0; at < numbers.length; at += width) {
      const [time, x, y, step, ...values] = numbers.subarray(at, at + width);
      const confidence = values.pop();
      const points = isNaN(x) ? null : offsets.subarray(used, (used += 2 * scheme.regions.length));
      const reasons = codes.subarray(parts * frames.length, parts * (frames.length + 1));
      frames.push({ time, x, y, step, values, confidence, reasons, masked: reasons[0] > 0, points });
    }
    return { ...packed, scheme, frames, start: frames[0].time, end: frames.at(-1).time };
  }

  // Why the frame is not measured, then any other reason that holds for a part of the face.
  function explain({ reasons }) {
    const own = reasons[0] ? `Not measured: ${clip.phrases[reasons[0]]}` : "Measured";
    const others = [...new Set(reasons)].filter((code) => code && code !== reasons[0]);
    const parts = (code) => clip.parts.filter((_, i) => reasons[i] === code).join(", ");
    return [own, ...others.map((code) => `${parts(code)}: ${clip.phrases[code]}`)].join(" \u00b7 ");
  }

  function frameAt(time) {
    let [low, high] = [0, clip.frames.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if (clip.frames[middle].time <= time + 1e-3) low = middle;
      else high = middle - 1;
    }
    return clip.frames[low];
  }

  // Over a preview, points keep their place in the picture. Without one, the view follows the face.
  function viewOf(frame) {
    const { width, height } = face.canvas;
    if (video.hidden && photo.hidden) {
      return { scale: (0.6 * height) / (254 * clip.usualStep), x: frame.x, y: frame.y };
    }
    const [across, down] = clip.size;
    return { scale: Math.min(width / across, height / down), x: (across - 1) / 2, y: (down - 1) / 2 };
  }

  function drawFace(frame) {
    const { width, height } = face.canvas;
    face.clearRect(0, 0, width, height);
    const notice = frame.masked ? clip.phrases[frame.reasons[0]] : clip.scheme.regions.length ? "" : "no landmarks";
    face.font = "28px sans-serif";
    face.fillStyle = "#dddddd";
    face.lineWidth = 5;
    face.strokeStyle = "#1d2430";
    face.strokeText(notice, 16, 38);
    face.fillText(notice, 16, 38);
    if (!frame.points) return;
    const view = viewOf(frame);
    const place = (point) => [
      width / 2 + (frame.x + frame.points[2 * point] * frame.step - view.x) * view.scale,
      height / 2 + (frame.y + frame.points[2 * point + 1] * frame.step - view.y) * view.scale,
    ];
    const present = (point) => frame.points[2 * point] !== MISSING;
    const colour = (point) =>
      frame.masked ? "#999999" : REGION_COLOURS[clip.scheme.regions[point] % REGION_COLOURS.length];
    const radius = Math.min(5, Math.max(2, 3 * frame.step * view.scale));
    face.lineWidth = radius / 2;
    for (const line of clip.scheme.outlines) {
      face.strokeStyle = colour(line[0]);
      face.beginPath();
      line.filter(present).forEach((point) => face.lineTo(...place(point)));
      face.stroke();
    }
    for (const point of [...clip.scheme.regions.keys()].filter(present)) {
      face.fillStyle = colour(point);
      face.beginPath();
      face.arc(...place(point), radius, 0, 2 * Math.PI);
      face.fill();
    }
  }

  const xOf = (time) =>
    PLOT.left + ((PLOT.right - PLOT.left) * (time - clip.start)) / (clip.end - clip.start || 1);

  function stroke(colour, points, dashes = []) {
    trace.strokeStyle = colour;
    trace.setLineDash(dashes);
    trace.beginPath();
    let joined = false;
    for (const [x, y] of points) {
      if (!isNaN(y)) trace[joined ? "lineTo" : "moveTo"](x, y);
      joined = !isNaN(y);
    }
    trace.stroke();
  }

  function label(text, x, y, align, colour = "#5b6573") {
    trace.fillStyle = colour;
    trace.textAlign = align;
    trace.fillText(text, x, y);
  }

  function drawBackdrop() {
    const { frames, names } = clip;
    const values = frames.flatMap((frame) => frame.values).filter(isFinite);
    const low = values.reduce((a, b) => Math.min(a, b), 0);
    const high = values.reduce((a, b) => Math.max(a, b), low) || 1;
    const yOf = (value) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * (value - low)) / (high - low);
    const stripY = (value) => PLOT.stripBottom - (PLOT.stripBottom - PLOT.stripTop) * value;
    const level = (y) => [[PLOT.left, y], [PLOT.right, y]];
    trace.clearRect(0, 0, trace.canvas.width, trace.canvas.height);
    trace.fillStyle = "#e3e6ea";
    frames.forEach((frame, i) => {
      const [from, to] = [frame, frames[i + 1] ?? frame].map(({ time }) => xOf(time));
      if (frame.masked) trace.fillRect(from, PLOT.top, to - from + 1, PLOT.stripBottom - PLOT.top);
    });
    trace.font = "24px sans-serif";
    trace.lineWidth = 2.5;
    stroke("#999999", level(PLOT.bottom));
    stroke("#999999", level(stripY(threshold)), [10, 10]);
    stroke("#009e73", frames.map((frame) => [xOf(frame.time), stripY(frame.confidence || 0)]));
    let x = PLOT.left;
    const key = [...names.map((name, i) => [name, TRACE_COLOURS[i]]), ["confidence", "#009e73"], ["shaded: not measured"]];
    for (const [name, colour] of key) {
      label(name, x, 24, "left", colour);
      x += trace.measureText(name).width + 40;
    }
    names.forEach((_, i) => stroke(TRACE_COLOURS[i], frames.map((f) => [xOf(f.time), yOf(f.values[i])])));
    for (const value of [low, high]) label(+value.toPrecision(3), PLOT.left - 10, yOf(value) + 8, "right");
    label(threshold, PLOT.left - 10, stripY(threshold) + 8, "right");
    label(`${clip.start.toFixed(1)} s`, PLOT.left, 428, "left");
    label(`${clip.end.toFixed(1)} s`, PLOT.right, 428, "right");
    backdrop = trace.getImageData(0, 0, trace.canvas.width, trace.canvas.height);
  }

  function show(time) {
    now = Math.min(Math.max(time, clip.start), clip.end);
    seek.value = now;
    part("time").value = `${now.toFixed(2)} s`;
    drawFace(frameAt(now));
    part("reason").textContent = explain(frameAt(now));
    trace.putImageData(backdrop, 0, 0);
    stroke("#1d2430", [[xOf(now), PLOT.top], [xOf(now), PLOT.stripBottom]]);
  }

  // The video goes to the very frame whose points are drawn.
  function jump(time) {
    show(time);
    // A little past the frame's own time, so that rounding never shows the one before.
    if (!video.hidden) video.currentTime = frameAt(now).time - clip.ahead + 1e-3;
  }

  function advance(time) {
    show(time);
    if (now >= clip.end - 1e-3) setPlaying(false);
  }

  // With a video, each frame that it shows draws its own points; without one, the clock does.
  function follow(_, { mediaTime }) {
    if (playing) advance(mediaTime + clip.ahead);
    video.requestVideoFrameCallback(follow);
  }

  function tick(stamp) {
    if (!playing) return;
    if (video.hidden) advance(now + Math.max(0, stamp - lastTick) / 1000);
    else if (!video.requestVideoFrameCallback) advance(video.currentTime + clip.ahead);
    lastTick = stamp;
    ticking = requestAnimationFrame(tick);
  }

  function setPlaying(wanted) {
    const stops = playing && !wanted;
    playing = wanted;
    button.textContent = playing ? "Pause" : "Play";
    cancelAnimationFrame(ticking);
    if (stops) video.pause();
    if (stops) jump(now);
    if (!playing) return;
    if (now >= clip.end - 1e-3) jump(clip.start);
    // A pause or another clip interrupts the request to play, which is no fault.
    if (!video.hidden) video.play().catch(() => {});
    lastTick = performance.now();
    ticking = requestAnimationFrame(tick);
  }

  function choose(number) {
    setPlaying(false);
    clip = unpack(clips[number]);
    const steps = clip.frames.map((frame) => frame.step).filter(isFinite);
    clip.usualStep = steps.sort((a, b) => a - b)[steps.length >> 1];
    const shown = clip.preview.endsWith(".mp4") ? video : clip.preview ? photo : null;
    for (const element of [video, photo]) element.hidden = element !== shown;
    if (shown) shown.src = clip.preview.split("/").map(encodeURIComponent).join("/");
    const thinned = clip.stride > 1 ? ` · 1 frame in ${clip.stride} is shown, to keep this file small` : "";
    part("title").textContent = clip.title;
    part("facts").textContent = clip.facts + thinned;
    part("missing").textContent = shown ? "" : "This clip has no preview, so it plays without a picture.";
    list.value = number;
    for (const [row, line] of lines) line.classList.toggle("chosen", row === clip.row);
    Object.assign(seek, { min: clip.start, max: clip.end });
    button.disabled = clip.frames.length < 2;
    drawBackdrop();
    jump((clip.frames.find((frame) => !frame.masked) ?? clip.frames[0]).time);
  }

  function fillList() {
    const words = part("filter").value.toLowerCase().split(/\s+/);
    const wanted = [...clips.keys()].filter((number) => {
      const { title, facts, row } = clips[number];
      const fits = words.every((word) => `${title} ${facts}`.toLowerCase().includes(word));
      if (lines.has(row)) lines.get(row).hidden = !fits;
      return fits;
    });
    const name = ({ title, used }) => (used ? title : `${title} (left out)`);
    list.replaceChildren(...wanted.map((number) => new Option(name(clips[number]), number)));
    document.getElementById("player").classList.toggle("empty", !wanted.length);
    if (wanted.length) {
      const first = (test) => wanted.find((number) => test(clips[number]));
      return choose(first(({ row }) => row === clip?.row) ?? first(({ used }) => used) ?? wanted[0]);
    }
    setPlaying(false);
    part("title").textContent = "No clip fits the filter.";
    part("facts").textContent = "";
  }

  // Dots and rows link to #clip-<row of clips.csv>.
  function open(address) {
    const number = clips.findIndex(({ row }) => address === `#clip-${row}`);
    if (number < 0) return;
    if (![...list.options].some(({ value }) => +value === number)) {
      part("filter").value = "";
      fillList();
    }
    choose(number);
    document.getElementById("player").scrollIntoView();
  }

  // The report may travel without its previews; the landmarks then play alone.
  for (const element of [video, photo]) {
    element.addEventListener("error", () => {
      if (element.hidden) return;
      element.hidden = true;
      part("missing").textContent =
        `The ${element === video ? "video" : "picture"} is missing: ${clip.preview} is not beside ` +
        "this page. Ask for the whole results folder to see it.";
      show(now);
    });
  }
  video.requestVideoFrameCallback?.(follow);
  video.addEventListener("ended", () => playing && advance(clip.end));
  list.addEventListener("change", () => choose(+list.value));
  part("filter").addEventListener("input", fillList);
  button.addEventListener("click", () => setPlaying(!playing));
  seek.addEventListener("input", () => jump(+seek.value));
  part("trace").addEventListener("click", (event) => {
    const x = (event.offsetX * trace.canvas.width) / trace.canvas.clientWidth;
    jump(clip.start + ((clip.end - clip.start) * (x - PLOT.left)) / (PLOT.right - PLOT.left));
  });
  document.addEventListener("click", ({ target }) => open(target.closest("a")?.hash));
  fillList();
  open(location.hash);
})();
