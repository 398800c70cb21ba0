// The chosen group's carts. They are in the order of their ids, so that a change moves none of them.

import { byId, make, number, rowsFor, setText, show } from "./dom.js";
import { fieldsOf, idAsText, isTable, parseCarts, textOf } from "./fields.js";
import { polling, trouble } from "./polling.js";
import { chosenIndex, chosenKey, JOINT, keyAsShown, latest } from "./state.js";

const CARTS_IN_A_STEP = 50;
const FLASH_MS = 1500;

let shownCarts = CARTS_IN_A_STEP;

function pathOfCarts() {
  const key = chosenKey();
  if (key === null) return null;
  const { name, parameters } = chosenIndex(latest());
  const values = key.split(JOINT);
  const query = new URLSearchParams(parameters.map((parameter, nth) => [parameter, values[nth] ?? ""]));
  return `get/by-${name}?${query}&limit=${shownCarts}`;
}

/** Its id, and a line about it. @param {object} cart @returns {[string, string]} */
function lineOf(cart) {
  const fields = new Map(fieldsOf(cart));
  const id = idAsText(fields.get(latest().id));
  for (const known of [latest().id, ...chosenIndex(latest()).parameters]) fields.delete(known);
  const parts = [...fields].map(([path, value]) => `${path}: ${isTable(value) ? value.length : textOf(value)}`);
  return [id, parts.join(" · ")];
}

/** @param {object[]} carts @param {number} count @param {string} note */
function drawCarts(carts, count, note) {
  const lines = carts.map(lineOf);
  /** @param {string} id */
  const newRow = (id) => make("button", "", make("b", "", id), make("span", ""));
  const rows = rowsFor(byId("carts"), lines.map(([id]) => id), newRow);
  const mayFlash = matchMedia("(prefers-reduced-motion: no-preference)").matches;
  for (const [nth, [, line]] of lines.entries()) {
    const details = rows[nth].children[1];
    if (mayFlash && details.textContent && details.textContent !== line) rows[nth].animate({ backgroundColor: ["#0f9d6e38", "#0f9d6e00"] }, FLASH_MS);
    setText(details, line);
  }
  show("carts-note", note);
  byId("more").hidden = carts.length >= count;
}

/** @param {import("./polling.js").Reply} reply */
function takeCarts(reply) {
  if (reply.status !== 200 || !reply.isVouched) return drawCarts([], 0, `Unknown. ${trouble(reply)}`);
  const answer = parseCarts(reply.text);
  const carts = answer[latest().list_name] ?? [];
  const count = Number(textOf(answer.count));
  const share = carts.length < count ? `${number(carts.length)} of ` : "";
  drawCarts(carts, count, `${share}${number(count)} active, by id`);
}

const pollCarts = polling(pathOfCarts, takeCarts);

/** Call it whenever the choice may have changed. */
export function showChosenGroup() {
  const key = chosenKey();
  shownCarts = CARTS_IN_A_STEP;
  show("carts-title", key === null ? `No ${chosenIndex(latest()).name} is chosen` : keyAsShown(key));
  drawCarts([], 0, "");
  pollCarts();
}

export function showMoreCarts() {
  shownCarts += CARTS_IN_A_STEP;
  pollCarts();
}
