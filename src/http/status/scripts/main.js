// Polls the report, asks for a token, and leads each of the user's acts to its part of the page.

import { showChosenGroup, showMoreCarts } from "./carts.js";
import { byId, show } from "./dom.js";
import { drawGroups, drawIndexChoice } from "./groups.js";
import { drawHealth, judge } from "./health.js";
import { closeCart, openCart } from "./panel.js";
import { jsonIn, polling, trouble } from "./polling.js";
import { addReport, choose, chosenIndex, chosenKey, keyAsTyped, latest, reports } from "./state.js";

let isLocked = false;
let tokensTried = 0;
/** Enter was pressed in the search, so the next report's best match is chosen. */
let choosesMatch = false;

/** @param {string} key */
function chooseGroup(key) {
  choose(chosenIndex(latest()).name, key);
  showChosenGroup();
  drawGroups();
}

/** @param {string} key */
function goToGroup(key) {
  chooseGroup(key);
  byId("carts-card").scrollIntoView({ block: "nearest" });
}

function askForToken() {
  isLocked = true;
  closeCart();
  judge("", "Locked", "");
  byId("report").hidden = true;
  byId("login").hidden = false;
  const refusal = `That is not a read token of this pod${tokensTried > 1 ? ` (try ${tokensTried})` : ""}.`;
  show("login-note", sessionStorage.getItem("token") ? refusal : "");
  sessionStorage.removeItem("token");
  byId("token").select();
}

/** @param {import("./polling.js").Reply} reply */
function takeReport(reply) {
  if (reply.status === 401 || reply.status === 403) return askForToken();
  const report = jsonIn(reply.text);
  const isReport = reply.status === 200 && Array.isArray(report?.indexes);
  byId("report").className = isReport ? "" : "outdated";
  if (!isReport) return judge("bad", "Unreachable", `${trouble(reply)} What is shown below is out of date.`);

  byId("login").hidden = true;
  byId("report").hidden = false;
  if (addReport(report)) {
    drawIndexChoice();
    showChosenGroup();
  }
  drawHealth(report);
  drawGroups();
  byId("cart-id").placeholder = `Open one by its ${report.id}`;
  const [best] = chosenIndex(report).busiest;
  if (best && choosesMatch) goToGroup(best.key);
  else if (best && chosenKey() === null) chooseGroup(best.key);
  choosesMatch = false;
}

function pathOfReport() {
  const sought = reports.length ? keyAsTyped(byId("key").value.trim()) : "";
  return isLocked ? null : `status.json${sought ? `?${new URLSearchParams({ find: sought })}` : ""}`;
}

const pollReport = polling(pathOfReport, takeReport);

/** @param {string} id @param {() => void} act */
function onSubmit(id, act) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    act();
  });
}

/** @param {string} id @param {(key: string) => void} act */
function onRowClick(id, act) {
  byId(id).addEventListener("click", ({ target }) => {
    const key = /** @type {Element} */ (target).closest("button")?.dataset.key;
    if (key !== undefined) act(key);
  });
}

onSubmit("login", () => {
  const token = byId("token").value.trim();
  if (!/^[!-~]+$/.test(token)) return show("login-note", "A token has only Latin letters, digits and signs. Check the keyboard's layout.");
  sessionStorage.setItem("token", token);
  tokensTried += 1;
  isLocked = false;
  show("login-note", "Checking…");
  pollReport();
});
onSubmit("search", () => {
  choosesMatch = true;
  pollReport();
});
onSubmit("look-up", () => openCart(byId("cart-id").value.trim()));
onRowClick("busiest", goToGroup);
onRowClick("carts", openCart);
byId("key").addEventListener("input", pollReport);
byId("more").addEventListener("click", showMoreCarts);
byId("close").addEventListener("click", closeCart);
byId("index").addEventListener("change", () => {
  choose(byId("index").value, null);
  byId("key").value = "";
  showChosenGroup();
  pollReport();
});
addEventListener("hashchange", () => location.reload());
pollReport();
