// Correct and Label: marking everything in one place after another. Every change is saved at once.
import { BoxEditor } from "./boxes.js";
import { $, address, ask, chosenClass, classOfKey, count, decide, element, fillClasses, inTurn, state, undo } from "./common.js";
import { StretchEditor } from "./stretch.js";

const TASKS = {
  label: "Draw a tight box around every object, and delete wrong ones. Only finished pictures are taught.",
  tile: "Mark every object whose middle is in the bright part: tap it or draw around it. Delete wrong boxes.",
  stretch: "Mark everything that crosses the line while the picture is bright: pause there and tap it. Delete wrong rings.",
};
const KEYS = " Keys: Delete, 1 to 9 for a class, Enter when all is marked, Z undoes";
let job, place, editor, chosen, boxes, stretch;
let lastClass;

const owner = {
  className: () => lastClass ?? state.classes[0],
  changed: () => save(place.finished),
  selected(mark) {
    chosen = mark;
    $("delete").disabled = !mark;
    fillClasses($("class"), mark?.class ?? owner.className());
  },
};

function describe() {
  const total = job === "label" ? state.pictures : state.places;
  $("place-name").textContent = `${count(place.number + 1)} of ${count(total)}: ${place.name}`;
  const early = job === "sample" && !state.corrected ? `; ${state.needed - state.marked} more for a count` : "";
  $("saved").textContent = `${editor.marks.length} marked${place.finished ? ", finished" : ""}${early}`;
  $("reopen").hidden = !(place.finished && job === "label");
  $("back").disabled = !place.number;
  // Passing over a place would bias the sample.
  $("skip").disabled = job === "label" ? place.number + 1 >= total : !place.finished;
}

export async function open(wanted, number) {
  job = wanted;
  if (number === undefined || (job === "sample" && number > state.marked)) {
    number = job === "label" ? (await ask(address("/api/label/next"))).number ?? 0 : state.marked;
  }
  const total = job === "label" ? state.pictures : state.drawn;
  $("before-sample").hidden = total !== null;
  $("all-marked").hidden = total === null || number < total;
  $("all-marked").textContent = job === "label" ? "There are no more pictures." : "The whole sample is marked. Open the report for the result.";
  $("work").hidden = !(number < total);
  if ($("work").hidden) return;
  const next = await ask(address(`/api/${job}/${number}`));
  $("stage").hidden = $("zooming").hidden = Boolean(next.times);
  $("stretch").hidden = !next.times;
  const keys = element("span", { className: "keys", textContent: KEYS + (next.times ? ", arrows step, Space plays." : ". The wheel zooms, and the right button pans.") });
  $("task").replaceChildren(TASKS[job === "label" ? job : next.times ? "stretch" : "tile"], keys);
  editor = next.times ? (stretch ??= new StretchEditor(owner)) : (boxes ??= new BoxEditor(owner));
  try {
    await editor.show(next, address(`/pictures/${job}/${number}.jpg`));
  } catch (error) {
    $("work").hidden = true;
    throw error;
  }
  place = { ...next, job };
  history.replaceState(null, "", `#${job}/${number}`);
  describe();
}

function save(finished, then) {
  const own = place, marks = structuredClone(editor.marks);
  $("saved").textContent = "Saving…";
  inTurn(async () => {
    // A second click on one place must not finish the next, which nobody has seen.
    if (own !== place) return describe();
    try {
      own.after = (await decide(own.job, address(`/api/${own.job}/${own.number}`), { marks, finished, after: own.after })).id;
    } catch (error) {
      $("saved").textContent = "Not saved";
      throw error;
    }
    own.finished = finished;
    describe();
    await then?.();
  });
}

const finish = () => save(true, async () => {
  const next = job === "label" ? (await ask(address("/api/label/next", { from: place.number }))).number : undefined;
  await open(job, next === null ? state.pictures : next);
});
const takeBack = () => inTurn(async () => open(job, (await undo(job)).number ?? undefined));

function remove() {
  if (!chosen) return;
  editor.remove();
  owner.changed();
}

function setClass(name) {
  lastClass = name || lastClass;
  if (name && chosen) chosen.class = name;
  owner.selected(chosen);
  editor.recolour();
  if (name && chosen) owner.changed();
}

export function press(key) {
  const work = {
    z: takeBack,
    ...(!$("work").hidden && { Delete: remove, Backspace: remove, Enter: finish }),
    ...(classOfKey(key) && editor && { [key]: () => setClass(classOfKey(key)) }),
    ...(editor && editor === stretch && { " ": () => stretch.play(), ArrowLeft: () => stretch.go(stretch.at - 1), ArrowRight: () => stretch.go(stretch.at + 1) }),
  }[key];
  work?.();
  return Boolean(work);
}

$("draw").onclick = () => inTurn(async () => {
  await ask("/api/sample", {});
  await open("sample");
});
$("finish").onclick = finish;
$("reopen").onclick = () => save(false);
$("undo-marks").onclick = takeBack;
$("delete").onclick = remove;
$("back").onclick = () => inTurn(() => open(job, Math.max(place.number - 1, 0)));
$("skip").onclick = () => inTurn(() => open(job, place.number + 1));
$("class").onchange = () => {
  setClass(chosenClass($("class")));
  $("class").blur();
};
$("pan").onclick = () => ($("pan").ariaPressed = $("pan").ariaPressed !== "true");
$("zoom-in").onclick = () => boxes.zoom(1.6);
$("zoom-out").onclick = () => boxes.zoom(1 / 1.6);
