// A clip from the server in the player's terms: its lanes, and its frames as they are needed.
import { ask, complain, request } from "./common.js";

const FACES_AT_ONCE = 50; // frames, as the server gives them
const KEPT = 24; // answers of each kind
const LOOK_BEHIND = 10; // frames
const SETTLED = 60; // milliseconds on one frame before its neighbours are fetched
const MOST_FACE_LANES = 6;

function remembered(fetcher) {
  const kept = new Map();
  return (key) => {
    const answer = kept.get(key) ?? fetcher(key);
    answer.catch(() => kept.delete(key));
    kept.delete(key);
    kept.set(key, answer);
    if (kept.size > KEPT) kept.delete(kept.keys().next().value);
    return answer;
  };
}

async function fetchPicture(address) {
  const response = await request(address);
  return response.status === 204 ? null : createImageBitmap(await response.blob());
}

function lanesOf({ time, parts, confidence, threshold, events, excluded, faces, pieces }) {
  const [blue, orange, green, purple] = ["#2b8fd0", ...Player.COLOURS.slice(1)];
  const traces = parts.map(({ name, values, codes }) => {
    return { name: `E ${name}`, weight: name === "face" ? 3 : 1.6, codes, series: [{ values, colour: blue }] };
  });
  const series = [{ values: confidence, colour: green }];
  const sure = { name: "confidence", weight: 1.6, series, range: [0, 1], level: threshold };
  const behaviours = [...new Set(events.map(({ name }) => name))].map((name) => {
    const own = events.filter((event) => event.name === name);
    return { name, weight: 1.1, codes: excluded, spans: own.map((e) => ({ ...e, colour: e.yours ? green : orange })) };
  });
  const isSubject = ({ name }) => pieces.includes(name);
  const listed = [...faces.filter(isSubject), ...faces.filter((face) => !isSubject(face))];
  const presence = listed.slice(0, MOST_FACE_LANES).map((face) => {
    const colour = isSubject(face) ? purple : "#8b95a3";
    const spans = face.runs.map(([first, stop]) => ({ start: time[first], end: time[stop] ?? time.at(-1), colour }));
    return { name: `face ${face.name}`, weight: 1.1, spans };
  });
  return [...traces, ...(confidence.length ? [sure] : []), ...behaviours, ...presence];
}

export function forPlayer(clip, player) {
  const facesFrom = remembered((first) => ask(`clips/${clip.code}/faces/${first}`));
  const pictureAt = remembered(fetchPicture);
  const picture = (frame, kind) => pictureAt(`clips/${clip.code}/${kind}/${frame}.jpg`);
  const chunk = (frame) => facesFrom(frame - (frame % FACES_AT_ONCE));
  let { filmed } = clip;
  let last, settling;

  function lookAround(frame, way) {
    const near = [[way, "sharp"], [-way, "sharp"], ...(way < 0 ? [[-LOOK_BEHIND, "quick"]] : [])];
    let fetching = Promise.resolve();
    for (const [by, kind] of near.filter(([by]) => frame + by in clip.time)) {
      fetching = fetching.then(() => last === frame && picture(frame + by, kind)).catch(() => {});
    }
  }

  // A video that cannot be read leaves the points to play alone.
  function without(error) {
    if (error.quiet) throw error;
    filmed = false;
    complain(error);
  }

  async function load(frame) {
    const [way, hurried] = [frame === last - 1 ? -1 : 1, player.playing && player.speed > 0.25];
    const kind = hurried && !player.following && !player.view ? "quick" : "sharp";
    clearTimeout(settling);
    last = frame;
    const [shot, { frames }] = await Promise.all([filmed && picture(frame, kind).catch(without), chunk(frame)]);
    if (player.playing && frame + FACES_AT_ONCE / 2 in clip.time) chunk(frame + FACES_AT_ONCE / 2);
    if (filmed && !player.playing) settling = setTimeout(lookAround, SETTLED, frame, way);
    const faces = frames[frame % FACES_AT_ONCE].map((face) => {
      const subject = clip.pieces.includes(face.name);
      return { ...face, subject, label: subject ? `${face.name}, subject` : face.name };
    });
    return { picture: shot, backed: filmed, faces, notice: shot === null ? "this frame is damaged" : undefined };
  }

  return { ...clip, lanes: lanesOf(clip), load, markable: true };
}
