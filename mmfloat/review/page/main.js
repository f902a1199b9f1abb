import { $, ask, count, inTurn, on, setState, state } from "./common.js";
import * as gallery from "./gallery.js";
import * as marking from "./marking.js";
import * as teaching from "./teaching.js";

const JOBS = { check: ["check", gallery], sample: ["marking", marking], label: ["marking", marking], teach: ["teach", teaching] };
let current;

function show() {
  const [name, number] = location.hash.slice(1).split("/");
  const job = Object.hasOwn(JOBS, name) ? name : "check";
  const [section, module] = JOBS[job];
  for (const each of document.querySelectorAll("section")) each.hidden = each.id !== section;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${job}` ? "page" : null;
  current = module;
  return module.open(job, number === undefined ? undefined : Number(number));
}

on("state", () => {
  document.title = `Review: ${state.title}`;
  const parts = [`Detector: ${count(state.raw)}`, `checked ${count(state.checked)} of ${count(state.finds)}`];
  if (state.corrected) {
    const [total, low, high] = state.corrected.map(count);
    parts.push(`corrected: ${total} (95 %: ${low} to ${high})`);
  }
  $("figures").textContent = parts.join(" · ");
});
on("stale", () => inTurn(show));
addEventListener("hashchange", () => inTurn(show));
addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("select, input:not([type=range])");
  const isPressing = event.target.matches("button:focus-visible, a") && [" ", "Enter"].includes(event.key);
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const isBrowsers = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  if (!isTyping && !isPressing && !isBrowsers && current?.press?.(key)) event.preventDefault();
});
// Keys go on working after a click.
addEventListener("click", (event) => event.detail && event.target.closest("button, a")?.blur());
$("message").onclick = () => ($("message").hidden = true);

inTurn(async () => {
  setState(await ask("/api/state"));
  await show();
});
