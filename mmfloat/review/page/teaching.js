// Teach: fine-tuning, the comparison, and running the new model.
import { $, ask, count, element, inTurn, on, setState, state, tell } from "./common.js";

const WORDS = {
  training: "Learning from the finished pictures…",
  comparing: "Comparing the two models…",
  running: "Running the new model on the folder…",
  applied: "The results are now the new model's, with your decisions carried over.",
  failed: "That did not finish. The last lines below say why.",
};
// With fewer, a model often gets worse.
const ADVISED_PICTURES = 20;
let polling;

export const open = async () => setState(await ask("/api/state"));

on("state", () => {
  const { to_learn: learnt, kept_aside: aside, needed, comparison, ...now } = state.teaching;
  const isBusy = ["training", "comparing", "running"].includes(now.state);
  const advice = learnt + aside < needed ? ` Finish at least ${needed} under Label.` : learnt + aside < ADVISED_PICTURES ? ` ${ADVISED_PICTURES} or more teach it much better.` : "";
  $("material").textContent = `Finished pictures: ${count(learnt)} to learn from, and ${count(aside)} kept aside to judge by.${advice}`;
  $("start").disabled = isBusy || learnt + aside < needed;
  $("stop").hidden = $("progress").hidden = !isBusy;
  if (now.share) $("progress").value = now.share;
  else $("progress").removeAttribute("value");
  $("teaching-state").textContent = WORDS[now.state] ?? "";
  $("ran").hidden = !now.command;
  $("command").textContent = now.command;
  $("log").textContent = now.lines.join("\n");
  $("outcome").hidden = !comparison || ["training", "comparing"].includes(now.state);
  if (comparison) {
    const rows = [["Old model", comparison.old], ["New model", comparison.new]];
    const [before, after] = rows.map(([, each]) => each.missed + each.false);
    const cells = (name, each) => [name, each.found, each.missed, each.false].map((textContent) => element("td", { textContent }));
    $("comparison").tBodies[0].replaceChildren(...rows.map((row) => element("tr", {}, ...cells(...row))));
    $("kept-aside").textContent = `Pictures kept aside: ${comparison.pictures}`;
    // As for two Poisson counts, within two standard errors.
    const isClear = Math.abs(after - before) > 2 * Math.sqrt(after + before);
    $("verdict").textContent = `Mistakes there: ${after} by the new model, and ${before} by the old. ` +
      (!isClear ? "That is too close to tell them apart; more finished pictures would." : after < before ? "The new one is better." : "Keep the old one, and finish more pictures.");
    $("apply").disabled = isBusy || now.state === "applied";
    $("apply").className = after < before ? "main" : "";
    $("model").textContent = now.model;
  }
  clearTimeout(polling);
  if (isBusy) polling = setTimeout(() => open().catch((error) => tell(error.message)), 1000);
});

$("start").onclick = () => inTurn(() => ask("/api/teaching/teach", { minutes: Number($("minutes").value) }));
$("stop").onclick = () => inTurn(() => ask("/api/teaching/stop", {}));
$("apply").onclick = () => inTurn(() => ask("/api/teaching/apply", {}));
