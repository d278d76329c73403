// Asks the server for the fleet every two seconds, and redraws what has changed.

import { chart, element, stamp, track } from "./charts.js";

const PERIOD_MS = 2000, DAY_MS = 86400000;
const byId = (id) => document.getElementById(id);
const count = (n) => (typeof n === "number" ? n.toLocaleString("en") : "unknown");

let range = { span: 0 }; // or { start, end } after a drag
let drawn = null; // what the charts now show
let round = 0, timer, dragging = false;

async function get(name, query = {}) {
  const response = await fetch(`${name}.json?${new URLSearchParams(query)}`);
  const content = await response.json();
  if (!response.ok) throw new Error(content.error);
  return content;
}

function age(seconds) {
  if (typeof seconds !== "number") return "never";
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([n]) => seconds >= 2 * n) ?? [1, "s"];
  return `${Math.max(0, Math.round(seconds / size))} ${unit} ago`;
}

// Leave alone what has not changed, which keeps the focus, a selection and the scroll position.
function show(parent, children) {
  children.forEach((child, i) => {
    const old = parent.children[i];
    if (!old) parent.append(child);
    else if (old.isEqualNode(child)) return;
    else if (old.cloneNode().isEqualNode(child.cloneNode()) && old.children.length && !child.firstChild.data) {
      show(old, [...child.children]);
    } else old.replaceWith(child);
  });
  for (const extra of [...parent.children].slice(children.length)) extra.remove();
}

function table(header, rows) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, String(cell ?? ""))));
  const body = element("table", {}, line("th", header), ...rows.map((row) => line("td", row)));
  return rows.length ? element("div", { class: "scroll" }, body) : element("small", {}, "None");
}

const panel = (title, ...content) => element("section", { class: "card" }, element("h3", {}, title), ...content);

function card(node, now, chosen) {
  const state = node.online ? "online" : "offline";
  const [alarm] = node.alarms;
  const faults = Object.entries(node.health.instruments ?? {}).filter(([, one]) => one?.problem);
  const facts = [
    ["Last contact", node.contact == null ? "never" : age((now - node.contact) / 1000)],
    ["Backlog", count(node.health.backlog)],
    ["Stored", count(node.records) + (node.missing ? `, ${count(node.missing)} still to come` : "")],
    ...(node.health.lost ? [["Lost", count(node.health.lost), "problem"]] : []),
    ["Last alarm", alarm ? `${alarm.alarm}, ${age((now - alarm.time) / 1000)}` : "none", now - alarm?.time < DAY_MS && "recent"],
    ...(faults.length ? [["Problem with", faults.map(([name]) => name).join(", "), "problem"]] : []),
  ];
  return element(
    "a", { class: "card", href: `#${new URLSearchParams({ node: node.name })}`, "aria-current": chosen },
    element("div", { class: "top" }, element("b", {}, node.name), element("span", { class: `state ${state}` }, state)),
    element("dl", {}, ...facts.flatMap(([name, text, kind]) => [element("dt", {}, name), element("dd", { class: kind || "" }, text)])),
  );
}

function health(node) {
  const { instruments, clock, disk_free_mb: free } = node.health;
  const rows = Object.entries(instruments ?? {}).map(([name, one]) => [name, age(one?.age_s), count(one?.errors), one?.problem]);
  const note = `Clock: ${clock ?? "unknown"}. Free disk: ${count(free)} MB.`;
  return [
    panel("Alarms", table(["Time", "Kind", "Message"], node.alarms.map((one) => [stamp(one.time), one.alarm, one.text]))),
    panel("Health at last contact", element("p", {}, element("small", {}, note)), table(["Instrument", "Last record", "Errors", "Problem"], rows)),
  ];
}

function draw(view, running) {
  const [series, details] = [byId("series"), byId("details")];
  const scrolled = scrollY;
  series.replaceChildren();
  for (const { name, records, times, longest, charts, hidden } of view.instruments) {
    const period = times.length ? `, ${stamp(times[0])} to ${stamp(times.at(-1))}` : "";
    const note = ` ${count(times.length)} of ${count(records)} records drawn${period}${hidden ? `; ${hidden} more fields are in the export` : ""}`;
    const grid = element("div", { class: "charts" });
    series.append(element("h3", {}, name, element("small", {}, note)), grid);
    for (const one of times.length ? charts : []) chart(grid, one, times, longest, (start, end) => choose({ start, end }));
  }
  if (!view.instruments.length) series.append(element("p", {}, "No records yet."));
  const models = Object.entries(view.models).map(([id, { method, outputs }]) => element(
    "p", {}, Object.keys(outputs).join(", "), element("br", {}),
    element("small", {}, `${method}, bundle ${id}${running?.includes?.(id) ? ", running" : ""}`),
  ));
  show(details, [
    ...(view.track ? [panel("Track")] : []),
    panel("Models", ...(models.length ? models : [element("small", {}, "None")])),
    ...view.calibrations.map(({ name, columns, times, rows }) => {
      const made = panel(name, table(["Time", ...columns], rows.map((row, i) => [stamp(times[i]), ...row])));
      made.classList.add("wide");
      return made;
    }),
  ]);
  if (view.track) track(details.firstChild, view.track);
  scrollTo(0, scrolled);
}

async function refresh() {
  const mine = ++round, began = performance.now();
  clearTimeout(timer);
  try {
    const { nodes, now, store } = await get("fleet");
    if (mine !== round) return;
    const wanted = new URLSearchParams(location.hash.slice(1)).get("node");
    const node = nodes.find((one) => one.name === wanted) ?? nodes[0];
    show(byId("fleet"), nodes.map((one) => card(one, now, one === node)));
    byId("node").hidden = !node;
    if (node) {
      show(byId("health"), health(node));
      const state = JSON.stringify([node.name, node.records, node.health.models, range, innerWidth]);
      if (state !== drawn) {
        const view = await get("node", { name: node.name, ...range });
        if (mine !== round) return;
        if (!dragging) {
          byId("name").textContent = node.name;
          draw(view, node.health.models);
          drawn = state;
        }
      }
    }
    const online = nodes.filter((one) => one.online).length;
    say(`${store}: ${nodes.length ? `${online} of ${nodes.length} online` : "no node has reported yet"} at ${stamp(now)} UTC`);
  } catch (error) {
    say(error instanceof TypeError ? "No answer from seatrue: what you see is out of date." : error.message, "problem");
  }
  // A slow machine is asked less often: it may also run the collector.
  const pause = Math.min(Math.max(PERIOD_MS, 4 * (performance.now() - began)), 5 * PERIOD_MS);
  if (mine === round && !document.hidden) timer = setTimeout(refresh, pause);
}

function say(text, kind = "") {
  Object.assign(byId("status"), { textContent: text, className: kind });
}

function choose(chosen) {
  range = chosen;
  for (const button of byId("spans").children) {
    button.setAttribute("aria-pressed", Number(button.dataset.span) === range.span);
  }
  refresh();
}

for (const button of byId("spans").children) button.onclick = () => choose({ span: Number(button.dataset.span) });
for (const name of ["pointerdown", "pointerup", "pointercancel"]) {
  addEventListener(name, (event) => (dragging = name === "pointerdown" && !event.button));
}
addEventListener("hashchange", () => choose({ span: range.span ?? 0 }));
document.addEventListener("visibilitychange", refresh);
choose(range);
