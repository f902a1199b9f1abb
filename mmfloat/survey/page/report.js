"use strict";
// More markers than this would make a phone stutter, so the best-scoring in view are drawn.
const MAX_MARKERS = 3000;
const data = JSON.parse(document.getElementById("data").textContent);
const colours = new Map(data.colours);
const objects = [...data.objects].sort((a, b) => b.score - a.score);
const map = L.map("map", { renderer: L.canvas({ tolerance: 6 }), maxZoom: 24, zoomSnap: 0.25 });
L.control.scale({ imperial: false }).addTo(map);
if (data.baseMap) {
  const attribution = "© OpenStreetMap contributors";
  L.tileLayer("https://tile.openstreetmap.org/{z}/{x}/{y}.png", { maxNativeZoom: 19, maxZoom: 24, attribution }).addTo(map);
}

const footprints = L.featureGroup(
  data.footprints.map(([corners, heading]) => {
    const color = heading === "doubtful" ? "#ff8c1a" : "#7fb6cc";
    return L.polygon(corners, { color, weight: 1, opacity: 0.35, fillOpacity: 0.05, interactive: false });
  })
).addTo(map);
map.fitBounds(footprints.getBounds(), { padding: [12, 12] });

// Built from text nodes, so that names are never read as markup.
function describe(object) {
  const box = L.DomUtil.create("div", "popup");
  if (object.crop) {
    Object.assign(L.DomUtil.create("img", "", box), { src: `data:image/jpeg;base64,${object.crop}`, alt: object.class });
  }
  L.DomUtil.create("b", "", box).textContent = `${object.object_id}: ${object.class}`;
  const { lat, lng } = L.latLng(object.at).wrap();
  const lines = [
    `${object.size_m} m, score ${object.score}, seen ${object.sightings}×`,
    `${lat.toFixed(6)}, ${lng.toFixed(6)} ± ${object.error_m} m`,
    `${object.image} (heading ${object.heading})`,
  ];
  for (const line of lines) L.DomUtil.create("div", "", box).textContent = line;
  return box;
}

const markers = L.layerGroup().addTo(map);
function drawObjects() {
  const bounds = map.getBounds();
  const inView = objects.filter((object) => bounds.contains(object.at));
  const radius = inView.length > 1000 ? 2.5 : 5;
  markers.clearLayers();
  for (const object of inView.slice(0, MAX_MARKERS)) {
    const style = { radius, weight: 1, color: "#10222b", fillColor: colours.get(object.class), fillOpacity: 1 };
    L.circleMarker(object.at, { ...style, bubblingMouseEvents: false })
      .on("click", () => map.openPopup(describe(object), object.at, { maxWidth: 240 }))
      .addTo(markers);
  }
  document.getElementById("map-note").textContent =
    inView.length > MAX_MARKERS
      ? `Showing the best ${MAX_MARKERS} of ${inView.length} objects in view. Zoom in for all.`
      : `${inView.length} objects in view. Tap one for its picture. Outlines are photos; numbers are hot spots.`;
}
map.on("moveend", drawObjects);
drawObjects();

data.hotSpots.forEach((at, index) => {
  const icon = L.divIcon({ className: "spot", html: String(index + 1), iconSize: [20, 20], iconAnchor: [-6, 26] });
  L.marker(at, { icon, interactive: false }).addTo(map);
});
for (const button of document.querySelectorAll("[data-spot]")) {
  button.addEventListener("click", () => {
    map.fitBounds(L.latLng(data.hotSpots[button.dataset.spot]).toBounds(50));
    map.getContainer().scrollIntoView({ block: "center" });
  });
}
