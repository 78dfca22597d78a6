// Search every part, open any, and sum the selection up.
import { address, get, latestOnly } from "../parts/api.js";
import { ask } from "../parts/dialogs.js";
import { button, callout, card, choices, empty, field, h, icon, put } from "../parts/dom.js";
import { partPanel } from "../parts/part.js";
import { TIME_ZONE, counted, decisionOf, figure, kindName, nameOf, reasonOf, shortName, verdictChip, when } from "../parts/words.js";
import { defectsView, yieldView } from "./sums.js";

const PERIODS = [["today", "Today"], ["yesterday", "Yesterday"], ["7", "Last 7 days"], ["30", "Last 30 days"], ["", "All time"], ["range", "From … to …"]];
const VERDICTS = [["", "Any"], ["pass", "Pass"], ["fail", "Fail"], ["error", "Error"], ["escape", "Escape"], ["alarm", "False alarm"]];
const MARKED = { escape: { verdict: "pass", decision: "defect" }, alarm: { verdict: "fail", decision: "good" } };
// The selection outlives a visit to another screen.
const chosen = { search: "", period: "7", since: "", until: "", verdict: "", kind: "", product: "", tab: "parts" };

function selection() {
  const midnight = (days) => {
    const now = new Date();
    return new Date(now.getFullYear(), now.getMonth(), now.getDate() - days).toISOString();
  };
  const local = (text) => text && new Date(text).toISOString();
  const [since, until] = {
    today: [midnight(0)], yesterday: [midnight(1), midnight(0)], 7: [midnight(6)], 30: [midnight(29)],
    range: [local(chosen.since), local(chosen.until)],
  }[chosen.period] ?? [];
  const { search, kind, product, verdict } = chosen;
  return { search: search.trim(), kind, product, since, until, ...(MARKED[verdict] ?? { verdict }) };
}

function row(part) {
  const found = part.kinds.filter((each) => each !== "unnamed").map(kindName).join(", ") || (part.verdict !== "pass" && reasonOf(part));
  const link = h("a", { href: `#/history/${part.id}` }, shortName(nameOf(part)));
  const cells = [when(part.time), link, shortName(part.product), verdictChip(part), found, figure(part.score), decisionOf(part)];
  return h("tr", { onclick: () => (location.hash = link.hash) }, cells.map((each) => h("td", { title: typeof each === "string" ? each : "" }, each)));
}

async function partsView(wanted, signal) {
  let page = await get("inspections", wanted, signal);
  if (!page.total) {
    const hint = wanted.since ? "Only the chosen time was searched. Try “All time”." : "Try fewer filters.";
    return empty("inbox", "No part matches", h("p", hint));
  }
  const rows = h("tbody", page.items.map(row));
  const more = button("", "Show older parts", async () => {
    page = await get("inspections", { ...wanted, before: page.next_before }, signal);
    rows.append(...page.items.map(row));
    more.hidden = !page.next_before;
  }, { hidden: !page.next_before });
  const head = h("tr", ["Time", "Part", "Product", "Verdict", "Found", "Score", "Review"].map((each) => h("th", each)));
  return card(counted(page.total, "part"), h("table.parts", h("thead", head), rows), more);
}

function exportTable() {
  const comma = h("input", { type: "checkbox", checked: (0.5).toLocaleString().includes(",") });
  return ask({
    title: "Export the selection",
    body: [h("p", `Times are local to ${TIME_ZONE}.`), h("label.option", comma, "Decimal commas, with semicolons between the columns")],
    verb: "Download CSV",
    action: () => h("a", { download: "", href: address("inspections.csv", { ...selection(), time_zone: TIME_ZONE, decimal_comma: comma.checked }) }).click(),
  });
}

export default function history(leaving) {
  const results = h(".stack.scroll.gap"), tabs = h(".tabs.gap");
  const bound = (name, control) => Object.assign(control, { value: chosen[name], onchange: () => choose({ [name]: control.value }) });
  const controls = {
    search: bound("search", h("input", { type: "search", maxLength: 200, placeholder: "Part id, file name or number" })),
    period: bound("period", choices({}, PERIODS)),
    verdict: bound("verdict", choices({}, VERDICTS)),
    kind: bound("kind", choices({}, [["", "Any"]])),
    product: bound("product", choices({}, [["", "Any"]])),
  };
  const range = h(".filters", ["since", "until"].map((name) => field(name === "since" ? "From" : "To", bound(name, h("input", { type: "datetime-local" })))));
  const labels = { search: "Search", period: "Time", verdict: "Verdict", kind: "Kind", product: "Product" };
  const filters = h(".filters", Object.entries(controls).map(([name, control]) => field(labels[name], control)));
  const list = h(".stack.history", filters, range, h(".row", tabs, button("", [icon("download"), "CSV"], exportTable)), results);
  const panel = partPanel(leaving, () => (isStale = true));
  const opened = h(".opened", h("a.button.square", { href: "#/history", ariaLabel: "Back to the list" }, icon("back")), panel.node);
  const node = h(".stack.stage");
  let isStale = true;

  const load = latestOnly(leaving, async (signal) => {
    const views = { parts: ["Parts", partsView], yield: ["Yield", yieldView], defects: ["Defects", defectsView] };
    put(tabs, Object.entries(views).map(([tab, [label]]) => button("", label, () => choose({ tab }), { ariaPressed: String(tab === chosen.tab), dataset: { key: tab } })));
    range.hidden = chosen.period !== "range";
    // A yield is that of all parts, so only the time and the product narrow it.
    for (const name of ["search", "verdict", "kind"]) controls[name].disabled = chosen.tab === "yield";
    [results.ariaBusy, isStale] = ["true", false];
    const view = await views[chosen.tab][1](selection(), signal, choose).catch((error) => callout("fail", error.message));
    if (signal.aborted) return;
    put(results, view);
    results.ariaBusy = null;
  });

  function choose(changes) {
    Object.assign(chosen, changes);
    for (const [name, control] of Object.entries(controls)) control.value = chosen[name];
    load();
  }

  async function offerChoices() {
    const [current, retired, kinds] = await Promise.all([get("products"), get("products", { retired: true }), get("kinds")]);
    const offer = (name, values, label) => {
      put(controls[name], new Option("Any", ""), [...new Set([...values, chosen[name]])].filter(Boolean).map((each) => new Option(label(each), each)));
      controls[name].value = chosen[name];
    };
    offer("product", [...current, ...retired].map((each) => each.name), String);
    offer("kind", [...kinds, "unnamed", "foreign_object", "no_part", "exposure", "focus", "channels", "cut_off"], kindName);
  }

  function show(id) {
    put(node, id ? opened : list);
    if (id) return panel.open(id);
    if (!isStale) return;
    load();
    offerChoices();
  }

  return { node, show, keys: { ...panel.keys, escape: () => (location.hash = "#/history"), "/": () => controls.search.focus() } };
}
