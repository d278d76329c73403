// Elements, charts and the track. What a node said only ever enters the page as a text node.

const FLAGS = { 1: "good", 2: "not evaluated", 3: "suspect", 4: "bad", 9: "missing" };
const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR;
const TIME_STEPS = [
  ...[1, 2, 5, 15, 30].map((n) => n * SECOND), ...[1, 2, 5, 15, 30].map((n) => n * MINUTE),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR), ...[1, 2, 7, 14, 30, 91, 365].map((n) => n * DAY),
];

export function element(tag, attributes, ...children) {
  const made = ["svg", "path", "text"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export const stamp = (ms) => new Date(ms).toJSON()?.slice(0, 19).replace("T", " ") ?? "";

function number(value, digits = 6) {
  const rounded = Number(value.toPrecision(digits)), size = Math.abs(rounded);
  return size && (size < 1e-4 || size >= 1e7) ? rounded.toExponential() : String(rounded);
}

function extent(values) {
  if (!values.length) return [0, 1];
  const low = Math.min(...values), high = Math.max(...values);
  const margin = (high - low) * 0.06 || Math.abs(low) * 0.01 || 1;
  return [low - margin, high + margin];
}

function multiples(low, high, step) {
  const first = Math.ceil(low / step), count = Math.floor(high / step) - first + 1;
  return Array.from({ length: Math.min(count, 30) || 0 }, (_, i) => (first + i) * step);
}

function ticks(low, high, count) {
  const rough = (high - low) / count, power = 10 ** Math.floor(Math.log10(rough));
  return multiples(low, high, power * [1, 2, 5, 10].find((n) => n * power >= rough));
}

function timeTicks(low, high, count) {
  const rough = (high - low) / count;
  const step = TIME_STEPS.find((size) => size >= rough) ?? Math.ceil(rough / 365 / DAY) * 365 * DAY;
  const label = (ms) => ms % DAY ? stamp(ms).slice(11, step < MINUTE ? 19 : 16) : stamp(ms).slice(step < 30 * DAY ? 5 : 0, 10);
  return multiples(low, high, step).map((ms) => [ms, label(ms)]);
}

const path = (kind, d) => element("path", { class: kind, d });

// Axes in an svg of this size, and the functions that place values on them.
function frame(svg, width, height, [x0, x1], [y0, y1], xTicks, yTicks) {
  const least = width > 600 ? 8 : 5; // wide charts stand one above another, and should line up
  const left = 12 + 6.3 * Math.max(least, ...yTicks.map(([, label]) => label.length)), bottom = height - 18;
  const x = (value) => left + ((value - x0) / (x1 - x0)) * (width - left - 6);
  const y = (value) => Math.max(4, Math.min(bottom, bottom - ((value - y0) / (y1 - y0)) * (bottom - 6)));
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  for (const [value, label] of yTicks) {
    svg.append(path("grid", `M${left},${y(value)}H${width}`));
    svg.append(element("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, label));
  }
  for (const [value, label] of xTicks) {
    svg.append(path("grid", `M${x(value)},4V${bottom}`));
    if (x(value) < width - 3.2 * label.length) {
      svg.append(element("text", { x: x(value), y: height - 3, "text-anchor": "middle" }, label));
    }
  }
  return { x, y, bottom, valueAt: (px) => x0 + ((px - left) / (width - left - 6)) * (x1 - x0) };
}

// Runs of rows that are all present, with no step in time over `longest`.
function runs(times, longest, present) {
  const result = [];
  times.forEach((time, i) => {
    if (!present(i)) return;
    if (!i || !present(i - 1) || time - times[i - 1] > longest) result.push([]);
    result.at(-1).push(i);
  });
  return result;
}

function reading(chart, i) {
  if (chart.values[i] == null) return "missing";
  const plusMinus = chart.uncertainty?.[i] == null ? "" : ` ± ${number(chart.uncertainty[i], 2)}`;
  const flag = chart.flags?.[i] > 2 ? ` (${FLAGS[chart.flags[i]]})` : "";
  return `${number(chart.values[i])}${plusMinus} ${chart.unit}${flag}`;
}

// Append a chart to `parent`, which must be in the page. `zoom` gets the times of a drag.
export function chart(parent, series, times, longest, zoom) {
  const { values, raw, flags, uncertainty } = series;
  const newest = () => reading(series, times.length - 1);
  const readout = element("small", {}, newest());
  const title = raw ? [series.name, element("small", {}, ` over ${series.rawName}`)] : [series.name];
  const svg = element("svg", { role: "img", "aria-label": series.name });
  const caption = element("figcaption", { class: "top" }, element("b", {}, ...title), readout);
  parent.append(element("figure", { class: series.large ? "card wide" : "card" }, caption, svg));

  // Bad values are drawn at the edge, so that one spike does not flatten the rest.
  const sound = (i) => values[i] != null && flags?.[i] !== 4;
  const spread = (i) => (flags?.[i] > 2 ? 0 : uncertainty?.[i] ?? 0);
  const shown = values.flatMap((value, i) => (sound(i) ? [value - spread(i), value + spread(i), raw?.[i] ?? value] : []));
  const range = extent(shown.length ? shown : values.filter((value) => value != null));
  const span = times.at(-1) > times[0] ? [times[0], times.at(-1)] : [times[0] - SECOND, times[0] + SECOND];
  const width = svg.clientWidth, height = series.large ? 220 : 120;
  const levels = ticks(...range, series.large ? 6 : 5).map((value) => [value, number(value, 10)]);
  const { x, y, bottom, valueAt } = frame(svg, width, height, span, range, timeTicks(...span, width / 90), levels);

  const point = (i, value) => `${x(times[i]).toFixed(1)},${y(value).toFixed(1)}`;
  const line = (column, present) => runs(times, longest, present).map((run) => `M${run.map((i) => point(i, column[i])).join("L")}h.1`).join("");
  const marks = (flag, shape) => values.map((value, i) => (value != null && flags[i] === flag ? `M${point(i, value)}${shape}` : "")).join("");
  if (raw) svg.append(path("raw", line(raw, (i) => raw[i] != null)));
  if (uncertainty) {
    const edge = (run, sign) => run.map((i) => point(i, values[i] + sign * uncertainty[i])).join("L");
    const bands = runs(times, longest, (i) => sound(i) && uncertainty[i] != null);
    svg.append(path("band", bands.map((run) => `M${edge(run, 1)}L${edge([...run].reverse(), -1)}Z`).join("")));
  }
  svg.append(path("value", line(values, sound)));
  if (flags) svg.append(path("suspect", marks(3, "h.1")), path("bad", marks(4, "m-3,-3l6,6m0,-6l-6,6")));

  const cursor = svg.appendChild(path("cursor", ""));
  const at = (event) => event.clientX - svg.getBoundingClientRect().left;
  let from = null;
  svg.onpointerdown = (event) => {
    from = at(event);
    svg.setPointerCapture(event.pointerId);
  };
  svg.onpointermove = (event) => {
    const time = valueAt(at(event));
    const i = times.reduce((best, t, j) => (Math.abs(t - time) < Math.abs(times[best] - time) ? j : best), 0);
    readout.textContent = `${stamp(times[i])}: ${reading(series, i)}`;
    cursor.setAttribute("d", from == null ? `M${x(times[i])},4V${bottom}` : `M${from},4H${at(event)}V${bottom}H${from}Z`);
  };
  svg.onpointerup = (event) => {
    if (from != null && Math.abs(at(event) - from) > 12) {
      zoom(...[from, at(event)].sort((a, b) => a - b).map((px) => Math.round(valueAt(px))));
    }
    from = null;
  };
  svg.onpointerleave = () => {
    from = null;
    cursor.setAttribute("d", "");
    readout.textContent = newest();
  };
}

// The track on a graticule, with a mile east as long as a mile north.
export function track(parent, { lat, lon, times }) {
  const north = (value) => `${number(Math.abs(value), 7)}°${value < 0 ? "S" : "N"}`;
  const east = (value) => {
    const wrapped = ((((value + 180) % 360) + 360) % 360) - 180;
    return `${number(Math.abs(wrapped), 8)}°${wrapped < 0 ? "W" : "E"}`;
  };
  const [lastLat, lastLon] = [lat.at(-1), lon.at(-1)].map((value) => Number(value.toFixed(4)));
  const svg = element("svg", { role: "img", "aria-label": "Track" });
  parent.append(element("p", {}, element("small", {}, `${north(lastLat)} ${east(lastLon)} at ${stamp(times.at(-1))}`)), svg);
  const width = svg.clientWidth, height = 280;
  const [[south, top], [west, right]] = [lat, lon].map((values) => [Math.min(...values), Math.max(...values)]);
  const squeeze = Math.max(0.05, Math.cos(((south + top) / 2) * (Math.PI / 180)));
  const [across, up] = [(width - 70) / squeeze, height - 24];
  const perPixel = 1.15 * Math.max((top - south) / up, (right - west) / across, 1e-5);
  const around = (low, high, size) => [-1, 1].map((sign) => (low + high + sign * size * perPixel) / 2);
  const xs = around(west, right, across), ys = around(south, top, up);
  const { x, y } = frame(
    svg, width, height, xs, ys,
    ticks(...xs, width / 90).map((value) => [value, east(value)]),
    ticks(...ys, 6).filter((value) => Math.abs(value) <= 90).map((value) => [value, north(value)]),
  );
  const points = lat.map((value, i) => `${x(lon[i]).toFixed(1)},${y(value).toFixed(1)}`);
  svg.append(path("value", `M${points.join("L")}`), path("here", `M${points.at(-1)}h.1`));
}
