"use strict";
// More markers than this would make a phone stutter, so the best-scoring in view are drawn.
const MAX_MARKERS = 3000;
// In pixels: how far from an object a finger may land.
const TAP_REACH = 24;
const data = JSON.parse(document.getElementById("data").textContent);
const objects = data.objects;
const isTouch = matchMedia("(pointer: coarse)").matches;
// One finger and the wheel scroll the page. Two fingers, or the wheel with Ctrl, work the map.
const options = { renderer: L.canvas(), maxZoom: 24, zoomSnap: 0.25, scrollWheelZoom: false, dragging: !isTouch, closePopupOnClick: false };
const map = L.map("map", options);
map.getContainer().addEventListener("wheel", (event) => {
  if (!(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  map.setZoomAround(map.mouseEventToContainerPoint(event), map.getZoom() - Math.sign(event.deltaY) / 2, { animate: false });
});
L.control.scale({ imperial: false }).addTo(map);
if (data.baseMap) {
  const attribution = "© OpenStreetMap contributors";
  L.tileLayer("https://tile.openstreetmap.org/{z}/{x}/{y}.png", { maxNativeZoom: 19, maxZoom: 24, attribution }).addTo(map);
}

function showAll() {
  map.closePopup().fitBounds(data.bounds, { animate: false });
}
showAll();
const home = Object.assign(L.DomUtil.create("button", "home"), { textContent: "Whole survey", onclick: showAll });
L.DomEvent.disableClickPropagation(home);
Object.assign(L.control({ position: "bottomright" }), { onAdd: () => home }).addTo(map);

function overlay(id, zIndex) {
  return L.imageOverlay(document.getElementById(id).getAttribute("href"), data.bounds, { pane: "tilePane", zIndex }).addTo(map);
}
const markers = L.layerGroup().addTo(map);
const outlines = L.layerGroup(
  data.footprints.map(([corners, isDoubtful]) =>
    L.polygon(corners, { color: isDoubtful ? "#ff8c1a" : "white", weight: 1, opacity: 0.6, fill: false, interactive: false })
  )
);
L.polyline(data.areas, { color: "#00d0ff", weight: 2, interactive: false }).addTo(map);
L.control.layers(null, { Imagery: overlay("imagery", 2), Density: overlay("density", 3), Objects: markers, "Photo outlines": outlines }).addTo(map);

// From the list's card, or from text nodes, so that names are never read as markup.
function describe(object) {
  const box = L.DomUtil.create("div", "card popup");
  const card = document.getElementById(`object-${object.id}`);
  box.append(...(card ? card.cloneNode(true).childNodes : [`${object.id}: ${data.classes[object.label][0]}`]));
  return box;
}

function open(object) {
  map.openPopup(describe(object), object.at, { minWidth: 176, maxWidth: 200 });
}

let drawn = [];
function drawObjects() {
  const bounds = map.getBounds();
  const inView = objects.filter((object) => bounds.contains(object.at));
  const radius = inView.length > 1000 ? 2 : inView.length > 200 ? 3 : 5;
  drawn = inView.slice(0, MAX_MARKERS);
  markers.clearLayers();
  for (const object of drawn) {
    const fillColor = data.classes[object.label][1];
    L.circleMarker(object.at, { radius, weight: 1, color: "#10222b", fillColor, fillOpacity: 1, interactive: false }).addTo(markers);
  }
  const count = inView.length > MAX_MARKERS ? `The best ${MAX_MARKERS} of ${inView.length}` : inView.length;
  const how = isTouch ? "Tap one for its picture. Move and zoom with two fingers." : "Click one for its picture. Zoom with Ctrl and the wheel.";
  document.getElementById("map-note").textContent = `${count} objects in view. ${how}`;
}
map.on("moveend", drawObjects);
drawObjects();

// The nearest object, where a marker's own click would go to whichever was drawn last.
map.on("click", (event) => {
  let [nearest, least] = [null, TAP_REACH];
  const origin = map.getPixelOrigin();
  for (const object of map.hasLayer(markers) ? drawn : []) {
    const distance = map.project(object.at).subtract(origin).distanceTo(event.layerPoint);
    if (distance < least) [nearest, least] = [object, distance];
  }
  nearest ? open(nearest) : map.closePopup();
});

data.hotSpots.forEach((at, index) => {
  const icon = L.divIcon({ className: "spot", html: String(index + 1), iconSize: [20, 20], iconAnchor: [-6, 26] });
  L.marker(at, { icon, interactive: false, keyboard: false }).addTo(map);
});
document.addEventListener("click", (event) => {
  const { spot, object } = event.target.dataset ?? {};
  if (!(spot || object)) return;
  const chosen = objects.find((each) => each.id === Number(object));
  map.closePopup().fitBounds(L.latLng(chosen ? chosen.at : data.hotSpots[spot]).toBounds(50), { animate: false });
  map.getContainer().scrollIntoView({ block: "center" });
  map.getContainer().focus({ preventScroll: true });
  if (chosen) open(chosen);
});
