// How the page words and writes things.
import { h, icon } from "./dom.js";

export const TIME_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
export const SIGNS = { pass: "check", fail: "cross", error: "alert" };
const REASONS = {
  defect: "Defect found",
  foreign_object: "Foreign object beside the part",
  unnamed: "Not named",
  no_part: "No part in the frame",
  exposure: "Too dark or too bright",
  focus: "Out of focus",
  channels: "Colours swapped or missing",
  cut_off: "Part not wholly in the frame",
};
const OPTIONS = ["smallest-defect", "short-side", "false-reject-rate", "mm-per-pixel"];
const TERMINAL = /(^|[\s(])--[a-z]|superad [a-z]+ [A-Z-]/;

export const figure = (value) => (value == null ? "–" : value.toPrecision(3));
export const whole = (value) => value.toLocaleString();
export const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) =>
  Number.isFinite(share) ? share.toLocaleString([], { style: "percent", maximumFractionDigits: 1 }) : "–";
export const kindName = (kind) => (Object.hasOwn(REASONS, kind) ? REASONS[kind] : kind);
export const nameOf = (part) => part.part_id || part.image || `Inspection ${part.id ?? part.inspection}`;

/** The library also serves a terminal. Its advice on flags and commands is of no use here. */
export function plain(text) {
  const named = OPTIONS.reduce(
    (words, flag) => words.replaceAll(`--${flag}`, `“${flag.replaceAll("-", " ")}”`),
    String(text ?? ""),
  );
  const [first, ...others] = named
    .replace(/ \(see --[a-z-]+\)/g, "")
    .split(/(?<=\.) (?=[A-Z“-])/)
    .map((sentence) => sentence.replace(/,( or| and) [^,]*--[a-z].*$/, "."));
  const kept = others.filter((sentence) => !TERMINAL.test(sentence));
  return [first.replace(/(^|\s)--(?=[a-z])/g, "$1"), ...kept].join(" ");
}

export function reasonOf(result) {
  if (result.error) return plain(result.error);
  if (result.reason !== "defect") return result.reason ? kindName(result.reason) : "No defect found";
  const named = (key) => [...new Set(result.regions?.map((each) => each[key]).filter(Boolean))].join(", ");
  return `Defect found${named("kind") && `: ${named("kind")}`}${named("zone") && ` in ${named("zone")}`}`;
}

export function when(time) {
  const moment = new Date(time);
  const isToday = moment.toDateString() === new Date().toDateString();
  const day = isToday ? "" : `${moment.toLocaleDateString([], { dateStyle: "medium" })} `;
  return day + moment.toLocaleTimeString([], { hourCycle: "h23" });
}

export function ago(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([each]) => seconds >= each) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / size))} ${unit} ago`;
}

/** Serial numbers differ at their ends, so a long name loses its middle. */
export function shortName(text) {
  const letters = [...text];
  const cut = letters.length > 14 ? letters.length - 9 : letters.length;
  return h("span.name", { title: text }, h("span", letters.slice(0, cut).join("")), h("span", letters.slice(cut).join("")));
}

export const chip = (tone, label, sign) => h("span.chip", { dataset: { tone } }, sign && icon(sign), label);

/** A pass that a person has found to be defective is never shown as a pass. */
export function verdictChip({ verdict, decision, waiting }) {
  if (verdict === "pass" && decision === "defect") return chip("fail", "Escape", "alert");
  if (verdict === "pass" && waiting) return chip("error", "Near miss", "info");
  return chip(verdict, { pass: "Pass", fail: "Fail", error: "Error" }[verdict], SIGNS[verdict]);
}

export function decisionOf({ verdict, decision, feedback, waiting }) {
  const good = verdict === "fail" ? "False alarm" : "Good";
  const word = { defect: verdict === "pass" ? "Defect that passed" : "Confirmed", good, dismissed: "Dismissed" }[decision];
  return word ? word + (feedback ? ", taught" : "") : waiting ? "To review" : "";
}
