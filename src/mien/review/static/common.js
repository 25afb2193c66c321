// What every page needs: elements, the server, and messages. Users' text only ever becomes text.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

let hiding;

export function say(text, bad = false) {
  Object.assign($("toast"), { textContent: text, hidden: false, className: bad ? "bad" : "" });
  clearTimeout(hiding);
  hiding = setTimeout(() => ($("toast").hidden = true), bad ? 8000 : 2500);
}

export async function request(path, body) {
  const sent = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, sent).catch(() => null);
  // A server that was started again has another token.
  $("stopped").hidden = Boolean(response) && response.status !== 403;
  if (!$("stopped").hidden) throw Object.assign(Error("Not saved: mien review has stopped."), { quiet: !body });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: "Internal error; see the terminal." }));
  throw Object.assign(Error(error), { changed: response.status === 409 });
}

export const ask = async (path, body) => (await request(path, body)).json();

export const complain = (error) => error.quiet || say(error.message, true);

// Changes are sent one at a time, in order, however fast they are made.
let queue = Promise.resolve();
export const inTurn = (change) => (queue = queue.then(change).catch(complain));
