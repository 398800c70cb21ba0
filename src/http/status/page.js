// Whatever comes from a cart or a cause goes into the page as text, never as markup.

/**
 * @typedef {{name: string, parameters: string[], groups: number, busiest: {key: string, count: number}[]}} Index
 * @typedef {{name: string, total: number, unit: string, backlog: string}} Stage
 * @typedef {object} Report
 * @property {string} about
 * @property {string} list_name
 * @property {string} id
 * @property {string} id_parameter
 * @property {number} carts
 * @property {string} window
 * @property {number | null} staleness
 * @property {number} max_staleness
 * @property {number | null} newest_event_age
 * @property {{stage: string, why: string} | null} behind
 * @property {{cause: string, stops_whole_window: boolean, detail: string}[]} holes
 * @property {Stage[]} stages
 * @property {Index[]} indexes
 * @property {number} dead_letters
 * @property {{cause: string, count: number}[] | null} causes
 */

const HISTORY_SECONDS = 120;
/** What stands between the values of a key that has several: in a report, and on the page. */
const JOINT = "\0";
const SHOWN_JOINT = " / ";
const SHOWN_CARTS = 50;
const COLOURS = 8;

/** @type {{at: number, report: Report}[]} */
const history = [];
/** @type {Map<string, number>} */
let colours = new Map();
let watching = new AbortController();

