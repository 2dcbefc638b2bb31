// The web map. Shapes are drawn on canvas tiles from flat arrays, since an object for each would stall a phone.
// Users' text reaches the page only through textContent.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const TILE = 512;

function element(name, ...children) {
  const made = document.createElement(name);
  made.append(...children);
  return made;
}

/** Polygons, in pixels of the zoom `data.zoom`. */
class Shapes {
  constructor({ rings, points, steps }) {
    const starts = (counts) => {
      const sums = new Uint32Array(counts.length + 1);
      counts.forEach((count, at) => (sums[at + 1] = sums[at] + count));
      return sums;
    };
    this.count = rings.length;
    this.firstRing = starts(rings);
    this.firstPoint = starts(points);
    this.xy = Float64Array.from(steps);
    for (let at = 2; at < this.xy.length; at++) this.xy[at] += this.xy[at - 2];
    [this.left, this.top] = [0, 1].map(() => new Float64Array(this.count).fill(Infinity));
    [this.right, this.bottom] = [0, 1].map(() => new Float64Array(this.count).fill(-Infinity));
    for (let shape = 0; shape < this.count; shape++) {
      const end = this.firstPoint[this.firstRing[shape + 1]];
      for (let at = this.firstPoint[this.firstRing[shape]]; at < end; at++) {
        this.left[shape] = Math.min(this.left[shape], this.xy[2 * at]);
        this.right[shape] = Math.max(this.right[shape], this.xy[2 * at]);
        this.top[shape] = Math.min(this.top[shape], this.xy[2 * at + 1]);
        this.bottom[shape] = Math.max(this.bottom[shape], this.xy[2 * at + 1]);
      }
    }
  }

  box(shape) {
    return [this.left[shape], this.top[shape], this.right[shape], this.bottom[shape]];
  }

  /** List the shapes whose boxes come within `margin` of a square. */
  near(x, y, side, margin) {
    const found = [];
    for (let shape = 0; shape < this.count; shape++) {
      if (this.right[shape] < x - margin || this.left[shape] > x + side + margin) continue;
      if (this.bottom[shape] >= y - margin && this.top[shape] <= y + side + margin) found.push(shape);
    }
    return found;
  }

  /** Add a shape to a path, with (x, y) as the origin. */
  trace(shape, path, x, y, scale) {
    for (let ring = this.firstRing[shape]; ring < this.firstRing[shape + 1]; ring++) {
      for (let at = this.firstPoint[ring]; at < this.firstPoint[ring + 1]; at++) {
        const step = at === this.firstPoint[ring] ? "moveTo" : "lineTo";
        path[step]((this.xy[2 * at] - x) * scale, (this.xy[2 * at + 1] - y) * scale);
      }
      path.closePath();
    }
    return path;
  }
}

const [features, analysed, districts] = [data.features, data.analysed, data.districts].map((each) => new Shapes(each));
const shown = new Uint8Array(features.count).fill(1);
const map = L.map("map", { maxZoom: 21, zoomSnap: 0.25, preferCanvas: true });

function boundsOf([left, top, right, bottom]) {
  return L.latLngBounds(map.unproject([left, top], data.zoom), map.unproject([right, bottom], data.zoom));
}

/** Make a layer that calls `draw` with each tile's pen, corner and scale. */
function canvasLayer(pane, zIndex, draw) {
  map.createPane(pane).style.zIndex = zIndex;
  const layer = L.gridLayer({ pane, tileSize: TILE, updateWhenZooming: false, keepBuffer: 1 });
  layer._wrapCoords = (coords) => coords; // A map across 180° goes on past the world's edge.
  layer.createTile = ({ x, y, z }) => {
    const [tile, sharpness, scale] = [element("canvas"), Math.min(devicePixelRatio, 2), 2 ** (z - data.zoom)];
    tile.width = tile.height = TILE * sharpness;
    const pen = tile.getContext("2d");
    pen.scale(sharpness, sharpness);
    pen.lineJoin = "round";
    draw(pen, (x * TILE) / scale, (y * TILE) / scale, scale);
    return tile;
  };
  return layer.addTo(map);
}

function traceAll(shapes, x, y, scale) {
  const path = new Path2D();
  shapes.near(x, y, TILE / scale, 4 / scale).forEach((shape) => shapes.trace(shape, path, x, y, scale));
  return path;
}

function stroke(pen, path, colour, width) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: width }).stroke(path);
}

function drawGround(pen, x, y, scale) {
  const [hatch, seen] = [new Path2D(), traceAll(analysed, x, y, scale)];
  for (let at = 0; at <= 2 * TILE; at += 16) {
    hatch.moveTo(at + 1, -1);
    hatch.lineTo(-1, at + 1);
  }
  Object.assign(pen, { fillStyle: "#ffffff88" }).fillRect(0, 0, TILE, TILE);
  stroke(pen, hatch, "#888888", 1);
  Object.assign(pen, { globalCompositeOperation: "destination-out", fillStyle: "#000" }).fill(seen, "evenodd");
  pen.globalCompositeOperation = "source-over";
  stroke(pen, seen, "#555555", 1);
  const borders = traceAll(districts, x, y, scale);
  stroke(pen, borders, "#ffffff", 3.5);
  stroke(pen, borders, "#222222", 1.5);
}

