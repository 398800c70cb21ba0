// Asking the pod. The page polls, and opens no stream: a browser gives all its tabs only six connections to one host,
// and a stream that has died looks like one that is quiet.

const POLL_EVERY_MS = 1000;
const TIMEOUT_MS = 4000;

/**
 * @typedef {object} Reply
 * @property {number} status It is 0 if no answer came.
 * @property {boolean} isVouched It has the pod's as-of time, and so does not come from a proxy.
 * @property {string} text
 */

/** @param {string} path @param {AbortSignal} signal @returns {Promise<Reply>} */
async function ask(path, signal) {
  const token = sessionStorage.getItem("token");
  try {
    const response = await fetch(path, {
      signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]),
      headers: token ? { authorization: `Bearer ${token}` } : {},
      // Or the tabs would wait for one another at the browser's cache.
      cache: "no-store",
    });
    return { status: response.status, isVouched: response.headers.has("replica-as-of"), text: await response.text() };
  } catch {
    return { status: 0, isVouched: false, text: "" };
  }
}

/**
 * Returns a function that asks at once, and then each second for as long as there is a path. A reply to an earlier
 * question is never handed on.
 * @param {() => string | null} pathNow @param {(reply: Reply) => void} take
 */
export function polling(pathNow, take) {
  let current = new AbortController();
  let timer = 0;
  return async function poll() {
    current.abort();
    clearTimeout(timer);
    current = new AbortController();
    const { signal } = current;
    const path = pathNow();
    if (path === null) return;
    const reply = await ask(path, signal);
    if (signal.aborted) return;
    timer = setTimeout(poll, POLL_EVERY_MS);
    take(reply);
  };
}

/** `null` if it is not JSON. @param {string} text */
export function jsonIn(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/** Why a reply is of no use, as a sentence. @param {Reply} reply */
export function trouble({ status, text }) {
  if (status === 0) return "The pod does not answer.";
  const detail = jsonIn(text)?.detail;
  return typeof detail === "string" ? `The answer is ${status}: ${detail}` : `The answer is ${status}, and may come from a proxy.`;
}
