// The charts, as SVG that takes its colours from the style sheet.
import { h, svg } from "./dom.js";
import { figure, percent, whole } from "./words.js";

const chart = (label, width, height, ...marks) =>
  svg("svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label }, marks);
const text = (x, y, anchor, words) => svg("text", { x, y, "text-anchor": anchor }, words);
const line = (name, x1, y1, x2, y2) => svg("line", { class: name, x1, y1, x2, y2 });

export const legend = (...entries) =>
  h(".legend", entries.map(([tone, label]) => h("span", h("i", { dataset: { tone } }), label)));

/** The band is where eight in ten good images lie. */
export function driftChart(name, { values, low, high }, failed, threshold) {
  const all = [...values, low, high, threshold ?? high];
  const [least, most] = [Math.min(...all), Math.max(...all)];
  const y = (value) => 34 - (29 * (value - least)) / (most - least || 1);
  const points = values.map((value, place) => {
    const cx = 6 + (188 * place) / Math.max(values.length - 1, 20);
    return svg("circle", { cx, cy: y(value), r: failed[place] ? 2.6 : 1.8, class: failed[place] ? "fail" : "dot" });
  });
  const band = svg("rect", { class: "band", x: 0, width: 200, y: y(high), height: Math.max(1, y(low) - y(high)) });
  return chart(`Recent ${name}`, 200, 39, band, threshold && line("dashed", 0, y(threshold), 200, y(threshold)), points);
}

/** A column for each period, with the rejects at its foot, and the yield above it if there is room. */
export function yieldChart(periods, label) {
  const [width, top, foot, left] = [900, 24, 196, 48];
  const most = Math.max(1, ...periods.map((each) => each.parts)), step = (width - left) / Math.max(periods.length, 6);
  const y = (count) => foot - ((foot - top) * count) / most, every = Math.ceil(84 / step);
  const columns = periods.map((period, place) => {
    const middle = left + (place + 0.5) * step, wide = Math.min(64, 0.72 * step);
    let below = 0;
    const stack = [["fail", period.failed], ["error", period.errors], ["pass", period.passed]].map(([tone, count]) =>
      svg("rect", { class: tone, x: middle - wide / 2, width: wide, y: y((below += count)), height: foot - y(count) }));
    const share = period.parts > 0 && step > 34 && text(middle, y(period.parts) - 6, "middle", `${Math.floor((100 * period.passed) / period.parts)}%`);
    const tip = svg("title", {}, `${label(period)}: ${whole(period.parts)} parts, yield ${percent(period.passed / period.parts)}`);
    return svg("g", {}, tip, stack, share, place % every === 0 && text(middle, foot + 20, "middle", label(period)));
  });
  const grid = [...new Set([0, Math.round(most / 2), most])].map((count) =>
    [line("grid", left, y(count), width, y(count)), text(left - 8, y(count) + 4, "end", whole(count))]);
  return chart("Parts and yield", width, foot + 28, grid, columns);
}

/** A row for each group of scores, on one axis from 0 to `end`, with the threshold across them. */
export function histogram(groups, end, threshold) {
  const [width, row, bins, top] = [640, 66, 48, 22];
  const x = (score) => (width * Math.min(score, end)) / end, foot = top + groups.length * row;
  const rows = groups.map(({ label, tone, scores }, place) => {
    const counts = Array(bins).fill(0), base = top + (place + 1) * row;
    for (const score of scores) counts[Math.max(0, Math.min(bins - 1, Math.floor((bins * score) / end)))] += 1;
    const tall = (row - 26) / Math.max(2, ...counts);
    const bars = counts.map((count, bin) => count > 0 &&
      svg("rect", { class: tone, x: (bin * width) / bins + 1, width: width / bins - 2, y: base - count * tall, height: count * tall, rx: 1.5 }));
    return [line("grid", 0, base, width, base), bars, text(2, base - row + 19, "start", `${label} (${scores.length})`)];
  });
  const ticks = [0, 1, 2, 3, 4].map((quarter) =>
    text((quarter * width) / 4, foot + 18, ["start", "middle", "middle", "middle", "end"][quarter], quarter ? figure((quarter * end) / 4) + "+".repeat(quarter === 4) : "0"));
  const at = x(threshold);
  const beyond = svg("rect", { class: "beyond", x: at, width: width - at, y: 0, height: foot });
  const sides = [at > 70 && text(at - 8, 14, "end", "◂ passes"), at < width - 60 && text(at + 8, 14, "start", "fails ▸")];
  return chart("Scores and the threshold", width, foot + 24, beyond, rows, ticks, sides, line("limit", at, 0, at, foot));
}

/** How far a score is on its way to the threshold, which is the mark in the middle. */
export function meter(label, score, threshold) {
  const bar = h("i", { style: { width: `${Math.min(100, (50 * score) / threshold)}%` } });
  const figures = h("span.soft.numbers", `${figure(score)} / ${figure(threshold)}`);
  return h(".meter", { dataset: { tone: score > threshold ? "fail" : "info" } }, h(".row", h("span.gap", label), figures), h(".track", bar));
}