const hasImagery = Object.keys(data.imagery).length > 0;
// A few hits are enlarged, to be seen from far away. Thousands would then make the whole town look hit.
const isSparse = data.grades.filter((grade) => data.styles[grade][2]).length < 1000;

/** Draw the worst last, so that it is on top. */
function drawFeatures(pen, x, y, scale) {
  for (const shape of features.near(x, y, TILE / scale, 4 / scale).reverse()) {
    if (!shown[shape]) continue;
    const [, colour, flagged] = data.styles[data.grades[shape]];
    const [left, top, right, bottom] = features.box(shape);
    const size = Math.max(right - left, bottom - top) * scale;
    if (size < 4) {
      const dot = flagged && isSparse ? 4 : Math.max(size, 1.5);
      pen.fillStyle = colour;
      pen.fillRect(((left + right) / 2 - x) * scale - dot / 2, ((top + bottom) / 2 - y) * scale - dot / 2, dot, dot);
      continue;
    }
    const path = features.trace(shape, new Path2D(), x, y, scale);
    const isClose = hasImagery && scale > 2 ** (17 - data.zoom); // Then the imagery inside is what a reader wants to see.
    pen.fillStyle = colour + (!flagged ? "28" : isClose ? "20" : "b0");
    pen.fill(path, "evenodd");
    if (flagged && !hasImagery) stroke(pen, path, "#333333", 2.5);
    stroke(pen, path, colour, flagged ? 1.8 : 1);
  }
}

function addImagery(side, zIndex) {
  const { tiles, size, zooms } = data.imagery[side];
  map.createPane(side).style.zIndex = zIndex;
  const options = { pane: side, tileSize: size, minNativeZoom: zooms[0], maxNativeZoom: zooms[1], maxZoom: 21 };
  const layer = L.tileLayer("", options);
  layer._wrapCoords = (coords) => coords;
  layer.getTileUrl = ({ x, y, z }) => tiles[`${z}/${x}/${y}`] || L.Util.emptyImageUrl;
  layer.addTo(map);
}

function dateLabel(side) {
  return element("span", `${side === "before" ? "Before" : "After"} ${data.imagery[side].dates.join(" to ")}`);
}

function addSwipe() {
  const handle = Object.assign(element("button", "◂▸"), { id: "swipe", title: "Drag to compare before and after" });
  const divider = Object.assign(element("div", dateLabel("before"), dateLabel("after"), handle), { id: "divider" });
  map.getContainer().append(divider);
  let share = 0.5;
  const clip = (to = share) => {
    share = Math.min(Math.max(to, 0.02), 0.98);
    const [corner, size] = [map.containerPointToLayerPoint([0, 0]), map.getSize()];
    const rect = (from, until) =>
      `rect(${corner.y}px, ${corner.x + until * size.x}px, ${corner.y + size.y}px, ${corner.x + from * size.x}px)`;
    map.getPane("before").style.clip = rect(0, share);
    map.getPane("after").style.clip = rect(share, 1);
    divider.style.left = `${100 * share}%`;
  };
  L.DomEvent.disableClickPropagation(handle);
  handle.onpointerdown = (event) => handle.setPointerCapture(event.pointerId);
  handle.onpointermove = (event) =>
    handle.hasPointerCapture(event.pointerId) && clip(map.mouseEventToContainerPoint(event).x / map.getSize().x);
  handle.onkeydown = (event) => clip(share + ({ ArrowLeft: -0.05, ArrowRight: 0.05 }[event.key] || 0));
  map.on("move resize", () => clip());
  clip();
}

function addOutlineSwitch() {
  const button = Object.assign(element("button", "Hide outlines"), { className: "peek leaflet-bar" });
  L.DomEvent.disableClickPropagation(button);
  button.onclick = () => {
    const pane = map.getPane("features");
    pane.hidden = !pane.hidden;
    button.textContent = pane.hidden ? "Show outlines" : "Hide outlines";
  };
  Object.assign(L.control({ position: "topright" }), { onAdd: () => button }).addTo(map);
}

const marker = L.polyline([], { color: "#00ffff", weight: 3, interactive: false });

/** Show details beside the map, where they hide none of it, and outline what they are about. */
function showDetails(title, entries, place, outline) {
  const card = document.getElementById("details");
  const text = (value) => (typeof value === "boolean" ? (value ? "yes" : "no") : String(value));
  const known = entries.filter(([, value]) => value !== null);
  const close = Object.assign(element("button", "Close"), { className: "close" });
  close.onclick = () => {
    card.hidden = true;
    marker.remove();
  };
  card.replaceChildren(
    close,
    element("h2", title),
    Object.assign(element("a", "Open in a map app"), { href: `geo:${place.map(Number).join(",")}` }),
    element("table", ...known.map(([heading, value]) => element("tr", element("th", heading), element("td", text(value))))),
  );
  card.hidden = false;
  card.parentElement.scrollTop = 0;
  marker.setLatLngs(outline).addTo(map);
}

