// Check: a screenful of finds at a time.
import { $, address, ask, chosenClass, classOfKey, count, decide, element, fillClasses, inTurn, undo } from "./common.js";

const CARD_WIDTH = 150, PHONE_CARD_WIDTH = 118, CONTROLS_HEIGHT = 40;
// A browser has six connections, and a decision must not wait for one.
const PICTURES_AT_ONCE = 3;
let cards = [], start = 0, columns = 1, screenful = 1;
// By decision, the cards as they were before it.
const before = new Map();

const showing = () => $("showing").value;
const focused = () => cards.find((card) => card.item.contains(document.activeElement)) ?? cards[0];
const rest = () => cards.filter((card) => !card.item.className);

function cardOf(find) {
  const card = { ...find, select: element("select", { ariaLabel: "Class" }) };
  const button = (accept) =>
    element("button", {
      className: accept ? "accept" : "reject",
      ariaLabel: accept ? "Accept" : "Reject",
      textContent: accept ? "✓" : "✗",
      tabIndex: -1,
      onclick: () => inTurn(() => judge([card], accept)),
    });
  const picture = (card.picture = element("img", { alt: "", title: find.image }));
  picture.ondblclick = () => inTurn(() => openPicture(card));
  fillClasses(card.select, find.class);
  card.select.onchange = () => {
    const name = chosenClass(card.select);
    fillClasses(card.select, card.class);
    if (name) inTurn(() => judge([card], true, name));
  };
  const controls = element("div", {}, button(false), card.select, button(true));
  card.item = element("li", { tabIndex: 0 }, picture, element("small", { textContent: find.score.toFixed(2) }), controls);
  return card;
}

async function loadPictures(waiting) {
  for (let card; (card = waiting.shift()) && card.item.isConnected; ) {
    card.picture.src = address(`/crops/${card.id}.jpg`);
    await card.picture.decode().catch(() => (card.picture.alt = `${card.image} cannot be read`));
  }
}

export async function open() {
  const { clientWidth, clientHeight } = $("cards");
  columns = Math.max(Math.floor(clientWidth / (clientWidth < 500 ? PHONE_CARD_WIDTH : CARD_WIDTH)), 1);
  const rows = Math.max(Math.round(clientHeight / (clientWidth / columns + CONTROLS_HEIGHT)), 1);
  screenful = columns * rows;
  const { total, finds } = await ask(address(`/api/finds/${showing()}`, { start, count: screenful }));
  if (start && !finds.length) {
    start = 0;
    return open();
  }
  cards = finds.map(cardOf);
  $("cards").style.gridTemplate = `repeat(${rows}, minmax(0, 1fr)) / repeat(${columns}, 1fr)`;
  $("cards").replaceChildren(...cards.map((card) => card.item));
  const waiting = [...cards];
  for (let lane = 0; lane < PICTURES_AT_ONCE; lane++) loadPictures(waiting);
  $("showing-count").textContent = total ? `${count(start + 1)} to ${count(start + cards.length)} of ${count(total)}` : "None";
  $("earlier").disabled = !start;
  $("later").disabled = start + cards.length >= total;
  $("accept-rest").disabled = $("reject-rest").disabled = !total;
  cards[0]?.item.focus();
}

// A card changes only once its decision is on disk.
async function judge(chosen, accept, name, shownAs) {
  if (!chosen.length) return;
  const { id } = await decide("check", address("/api/verdicts"), { finds: chosen.map((card) => card.id), accept, name, shown_as: shownAs });
  before.set(id, chosen.map((card) => [card, card.item.className, card.class]));
  for (const card of chosen) show(card, accept ? "accepted" : "rejected", name ?? card.class);
  if (rest().length) (cards[cards.indexOf(chosen.at(-1)) + 1] ?? rest()[0]).item.focus();
  else await turn(1);
}

function show(card, verdict, name) {
  card.item.className = verdict;
  card.class = name;
  for (const each of cards) fillClasses(each.select, each.class);
}

async function takeBack() {
  const earlier = before.get((await undo("check")).id) ?? [];
  if (!earlier.length || earlier.some(([card]) => !cards.includes(card))) return open();
  for (const [card, verdict, name] of earlier) show(card, verdict, name);
  earlier[0][0].item.focus();
}

function turn(way) {
  // Cards that were decided otherwise have left the list.
  const staying = cards.filter((card) => ["", showing()].includes(card.item.className)).length;
  start = Math.max(start + (way > 0 ? staying : -screenful), 0);
  return open();
}

async function openPicture(card) {
  location.hash = `label/${(await ask(address(`/api/finds/${card.id}/picture`))).number}`;
}

export function press(key) {
  if (key === "Enter") {
    judgeRest(true)();
    return true;
  }
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[key];
  const withCard = (work) => () => focused() && work(focused());
  const work = {
    a: withCard((card) => judge([card], true)),
    x: withCard((card) => judge([card], false)),
    l: withCard(openPicture),
    z: takeBack,
    ...(step && { [key]: () => cards[cards.indexOf(focused()) + step]?.item.focus() }),
    ...(classOfKey(key) && { [key]: withCard((card) => judge([card], true, classOfKey(key))) }),
  }[key];
  if (work) inTurn(work);
  return Boolean(work);
}

// These take the cards that are on the screen at the click, so that a double click cannot judge unseen ones.
const judgeRest = (accept) => () => {
  const chosen = rest();
  inTurn(() => judge(chosen.filter((card) => cards.includes(card) && !card.item.className), accept, undefined, showing()));
};
$("accept-rest").onclick = judgeRest(true);
$("reject-rest").onclick = judgeRest(false);
$("undo-check").onclick = () => inTurn(takeBack);
$("earlier").onclick = () => inTurn(() => turn(-1));
$("later").onclick = () => inTurn(() => turn(1));
$("showing").onchange = () => {
  start = 0;
  inTurn(open);
};
