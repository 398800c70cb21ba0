// One cart, in a panel that holds still.

import { byId, make, show } from "./dom.js";
import { fieldsOf, isTable, parseCarts, textOf } from "./fields.js";
import { polling, trouble } from "./polling.js";
import { latest } from "./state.js";

const panel = /** @type {HTMLDialogElement} */ (document.getElementById("panel"));

/** `json` is the state that is shown, and `news` is the last thing that happened to it. */
let opened = { id: "", json: "", news: "", hasLeft: false };

/** @param {string} name @param {object[]} items */
function tableOf(name, items) {
  const rows = items.map((item) => new Map(fieldsOf(item)));
  const columns = [...new Set(rows.flatMap((row) => [...row.keys()]))];
  /** @param {Map<string, any>} row */
  const line = (row) => make("tr", "", ...columns.map((column) => make("td", "", row.has(column) ? textOf(row.get(column)) : "")));
  const head = make("thead", "", make("tr", "", ...columns.map((column) => make("th", "", column))));
  return make("div", "scrolls", make("table", "", make("caption", "", name), head, make("tbody", "", ...rows.map(line))));
}

/** @param {string} json */
function drawCart(json) {
  const fields = fieldsOf(parseCarts(json));
  const plain = fields.filter(([, value]) => !isTable(value));
  const tables = fields.filter(([, value]) => isTable(value));
  byId("panel-body").replaceChildren(
    make("dl", "", ...plain.flatMap(([path, value]) => [make("dt", "", path), make("dd", "", textOf(value))])),
    ...tables.map(([path, items]) => tableOf(path, items)),
  );
}

/** @param {import("./polling.js").Reply} reply */
function takeCart(reply) {
  const time = new Date().toLocaleTimeString();
  if (!reply.isVouched || ![200, 404].includes(reply.status)) return show("panel-note", `Unknown. ${trouble(reply)}`);
  if (reply.status === 404) {
    if (!opened.json) opened.news = "Nothing active has this id. `cart-replica explain` can say why.";
    else if (!opened.hasLeft) opened.news = `It left at ${time}: removed, filtered out or expired. This was its last state.`;
  } else if (reply.text !== opened.json || opened.hasLeft) {
    opened.news = opened.json ? `It changed at ${time}.` : "It is active, and has not changed since you opened it.";
    opened.json = reply.text;
    drawCart(reply.text);
  }
  opened.hasLeft = reply.status === 404;
  panel.classList.toggle("left", opened.hasLeft);
  show("panel-note", opened.news);
}

const pollCart = polling(() => (panel.open ? `get/by-id?${new URLSearchParams({ [latest().id_parameter]: opened.id })}` : null), takeCart);

/** @param {string} id */
export function openCart(id) {
  opened = { id, json: "", news: "", hasLeft: false };
  show("panel-title", id);
  show("panel-note", "Asking…");
  byId("panel-body").replaceChildren();
  panel.showModal();
  pollCart();
}

export const closeCart = () => panel.close();