function showFeature(shape) {
  const entries = data.columns.map(({ heading, values, codes }) => [heading, values[codes ? codes[shape] : shape]]);
  const [[, number], ...rest] = entries;
  const { Latitude, Longitude } = Object.fromEntries(entries.slice().reverse());
  const rings = [];
  const add = (x, y) => rings.at(-1).push(map.unproject([x, y], data.zoom));
  const path = { moveTo: (x, y) => rings.push([]) && add(x, y), lineTo: add, closePath: () => rings.at(-1).push(rings.at(-1)[0]) };
  features.trace(shape, path, 0, 0, 1);
  const check = ["Check", data.reviewed[shape] ? "Reviewed" : "Automatic"];
  showDetails(`${number}. ${data.styles[data.grades[shape]][0]}`, [check, ...rest], [Latitude, Longitude], rings);
}

/** Show the feature under a tap, or else the worst one within a finger's width. */
function pick({ latlng }) {
  const { x, y } = map.project(latlng, data.zoom);
  const near = features.near(x, y, 0, 10 * 2 ** (data.zoom - map.getZoom())).filter((shape) => shown[shape]);
  const pen = element("canvas").getContext("2d");
  const under = near.find((shape) => pen.isPointInPath(features.trace(shape, new Path2D(), x, y, 1), 0, 0, "evenodd"));
  if (near.length) showFeature(under ?? near[0]);
}

function addPlaces() {
  const add = (layer, { name, status, lines, place }) =>
    layer.addTo(map).on("click", () => showDetails(name, [["Status", status]], place, lines));
  for (const road of data.roads) add(L.polyline(road.lines, { color: road.colour, weight: 6, bubblingMouseEvents: false }), road);
  for (const each of [...data.facilities].reverse()) {
    const style = { radius: 7, color: "#000", fillColor: each.colour, fillOpacity: 1, bubblingMouseEvents: false };
    add(L.circleMarker(each.lines[0][0], style), each);
  }
}

/** Name each district while the view is close enough for its name to fit in it. */
function addNames() {
  const labels = data.names.map(([name, x, y]) =>
    L.tooltip(map.unproject([x, y], data.zoom), { direction: "center", permanent: true }).setContent(element("span", name)),
  );
  const place = () => {
    const scale = 2 ** (map.getZoom() - data.zoom);
    const fits = (at) => (districts.right[at] - districts.left[at]) * scale > 20 * data.names[at][0].length;
    labels.forEach((label, at) => (fits(at) ? label.addTo(map) : label.remove()));
  };
  map.on("zoomend", place);
  place();
}

function applyFilters() {
  const hidden = new Set([...document.querySelectorAll("[data-grade]:not(:checked)")].map((box) => +box.dataset.grade));
  const [check, size] = ["check", "size"].map((id) => document.getElementById(id)?.value);
  let count = 0;
  for (let shape = 0; shape < features.count; shape++) {
    const isOut = hidden.has(data.grades[shape]) || (check && data.reviewed[shape] !== +check) || data.areas[shape] < +size;
    count += shown[shape] = isOut ? 0 : 1;
  }
  const [some, all] = [count, features.count].map((each) => each.toLocaleString("en"));
  document.getElementById("shown").textContent = `The map shows ${some} of ${all}. Tap one for its details.`;
}

function goTo(box) {
  map.fitBounds(boundsOf(box), { maxZoom: 18.5, padding: [30, 30], animate: false });
  map.getContainer().scrollIntoView({ block: "nearest" });
}

const whole = Array.from({ length: analysed.count }, (_, part) => boundsOf(analysed.box(part))).reduce((all, each) => all.extend(each));
map.fitBounds(whole, { padding: [6, 6] }).setMinZoom(map.getZoom() - 1);
map.attributionControl.setPrefix("Leaflet").addAttribution(element("span", data.credit).innerHTML);
L.control.scale({ imperial: false }).addTo(map);
["after", "before"].forEach((side, order) => data.imagery[side] && addImagery(side, 200 + order));
if (data.imagery.before && data.imagery.after) addSwipe();
else if (hasImagery) map.attributionControl.addAttribution(dateLabel(Object.keys(data.imagery)[0]).innerHTML);
if (hasImagery) addOutlineSwitch();
applyFilters();
canvasLayer("ground", 300, drawGround);
const featureLayer = canvasLayer("features", 310, drawFeatures);
addPlaces();
addNames();
map.on("click", pick);

document.getElementById("totals").onchange = () => {
  applyFilters();
  featureLayer.redraw();
};
document.querySelector("aside").onclick = ({ target: { dataset } }) => {
  if (dataset.box) goTo(JSON.parse(dataset.box));
  if (dataset.feature) {
    showFeature(+dataset.feature);
    goTo(features.box(+dataset.feature));
  }
};
