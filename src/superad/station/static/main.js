// The frame around the screens: the header, the address, the keyboard and dropped files.
import { changeOver, showAccount } from "./parts/account.js";
import { session } from "./parts/api.js";
import { notify } from "./parts/dialogs.js";
import { $, fill, icon } from "./parts/dom.js";
import { headline, startPolling, watchStatus } from "./parts/status.js";
import { shortName } from "./parts/words.js";
import history from "./screens/history.js";
import live from "./screens/live.js";
import model from "./screens/model.js";
import products from "./screens/products.js";
import review from "./screens/review.js";
import setup from "./screens/setup.js";

// A screen is a function of an AbortSignal, which fires when the screen is left. It returns its
// `node`, and may add `show(...path)`, `keys` and `drop(files)`.
const SCREENS = { live, review, history, products, model, setup };
const TABS = { model: "products", setup: "products" };
let open = null;

function route() {
  const [wanted, ...path] = location.hash.slice(2).split("/").map(decodeURIComponent);
  const name = Object.hasOwn(SCREENS, wanted) ? wanted : "live";
  if (open?.name !== name) {
    open?.leaving.abort();
    const leaving = new AbortController();
    open = { name, leaving, ...SCREENS[name](leaving.signal) };
    $("main").replaceChildren(open.node);
    for (const tab of document.querySelectorAll("header nav a")) {
      tab.ariaCurrent = tab.hash === `#/${TABS[name] ?? name}` ? "page" : null;
    }
  }
  open.show?.(...path);
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  $("#theme").replaceChildren(icon(theme === "dark" ? "sun" : "moon"));
}

const darkness = matchMedia("(prefers-color-scheme: dark)");
const usualTheme = () => localStorage.theme ?? (darkness.matches ? "dark" : "light");
darkness.onchange = () => setTheme(usualTheme());
setTheme(usualTheme());
$("#theme").onclick = () => setTheme((localStorage.theme = usualTheme() === "dark" ? "light" : "dark"));
$("#account").append(icon("person"));
$("#account").onclick = showAccount;
$("#changeover").onclick = changeOver;

watchStatus((status) => {
  const { tone, word, sign } = headline(status);
  $("#beacon").dataset.tone = tone;
  fill($("#beacon"), word, () => [icon(sign), word]);
  const product = status.line ? status.line.product || "No product" : "…";
  fill($("#changeover"), product, () => [shortName(product), icon("swap")]);
  $("#to-review").hidden = !status.to_review;
  $("#to-review").textContent = status.to_review > 999 ? "999+" : status.to_review;
});

document.onkeydown = (event) => {
  const isTyping = event.target.matches("select, textarea, input:not([type=checkbox])");
  const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
  if (isTyping || isShortcut || event.defaultPrevented || $("dialog[open]")) return;
  const tab = document.querySelectorAll("header nav a")[event.key - 1];
  const action = tab ? () => tab.click() : open.keys?.[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action();
};
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  const files = [...event.dataTransfer.files];
  if (files.length && !open.drop?.(files)) {
    notify("Nothing was taken. Drop images on Live to inspect them, or on Collect for a set-up.", "bad");
  }
};
// Whatever a control fails to do is said on the screen.
window.onunhandledrejection = (event) => {
  const isAbandoned = event.reason?.name === "AbortError";
  if (isAbandoned || event.reason?.isRefusal) event.preventDefault();
  if (!isAbandoned) notify(event.reason?.message ?? String(event.reason), "bad");
};
window.onhashchange = route;

startPolling();
// A station that does not answer yet is shown as such, and asked again.
session.load().catch(() => {}).then(route);
