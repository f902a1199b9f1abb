// What the jobs share: the server, its state, and undoing. Users' text goes into the page only as text.

export const $ = (id) => document.getElementById(id);
export const state = {};
const events = new EventTarget();
export const on = (name, listener) => events.addEventListener(name, listener);
export const count = (value) => value.toLocaleString("en", { maximumFractionDigits: Math.abs(value) < 10 ? 1 : 0 });
export const colourOf = (name) => state.colours[Math.max(state.classes.indexOf(name), 0) % state.colours.length];
export const address = (path, query = {}) => `${path}?${new URLSearchParams({ edition: state.edition, ...query })}`;

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

let fading;
export function tell(text) {
  Object.assign($("message"), { textContent: text, hidden: false });
  clearTimeout(fading);
  fading = setTimeout(() => ($("message").hidden = true), 10000);
}

export function setState(next) {
  const isNewEdition = state.edition && state.edition !== next.edition;
  Object.assign(state, next, { history: state.history ?? next.history });
  events.dispatchEvent(new Event("state"));
  if (isNewEdition) events.dispatchEvent(new Event("stale"));
}

export async function ask(url, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url, options).catch(() => {
    throw new Error(`The review is no longer running${body ? ", so this was NOT saved" : ""}. Start 'mmfloat review' again.`);
  });
  const answer = await response.json().catch(() => ({ error: `The server failed (${response.status}); see its terminal.` }));
  if (response.status === 409) {
    setState(await ask("/api/state"));
    events.dispatchEvent(new Event("stale"));
  }
  if (!response.ok) throw new Error(answer.error);
  if (answer.state) setState(answer.state);
  return answer;
}

// What the user does is carried out in order, each step after the one before has been saved.
let queue = Promise.resolve();
let waiting = 0;
export function inTurn(work) {
  document.body.ariaBusy = ++waiting > 0;
  queue = queue.then(work).catch((error) => tell(error.message)).finally(() => (document.body.ariaBusy = --waiting > 0));
}
addEventListener("beforeunload", (event) => waiting && event.preventDefault());

export async function decide(job, url, body) {
  const answer = await ask(url, body);
  state.history.push([answer.id, job]);
  return answer;
}

// Takes back this tab's last decision in a job, or after a reload the last of all.
export async function undo(job) {
  const at = state.history.findLastIndex(([, own]) => own === job);
  if (at < 0) throw new Error("There is nothing to undo here.");
  const answer = await ask("/api/undo", { id: state.history[at][0] });
  return { ...answer, id: state.history.splice(at, 1)[0][0] };
}

export function fillClasses(select, chosen) {
  if (chosen && !state.classes.includes(chosen)) state.classes.push(chosen);
  select.replaceChildren(...state.classes.map((name) => new Option(name, name, false, name === chosen)), new Option("New class…", ""));
}

export const chosenClass = (select) => select.value || prompt("The new class's name")?.trim();
export const classOfKey = (key) => (/^[1-9]$/.test(key) ? state.classes[key - 1] : undefined);