/** @param {string} id */
const byId = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @param {string} id @param {string} text */
function show(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

/** @param {string} tag @param {string} className @param {(Node | string)[]} children */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/** @param {number} value */
const number = (value) => Math.round(value).toLocaleString("en");

/** @param {number | null} seconds */
function span(seconds) {
  if (seconds === null) return "none";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

/** @param {string} path @param {AbortSignal} signal */
function ask(path, signal) {
  const token = sessionStorage.getItem("token");
  return fetch(path, { signal, headers: token ? { authorization: `Bearer ${token}` } : {} });
}

/** @param {"good" | "bad" | ""} tone @param {string} verdict @param {string} alarm */
function judge(tone, verdict, alarm) {
  byId("verdict").className = `pill ${tone}`;
  show("verdict", verdict);
  show("alarm", alarm);
  byId("alarm").hidden = !alarm;
}

/** @param {Report} report */
function drawVerdict({ staleness, max_staleness, behind, holes }) {
  const why = behind ? `The stage that is behind: ${behind.stage} (${behind.why}).` : "";
  if (staleness === null) judge("bad", "Not ready", `This pod has not loaded the window, so reads get 503. ${why}`);
  else if (staleness > max_staleness) judge("bad", "Stale", `This pod is stale, so reads get 503. ${why}`);
  else if (holes.some((hole) => hole.stops_whole_window))
    judge("bad", "Incomplete", "Some carts are known to be missing or wrong, so reads get 503, and the counts below cannot be trusted.");
  else if (behind) judge("bad", "Falling behind", `Answers are ${span(staleness)} old. ${why}`);
  else judge("good", "Fresh", "");
}

/** @param {Report} report */
function drawHoles({ holes }) {
  byId("holes-card").hidden = !holes.length;
  byId("holes").replaceChildren(...holes.map(({ cause, detail }) => make("li", "", make("b", "", cause), detail)));
}

/** @param {Report} report @param {number} now */
function drawPipeline(report, now) {
  const earlier = history[Math.max(0, history.length - 4)];
  const list = byId("pipeline");
  // It is the workers that wait for the registry.
  const behind = report.behind?.stage.replace("Registry", "Workers");
  report.stages.forEach((stage, nth) => {
    const gain = stage.total - earlier.report.stages[nth].total;
    const rate = gain > 0 ? (gain * 1000) / (now - earlier.at) : 0;
    const item = list.children[nth] ?? list.appendChild(make("li", ""));
    item.className = `${rate > 0 ? "flowing" : ""} ${behind === stage.name ? "behind" : ""}`;
    item.replaceChildren(
      make("span", "", stage.name),
      make("b", "", number(rate), make("span", "quiet", ` ${stage.unit}`)),
      make("span", "quiet", stage.backlog),
    );
  });
}

/** @param {Report} report */
const chosenIndex = (report) => report.indexes[Math.max(0, Number(byId("index").value))];

/** Gives each key a colour, which it keeps for as long as it is among the busiest. @param {Index} index */
function assignColours(index) {
  const keys = index.busiest.map(({ key }) => key);
  colours = new Map([...colours].filter(([key]) => keys.includes(key)));
  const free = [...Array(COLOURS).keys()].filter((colour) => ![...colours.values()].includes(colour));
  for (const key of keys) if (!colours.has(key)) colours.set(key, free.shift() ?? 0);
}

/** @param {Index} index */
function drawBars(index) {
  const list = byId("busiest");
  while (list.children.length > index.busiest.length) list.lastChild?.remove();
  index.busiest.forEach(({ key, count }, nth) => {
    const row = list.children[nth] ?? list.appendChild(make("button", "", make("span", ""), make("i", ""), make("b", "")));
    const [name, bar, figure] = /** @type {HTMLElement[]} */ ([...row.children]);
    name.textContent = key.replaceAll(JOINT, SHOWN_JOINT);
    bar.style.width = `${(100 * count) / index.busiest[0].count}%`;
    bar.style.background = `var(--c${colours.get(key)})`;
    figure.textContent = number(count);
    /** @type {HTMLElement} */ (row).onclick = () => watch(key);
  });
}

/** @param {Index} index @param {number} now */
function drawChart(index, now) {
  const top = Math.max(1, ...history.flatMap(({ report }) => chosenIndex(report).busiest.map(({ count }) => count)));
  const width = Math.max(10_000, now - history[0].at);
  const lines = index.busiest.map(({ key }) => {
    const points = history.flatMap(({ at, report }) => {
      const count = chosenIndex(report).busiest.find((group) => group.key === key)?.count;
      return count === undefined ? [] : [`${600 - (600 * (now - at)) / width},${200 - (198 * count) / top}`];
    });
    const line = document.createElementNS("http://www.w3.org/2000/svg", "polyline");
    line.setAttribute("points", points.join(" "));
    line.style.stroke = `var(--c${colours.get(key)})`;
    return line;
  });
  byId("chart").replaceChildren(...lines);
  show("chart-note", lines.length ? `The last ${Math.round(width / 1000)} s, from 0 to ${number(top)}` : "Nothing is active.");
}

/** @param {Report} report */
function draw(report) {
  const now = performance.now();
  history.push({ at: now, report });
  while (history[0].at < now - HISTORY_SECONDS * 1000) history.shift();
  if (!byId("index").children.length) {
    byId("index").append(...report.indexes.map(({ name }, nth) => new Option(name, `${nth}`)));
    byId("index").value = `${Math.max(0, report.indexes.findIndex(({ parameters }) => parameters.length === 1))}`;
    byId("index").hidden = report.indexes.length < 2;
  }
  const index = chosenIndex(report);

  show("about", report.about);
  show("active-title", `Active ${report.list_name}`);
  show("active", number(report.carts));
  show("active-note", `in the last ${report.window}`);
  show("staleness", span(report.staleness));
  show("staleness-note", `reads fail past ${span(report.max_staleness)}`);
  show("newest", span(report.newest_event_age));
  show("dead", number(report.dead_letters));
  show("busiest-title", `Busiest of ${number(index.groups)}, by ${index.name}`);
  show("search-title", `Watch one ${index.name}`);
  byId("key").placeholder = index.parameters.join(SHOWN_JOINT);
  drawVerdict(report);
  drawHoles(report);
  drawPipeline(report, now);
  assignColours(index);
  drawBars(index);
  drawChart(index, now);
  const causes = report.causes?.map(({ cause, count }) => make("li", "", make("b", "", number(count)), cause));
  byId("causes").replaceChildren(...(causes?.length ? causes : [make("li", "quiet", causes ? "None." : "Postgres does not answer.")]));
  if (!byId("watch-note").textContent && !byId("key").value && index.busiest.length) watch(index.busiest[0].key);
}

/** The events of a stream. EventSource cannot send a token. @param {Response} response */
async function* events(response) {
  const reader = /** @type {ReadableStream<BufferSource>} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const frames = (rest + chunk.value).split("\n\n");
    rest = frames.pop() ?? "";
    for (const frame of frames) {
      const [name, ...data] = frame.split("\n").map((line) => line.slice(line.indexOf(" ") + 1));
      yield { name, data: JSON.parse(data.join("\n"), keepDigits) };
    }
  }
}

/** Keeps a number as it was written, where the browser can. @param {string} _ @param {any} value @param {{source: string}} [context] */
function keepDigits(_, value, context) {
  return typeof value === "number" && context ? /** @type {any} */ (JSON).rawJSON(context.source) : value;
}

/** @param {Response} response @param {Report} report @param {Index} index */
async function mirror(response, report, index) {
  /** @type {Map<string, HTMLElement | null>} */
  const rows = new Map();
  const list = byId("carts");
  /** @param {any} value */
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value).replace(/\.0+$/, ""));
  /** @param {any} cart @param {string} className @param {boolean} shown */
  const put = (cart, className, shown) => {
    const id = text(report.id.split(".").reduce((object, name) => object[name], cart));
    const rest = Object.entries(cart).filter(([name]) => name !== report.id && !index.parameters.includes(name));
    const details = () => rest.map(([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`);
    const row = shown ? make("li", className, make("b", "", id), make("span", "", details().join("  ·  "))) : null;
    rows.get(id)?.remove();
    rows.set(id, row);
    if (row) list.prepend(row);
    if (list.children.length > SHOWN_CARTS) list.lastChild?.remove();
  };
  for await (const { name, data } of events(response)) {
    if (name === "snapshot") {
      /** @type {any[]} */
      const carts = data[report.list_name];
      for (const [nth, cart] of carts.reverse().entries()) put(cart, "", nth >= carts.length - SHOWN_CARTS);
    } else if (name === "upsert") {
      put(data, "changed", true);
    } else if (name === "remove") {
      rows.get(data[report.id_parameter])?.remove();
      rows.delete(data[report.id_parameter]);
    }
    show("watch-note", `${number(rows.size)} active; the latest change is on top`);
  }
}

/** @param {string} key */
async function watch(key) {
  watching.abort();
  watching = new AbortController();
  const { signal } = watching;
  const { report } = history[history.length - 1];
  const index = chosenIndex(report);
  const isComposite = index.parameters.length > 1;
  const values = isComposite ? key.split(key.includes(JOINT) ? JOINT : SHOWN_JOINT) : [key];
  const query = new URLSearchParams(values.map((value, nth) => [index.parameters[nth] ?? "", value]));
  byId("key").value = values.join(SHOWN_JOINT);
  show("watch-note", "connecting");
  while (!signal.aborted) {
    byId("carts").replaceChildren();
    await ask(`watch/by-${index.name}?${query}`, signal)
      .then((response) => (response.ok ? mirror(response, report, index) : undefined))
      .catch(() => undefined);
    if (signal.aborted) return;
    byId("carts").replaceChildren();
    show("watch-note", "paused while the pod is stale, incomplete or away");
    await new Promise((resume) => setTimeout(resume, 1000));
  }
}

async function poll() {
  try {
    const response = await ask("status.json", AbortSignal.timeout(5000));
    const locked = response.status === 401 || response.status === 403;
    byId("login").hidden = !locked;
    byId("report").hidden = locked;
    if (locked) {
      judge("", "Locked", "");
      show("login-note", sessionStorage.getItem("token") ? "That is not a read token of this pod." : "");
      return;
    }
    draw(await response.json());
    byId("report").className = "";
  } catch {
    judge("bad", "Unreachable", "This pod does not answer. What is shown below is out of date.");
    byId("report").className = "outdated";
  }
  setTimeout(poll, 1000);
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.replace(/[^!-~]/g, ""));
  poll();
});
byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  watch(byId("key").value);
});
byId("index").addEventListener("change", () => {
  watching.abort();
  byId("key").value = "";
  byId("carts").replaceChildren();
  show("watch-note", "");
});
poll();
