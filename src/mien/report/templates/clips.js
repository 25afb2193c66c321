// The report's list of clips, which feeds the player. report/player.py packs what this unpacks.
(() => {
  const part = (name) => document.getElementById(`player-${name}`);
  if (!part("data")) return;
  const { clips, schemes, threshold, meanings } = JSON.parse(part("data").textContent);
  const [list, video, photo] = ["list", "video", "photo"].map(part);
  const player = new Player({ gutter: 96 });
  const MISSING = -128;

  const links = [...document.querySelectorAll('#clip-table a[href^="#clip-"]')];
  const lines = new Map(links.map((link) => [+link.hash.slice(6), link.closest("tr")]));

  let clip, onTime;

  const bytes = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer;
  const column = (flat, width, at) => Array.from(flat.filter((_, i) => i % width === at));

  function unpack(packed) {
    const [numbers, width] = [new Float32Array(bytes(packed.rows)), 5 + packed.names.length];
    const columns = Array.from({ length: width }, (_, at) => column(numbers, width, at));
    const [time, xs, ys, steps, ...traces] = columns;
    const [offsets, flags] = [packed.offsets, packed.codes].map((text) => new Int8Array(bytes(text)));
    const parts = packed.parts.map((name, at) => ({ name, codes: column(flags, packed.parts.length, at) }));
    const [scheme, { codes }] = [schemes[packed.scheme], parts[0]];
    let used = 0;
    const starts = xs.map((x) => (isNaN(x) ? -1 : 2 * scheme.regions.length * used++));

    function load(frame) {
      // A little past the frame's own time, so that rounding never shows the one before.
      if (!video.hidden && !player.playing) video.currentTime = time[frame] - packed.ahead + 1e-3;
      const [centre, step] = [[xs[frame], ys[frame]], steps[frame]];
      const points = scheme.regions.map((_, point) => {
        const offset = offsets.subarray(starts[frame] + 2 * point);
        return offset[0] === MISSING ? null : centre.map((own, axis) => own + offset[axis] * step);
      });
      const faces = starts[frame] < 0 ? [] : [{ centre, size: 254 * step, points, subject: true }];
      const notice = codes[frame] || points.length ? undefined : "no landmarks";
      return { faces, notice, backed: !(video.hidden && photo.hidden) };
    }

    const confidence = [{ values: traces.pop(), colour: Player.COLOURS[2] }];
    // Each has its own scale, since D is often ten times E.
    const lane = (values, i) => {
      return { name: packed.names[i], weight: i ? 3 : 5, series: [{ values, colour: Player.COLOURS[i] }], codes };
    };
    const lanes = [
      ...traces.map(lane),
      { name: "confidence", weight: 2, series: confidence, codes, range: [0, 1], level: threshold },
    ];
    return { ...packed, time, scheme, parts, meanings, lanes, load, run, halt: () => video.pause() };
  }

  // With a video, each frame that it shows draws its own points.
  function run(speed, advance) {
    if (video.hidden) return false;
    onTime = advance;
    video.playbackRate = speed;
    // A pause or another clip interrupts the request to play, which is no fault.
    video.play().catch(() => {});
    return true;
  }

  function follow(_, { mediaTime }) {
    if (player.playing && !video.hidden) onTime(mediaTime + clip.ahead);
    video.requestVideoFrameCallback(follow);
  }

  function choose(number) {
    player.setPlaying(false);
    clip = unpack(clips[number]);
    const shown = clip.preview.endsWith(".mp4") ? video : clip.preview ? photo : null;
    for (const element of [video, photo]) element.hidden = element !== shown;
    if (shown) shown.src = clip.preview.split("/").map(encodeURIComponent).join("/");
    const thinned = clip.stride > 1 ? ` · 1 frame in ${clip.stride} is shown, to keep this file small` : "";
    part("title").textContent = clip.title;
    part("facts").textContent = `${clip.facts}${thinned} · shaded frames are not measured`;
    part("missing").textContent = shown ? "" : "This clip has no preview, so it plays without a picture.";
    list.value = number;
    for (const [row, line] of lines) line.classList.toggle("chosen", row === clip.row);
    player.open(clip, Math.max(0, clip.parts[0].codes.indexOf(0)));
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
    player.setPlaying(false);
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
      player.jump(player.frame);
    });
  }
  if (video.requestVideoFrameCallback) video.requestVideoFrameCallback(follow);
  else video.addEventListener("timeupdate", () => player.playing && onTime(video.currentTime + clip.ahead));
  video.addEventListener("ended", () => player.playing && onTime(Infinity));
  list.addEventListener("change", () => choose(+list.value));
  part("filter").addEventListener("input", fillList);
  document.getElementById("player").addEventListener("keydown", (event) => {
    const typing = event.target.matches("select, [type=search]") || event.ctrlKey || event.metaKey;
    if (!typing && player.press(event)) event.preventDefault();
  });
  document.addEventListener("click", ({ target }) => open(target.closest("a")?.hash));
  fillList();
  open(location.hash);
})();
