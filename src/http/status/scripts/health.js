// The verdict, the tiles, the holes, the pipeline and the dead letters.

import { byId, make, number, rowsFor, setText, show, span } from "./dom.js";
import { reports } from "./state.js";

/** @typedef {import("./state.js").Report} Report */

/** A rate is taken over this many reports. */
const REPORTS_IN_A_RATE = 4;

/** @param {"good" | "bad" | ""} tone @param {string} verdict @param {string} alarm */
export function judge(tone, verdict, alarm) {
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
function drawTiles(report) {
  show("about", report.about);
  show("active-title", `Active ${report.list_name}`);
  show("active", number(report.carts));
  show("active-note", `in the last ${report.window}`);
  show("staleness", span(report.staleness));
  show("staleness-note", `reads fail past ${span(report.max_staleness)}`);
  show("newest", report.carts !== null && report.newest_event_age === null ? "none" : span(report.newest_event_age));
  show("dead", number(report.dead_letters));
  show("upstream", report.upstream ?? "");
  byId("dead-tile").hidden = report.upstream !== null;
  byId("upstream-tile").hidden = report.upstream === null;
}

/** @param {string} id @param {string[][]} lines Each has a heading and a text. */
function drawLines(id, lines) {
  const newRow = () => make("li", "", make("b", ""), make("span", ""));
  const rows = rowsFor(byId(id), Object.keys(lines), newRow);
  for (const [nth, [heading, text]] of lines.entries()) {
    setText(rows[nth].children[0], heading);
    setText(rows[nth].children[1], text);
  }
}

/** @param {Report} report */
function drawRefusals({ causes, dead_letters, refused_posts, upstream }) {
  const known = causes ?? [];
  drawLines("causes", known.map(({ cause, count }) => [number(count), cause]));
  const others = (dead_letters ?? 0) - known.reduce((sum, { count }) => sum + count, 0);
  let note = others > 0 ? `and ${number(others)} more with other causes` : "";
  if (upstream !== null) note = "Unknown to a follower: open a pod's page.";
  else if (causes === null) note = "Unknown: Postgres does not answer.";
  else if (!causes.length) note = "None.";
  show("causes-note", note);
  show("refused-posts", refused_posts ? `Posts that this pod has refused with 422, which leave no letter: ${number(refused_posts)}` : "");
}

/** @param {Report} report */
function drawPipeline(report) {
  const earlier = reports[Math.max(0, reports.length - REPORTS_IN_A_RATE)];
  const seconds = (reports[reports.length - 1].at - earlier.at) / 1000;
  // It is the workers that wait for the registry.
  const behind = report.behind?.stage.replace("Registry", "Workers");
  const names = report.stages.map(({ name }) => name);
  const rows = rowsFor(byId("pipeline"), names, () => make("li", ""));
  for (const [nth, stage] of report.stages.entries()) {
    const gain = stage.total - earlier.report.stages[nth].total;
    // A total falls when the pod restarts.
    const rate = seconds > 0 && gain >= 0 ? gain / seconds : null;
    rows[nth].className = `${rate ? "flowing" : ""} ${behind === stage.name ? "behind" : ""}`;
    rows[nth].replaceChildren(
      make("span", "", stage.name),
      make("b", "", rate === null ? "…" : number(rate), make("span", "quiet", ` ${stage.unit}`)),
      make("span", "quiet", stage.backlog),
    );
  }
}

/** @param {Report} report */
export function drawHealth(report) {
  drawVerdict(report);
  drawTiles(report);
  byId("holes-card").hidden = !report.holes.length;
  drawLines("holes", report.holes.map(({ cause, detail }) => [cause, detail]));
  drawPipeline(report);
  drawRefusals(report);
}
