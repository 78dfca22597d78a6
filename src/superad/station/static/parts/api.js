// Calls to the station. A refusal is thrown as an error whose message can be shown as it is.
import { plain } from "./words.js";

/** Parameters that are null or empty are left out. */
export function address(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  const whole = path.startsWith("/") ? path.slice(1) : `api/${path}`;
  return given.length ? `${whole}${whole.includes("?") ? "&" : "?"}${new URLSearchParams(given)}` : whole;
}

const refusal = (message, more) => Object.assign(new Error(message), { isRefusal: true, ...more });

async function call(url, options) {
  let response, answer;
  try {
    response = await fetch(url, options);
    answer = response.status === 204 ? null : await response.json();
  } catch (error) {
    throw error.name === "AbortError" ? error : refusal("The station does not answer.");
  }
  if (response.status === 401) session.onStranger();
  if (response.ok) return answer;
  throw refusal(plain(answer.error), { status: response.status, canConfirm: answer.can_confirm });
}

export const get = (path, parameters, signal) => call(address(path, parameters), { signal });

export function send(path, body = {}, method = "POST") {
  if (body instanceof FormData) return call(address(path), { method, body });
  const headers = { "Content-Type": "application/json" };
  return call(address(path), { method, headers, body: JSON.stringify(body) });
}

export function form(fields) {
  const data = new FormData();
  for (const [name, value] of Object.entries(fields)) if (value) data.append(name, value);
  return data;
}

/** Wraps work of which only the last call's result matters. An earlier call is aborted. */
export function latestOnly(leaving, work) {
  let under = null;
  leaving.addEventListener("abort", () => under?.abort());
  return (...values) => {
    under?.abort();
    under = new AbortController();
    if (leaving.aborted) under.abort();
    return work(under.signal, ...values);
  };
}

/** Calls `work` until the signal fires. The header already shows a station that does not answer. */
export async function repeat(signal, milliseconds, work) {
  while (!signal?.aborted) {
    await work().catch((error) => {
      if (!error.isRefusal && error.name !== "AbortError") reportError(error);
    });
    await new Promise((resume) => setTimeout(resume, milliseconds));
  }
}

export const session = {
  role: null,
  can_edit: false,
  onStranger() {},
  async load() {
    Object.assign(this, await get("session"));
  },
  signed: (why) => ({ who: localStorage.who || null, why: why || null }),
};
