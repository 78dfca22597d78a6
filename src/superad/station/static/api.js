// Calls to the station, and the two DOM helpers that every panel uses.

export const $ = (id) => document.getElementById(id);
export const figure = (value) => (value == null ? "–" : value.toPrecision(3));

/** Children are appended as nodes or text, so a file name can never become markup. */
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export async function call(path, body) {
  const options = body === undefined ? { signal: AbortSignal.timeout(10000) } : { method: "POST", body };
  if (body !== undefined && !(body instanceof FormData)) {
    Object.assign(options, { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } });
  }
  const response = await fetch(`api/${path}`, options);
  const answer = await response.json();
  if ([401, 403].includes(response.status) && !$("sign-in").open) $("sign-in").showModal();
  if (!response.ok) throw Object.assign(new Error(answer.error), { canConfirm: answer.can_confirm });
  return answer;
}
