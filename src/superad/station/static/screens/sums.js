// The two sums of the history: the yield, and the defects by kind and place.
import { asEngineer } from "../parts/account.js";
import { address, get, send, session } from "../parts/api.js";
import { legend, yieldChart } from "../parts/charts.js";
import { ask } from "../parts/dialogs.js";
import { button, card, empty, field, figureOf, h, picture } from "../parts/dom.js";
import { TIME_ZONE, kindName, percent, whole } from "../parts/words.js";

const DAY_MS = 86_400_000;
// The station sums up at most 1,000 periods at once.
const MOST_DAYS = { hour: 31, shift: 80, day: 990 };
const COLOURS = 6;
let by = "hour";

async function editShifts(choose) {
  if (!(await asEngineer())) return;
  const starts = h("input", { value: (await get("shifts")).join(", "), required: true });
  const times = () => starts.value.split(/[\s,;]+/).filter(Boolean).map((each) => each.padStart(5, "0"));
  const action = () => {
    if (!times().every((each) => /^([01]\d|2[0-3]):[0-5]\d$/.test(each))) throw new Error("Write times such as 06:00, 14:00, 22:00.");
    return send("shifts", { starts: times(), ...session.signed() });
  };
  if (await ask({ title: "Shifts", body: field("They start at", starts, "Local times, with commas between them."), verb: "Save", action })) choose({});
}

export async function yieldView({ since, until, product }, signal, choose) {
  const earliest = (until ? Date.parse(until) : Date.now()) - MOST_DAYS[by] * DAY_MS;
  const isCut = !since || Date.parse(since) < earliest;
  const wanted = { by, since: isCut ? new Date(earliest).toISOString() : since, until, product, time_zone: TIME_ZONE };
  const all = await get("yield", wanted, signal);
  const periods = all.slice(Math.max(0, all.findIndex((each) => each.parts)));
  const sum = (name) => periods.reduce((total, each) => total + each[name], 0);
  const label = ({ start }) => new Date(start).toLocaleString([], by === "day"
    ? { day: "numeric", month: "short" }
    : { weekday: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
  const tabs = h(".tabs", Object.keys(MOST_DAYS).map((each) => button("", `By ${each}`, () => {
    by = each;
    choose({});
  }, { ariaPressed: String(each === by), dataset: { key: each } })));
  const totals = h(".figures.gap", figureOf(percent(sum("passed") / sum("parts")), "Yield"), figureOf(whole(sum("parts")), "Parts"),
    figureOf(whole(sum("failed")), "Failed"), figureOf(whole(sum("errors")), "Errors"), figureOf(whole(sum("escapes")), "Escapes", sum("escapes") ? "fail" : ""));
  const rows = periods.filter((each) => each.parts).reverse().map((each) => h("tr", [
    new Date(each.start).toLocaleString([], { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" }),
    ...[each.parts, each.passed, each.failed, each.errors, each.escapes].map(whole),
    percent(each.passed / each.parts),
  ].map((cell) => h("td", cell))));
  const head = h("tr", ["From", "Parts", "Passed", "Failed", "Errors", "Escapes", "Yield"].map((each) => h("th", each)));
  const note = `Errors count as rejects.${isCut ? ` This covers the last ${MOST_DAYS[by]} days.` : ""}`;
  return [
    card(null, h(".row", totals, tabs, button("", "Shifts…", () => editShifts(choose))), yieldChart(periods, label),
      h(".row", legend(["pass", "Passed"], ["fail", "Failed"], ["error", "Errors"]), h("span.soft.small.gap.right", note))),
    rows.length > 0 && card(null, h("table.numbers", h("thead", head), h("tbody", rows))),
  ];
}

export async function defectsView(wanted, signal, choose) {
  const [{ kinds, places }, served] = await Promise.all([get("defects", wanted, signal), get("models", {}, signal)]);
  const counts = Object.entries(kinds).sort((a, b) => b[1] - a[1]);
  if (!counts.length) return empty("check", "No defects in this selection");
  const colour = (kind) => Math.max(0, counts.findIndex(([each]) => each === (kind ?? "unnamed"))) % COLOURS;
  const bars = counts.map(([kind, count]) => button(".kind", [
    h(".row", h("span.gap", kindName(kind)), h("b.numbers", whole(count))),
    h(".track", h("i", { style: { width: `${(100 * count) / counts[0][1]}%` } })),
  ], () => choose({ kind, tab: "parts" }), { dataset: { colour: colour(kind) } }));
  const maps = served.filter(({ name }) => places.some((each) => each.model === name)).map(({ name }) => {
    const own = places.filter((each) => each.model === name);
    const within = own.filter(({ x, y }) => Math.min(x, y) >= 0 && Math.max(x, y) <= 1);
    const dots = within.map(({ x, y, kind, inspection }) => h("a.dot", {
      href: `#/history/${inspection}`, tabIndex: -1, title: `${kindName(kind ?? "unnamed")}, #${inspection}`,
      dataset: { colour: colour(kind) }, style: { left: `${100 * x}%`, top: `${100 * y}%` },
    }));
    const beside = own.length - within.length;
    return card(`Where they fall on ${name}`, h(".map", picture(address("models/portrait", { model: name }), "A good part"), dots),
      h("p.soft.small", "The latest 500 defective parts at most. Tap a dot to open its part.", beside > 0 && ` ${beside} lay beside the part.`));
  });
  return h(".columns", card("Parts by kind of defect", bars), h(".stack", maps));
}
