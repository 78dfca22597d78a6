// The verdict of the latest part with all its views, and the state of the line. It never holds still.
import { address, form, get, repeat, send } from "../parts/api.js";
import { driftChart } from "../parts/charts.js";
import { button, callout, card, empty, figureOf, filePicker, fill, h, icon, put } from "../parts/dom.js";
import { zoneMeters } from "../parts/part.js";
import { workQueue } from "../parts/queue.js";
import { currentStatus, headline, watchStatus } from "../parts/status.js";
import { Viewer } from "../parts/viewer.js";
import { TIME_ZONE, ago, chip, figure, nameOf, percent, plain, shortName, verdictChip, when, whole } from "../parts/words.js";

// A PLC that watches the heartbeat, as it should, asks far more often than this.
const PLC_SILENT_SECONDS = 1.5;
const uploads = workQueue("Inspecting");

function inspect(files) {
  for (const image of files) uploads.add(image.name, () => send("inspections", form({ image })));
  return true;
}

function equipment({ showing, line }) {
  if (showing === "offline" || !line) return [["Station", "error", "No answer"]];
  const silence = line.plc?.silent_seconds;
  const isHeard = silence != null && silence < PLC_SILENT_SECONDS;
  return [
    ["Station", "info", "Running"],
    ...line.cameras.map(({ name, connected, problem }) =>
      [`Camera ${name}`, problem ? "fail" : "info", connected ? (problem ? "Bad frame" : "Connected") : "Lost"]),
    line.plc && ["PLC", isHeard ? "info" : "error", isHeard ? "Connected" : silence == null ? "Not heard yet" : "Silent"],
    line.mqtt && ["MQTT broker", line.mqtt.problem ? "error" : "info", line.mqtt.problem ? `${whole(line.mqtt.waiting)} waiting` : "Connected"],
  ].filter(Boolean);
}

export default function live(leaving) {
  const [sign, word, text, facts] = [h("span.sign"), h("strong"), h("p"), h(".facts")];
  const banner = h("section", { id: "verdict" }, sign, h(".gap", { ariaLive: "polite" }, word, text), facts);
  const [views, alarms, about, devices] = [h(".views"), h(".stack"), h(".row.gap"), h("ul.list")];
  const [shift, recent, charts, zones] = [h(".figures"), h("ul.list.recent"), h(".drift"), card()];
  const trigger = button("", [icon("camera"), "Trigger"], () => send("trigger"));
  const actions = h(".row", about, trigger, filePicker("", [icon("upload"), "Try an image"], inspect));
  const side = h("aside.stack.scroll", card("Equipment", devices), zones, card("This shift", shift), card("Latest parts", recent), card("Drift", charts));
  const node = h(".live", banner, h(".stack.stage", alarms, uploads.node, views, actions), side);
  for (const each of [shift, recent, charts]) each.parentNode.hidden = true;
  let viewers = [], drifts = [], summed = null;

  function drawViews({ part, line }, isCurrent) {
    const shown = line?.product ? part?.views ?? [] : [];
    fill(views, [shown.map((each) => each.view), Boolean(line && !line.product)], () => {
      viewers = shown.map(({ view }) => Object.assign(new Viewer(`The latest part, view ${view}`), { label: h(".label") }));
      for (const each of viewers) each.node.append(each.label);
      if (viewers.length) return viewers.map((each) => each.node);
      if (!line || line.product) return empty("image", "No part yet", h("p", "Parts appear here as they are inspected. Drop an image to try one."));
      const start = h("a.button.primary.large", { href: "#/products/new" }, "Set up a product");
      return empty("camera", "Show it what good parts look like", h("p", "Thirty photographs of good parts are enough to begin."), start);
    });
    views.classList.toggle("old", !isCurrent);
    shown.forEach((view, place) => {
      const { label } = viewers[place];
      const note = view.error ? plain(view.error) : "No picture is stored yet.";
      viewers[place].show(part.id, view.overlay && address(view.overlay, { side: 1600 }), view.size, note);
      fill(label, [isCurrent, view.verdict, view.decision], () => [
        shown.length > 1 && h("b", view.view),
        isCurrent ? shown.length > 1 && verdictChip(view) : chip("idle", "An earlier part"),
      ]);
    });
    const meters = isCurrent ? shown.filter((view) => zoneMeters(view).length) : [];
    zones.hidden = !meters.length;
    fill(zones, meters.map((view) => view.zones), () => [h("h2", "Zones"), meters.map((view) => zoneMeters(view, shown.length > 1 ? `${view.view}: ` : ""))]);
  }

  watchStatus((status) => {
    const { part, line, showing } = status, now = headline(status), isCurrent = showing === "verdict";
    banner.dataset.tone = now.tone;
    fill(sign, now.sign, () => icon(now.sign));
    fill(word, now.word, () => now.word);
    fill(text, now.text, () => now.text);
    const figures = isCurrent ? [[figure(part.score), "Score"], [figure(part.threshold), "Threshold"], [ago(status.age_seconds), "Inspected"]] : [];
    fill(facts, figures, () => figures.map((each) => figureOf(...each)));
    drawViews(status, isCurrent);
    fill(about, [part?.id, line?.product], () => part && line.product && [
      h("a.button.shrink", { href: `#/history/${part.id}`, title: "Open this part", dataset: { key: "open" } }, shortName(nameOf(part)), icon("next")),
    ]);
    actions.hidden = !line?.product;
    trigger.hidden = !line?.cameras.length;
    const warnings = showing === "offline" ? [] : [...(status.warnings ?? []), ...drifts.flatMap((each) => each.warnings)];
    fill(alarms, warnings, () => warnings.map((each) => callout("error", plain(each))));
    fill(devices, equipment(status), () => equipment(status).map(([name, tone, state]) => h("li.row", h(".gap", shortName(name)), chip(tone, state))));
  }, leaving);

  repeat(leaving, 1000, async () => {
    const { part, line, changes } = currentStatus();
    const key = JSON.stringify([part?.id, changes, new Date().getMinutes()]);
    if (!line || key === summed) return;
    const models = (await get("models")).filter((each) => each.active);
    const [periods, latest, ...moved] = await Promise.all([
      get("yield", { by: "shift", since: new Date(Date.now() - 1000).toISOString(), time_zone: TIME_ZONE }),
      get("inspections/latest", { limit: 5 }),
      ...models.map(({ name }) => get("drift", { model: name })),
    ]);
    const { parts = 0, passed = 0, failed = 0, errors = 0 } = periods.at(-1) ?? {};
    put(shift, figureOf(whole(parts), "Parts"), figureOf(percent(passed / parts), "Yield"), figureOf(whole(failed), "Failed", failed ? "fail" : ""), figureOf(whole(errors), "Errors", errors ? "error" : ""));
    put(recent, latest.map((each) => h("li", h("a.row", { href: `#/history/${each.id}`, dataset: { key: each.id } }, verdictChip(each), h(".gap", shortName(nameOf(each))), h("span.soft.small", when(each.time))))));
    put(charts, moved.map((drift, place) => [
      moved.length > 1 && h("b.whole", models[place].name),
      Object.entries(drift.series).map(([name, series]) => [h("span", name), driftChart(name, series, drift.failed, name === "score" ? models[place].threshold : null)]),
    ]));
    shift.parentNode.hidden = !line.product;
    [charts.parentNode.hidden, recent.parentNode.hidden] = [!moved.length, !latest.length];
    [drifts, summed] = [moved, key];
  });

  return { node, drop: inspect };
}
