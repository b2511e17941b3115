// The map of stations. Leaflet loads after the page is usable.
import { loadLibrary } from "./libraries.js";

const MAX_LABEL_COUNT = 40;
const GRID_STEPS_DEG = [0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 90, 360];
let map, markerLayer, drawnJson;

// Leaflet parses a string as HTML.
const createSpan = (textContent, className = "") => Object.assign(document.createElement("span"), { textContent, className });

// Lines of latitude and longitude, for a map without tiles.
function drawGrid(layer) {
  const bounds = map.getBounds();
  const [south, west, north, east] = [bounds.getSouth(), bounds.getWest(), bounds.getNorth(), bounds.getEast()];
  const step = GRID_STEPS_DEG.find((degrees) => (east - west) / degrees < 5) ?? 360;
  const listMultiples = (low, high) => Array.from({ length: Math.floor(high / step) - Math.ceil(low / step) + 1 }, (_, index) => (Math.ceil(low / step) + index) * step);
  const addLine = (points, degrees, hemispheres, iconAnchor) => {
    const text = `${Number(Math.abs(degrees).toFixed(4))}°${hemispheres[Number(degrees < 0)]}`;
    L.polyline(points, { className: "grid-line", weight: 1, opacity: 0.35, interactive: false }).addTo(layer);
    const icon = L.divIcon({ className: "grid-label", html: createSpan(text), iconSize: null, iconAnchor });
    L.marker(points[0], { icon, interactive: false, keyboard: false, zIndexOffset: -1000 }).addTo(layer);
  };
  layer.clearLayers();
  for (const latitude of listMultiples(south, north)) addLine([[latitude, west], [latitude, east]], latitude, "NS", [0, 16]);
  for (const longitude of listMultiples(west, east)) addLine([[north, longitude], [south, longitude]], L.Util.wrapNum(longitude, [-180, 180]), "EW", [0, 0]);
}

function createMap(element, tiles, framedPositions) {
  map = L.map(element, { zoomControl: false, zoomSnap: 0.25, maxZoom: 18, attributionControl: false, scrollWheelZoom: false });
  map.on("focus", () => map.scrollWheelZoom.enable()).on("blur", () => map.scrollWheelZoom.disable());
  L.control.zoom({ position: "bottomright" }).addTo(map);
  L.control.scale({ imperial: false }).addTo(map);
  if (tiles.url) {
    L.tileLayer(tiles.url, { referrerPolicy: "strict-origin" }).addTo(map);
    if (tiles.attribution) L.control.attribution({ prefix: false }).addAttribution(createSpan(tiles.attribution).innerHTML).addTo(map);
  } else {
    const gridLayer = L.layerGroup().addTo(map);
    map.on("moveend", () => drawGrid(gridLayer));
  }
  markerLayer = L.layerGroup().addTo(map);
  map.fitBounds(framedPositions, { padding: [60, 60], maxZoom: 14 });
}

function addMarker(marker, hasLabel) {
  const dot = createSpan("", `map-dot ${marker.tone} ${marker.has_alert ? "has-alert" : ""}`);
  const icon = L.divIcon({ className: "", html: dot, iconSize: [24, 24] });
  const openStation = () => location.assign(`/stations/${marker.station}`);
  L.marker(marker.position, { icon, title: `${marker.name}: ${marker.description}`, zIndexOffset: marker.has_alert ? 2000 : marker.tone === "success" ? 0 : 1000 })
    .bindTooltip(createSpan(marker.name), { permanent: hasLabel, direction: "top", offset: [0, -6] })
    .on("click", openStation)
    .on("keypress", ({ originalEvent }) => originalEvent.key === "Enter" && openStation())
    .addTo(markerLayer);
}

async function updateMap() {
  const element = document.getElementById("map");
  if (!element) return;
  try {
    await Promise.all([loadLibrary(element.dataset.script), loadLibrary(element.dataset.style)]);
  } catch {
    element.textContent = "The map library did not load. Reload the page to try again.";
    return;
  }
  const json = document.getElementById("map-data").textContent;
  const isNewElement = map?.getContainer() !== element;
  if (json === drawnJson && !isNewElement) return;
  drawnJson = json;
  const { markers, tiles } = JSON.parse(json);
  const originLongitude = markers[0].position[1]; // A fleet can span the antimeridian.
  for (const { position } of markers) position[1] = L.Util.wrapNum(position[1], [originLongitude - 180, originLongitude + 180]);
  if (isNewElement) createMap(element, tiles, markers.filter((marker) => marker.is_framed).map((marker) => marker.position));
  markerLayer.clearLayers();
  for (const marker of markers) addMarker(marker, markers.length <= MAX_LABEL_COUNT || marker.has_alert);
}

window.addEventListener("load", updateMap);
document.addEventListener("page-refreshed", updateMap);
