// Step 1: good parts from the camera, from files or from the history.
import { repeat, send } from "../parts/api.js";
import { button, callout, card, empty, fill, h, icon, put } from "../parts/dom.js";
import { Viewer } from "../parts/viewer.js";
import { chip, counted, percent } from "../parts/words.js";
import { FEWEST_IMAGES, additions, capture, goodImages, sources, tile, upload } from "./images.js";

const ENOUGH_IMAGES = 30, PLENTY = 100;
const SERIES_MS = 2000;

function gauge(label, share, words) {
  return h(".meter", h(".row", h("span.gap", label), h("span.soft", words)), h(".track.plain", h("i", { style: { width: `${100 * share}%` } })));
}

function cameraPanel(work, leaving) {
  const viewer = new Viewer("The camera's picture"), advice = h(".stack");
  const take = button(".primary.large.gap", [icon("camera"), "Take a picture", h("kbd", "C")], () => capture(work, "good"));
  const series = h("input", { type: "checkbox" });
  let sharpest = 0;
  repeat(leaving, 400, async () => {
    if (document.hidden) return;
    try {
      const look = await send(`${work.path}/camera/preview`);
      sharpest = Math.max(sharpest, look.sharpness);
      viewer.show("camera", look.picture, look.size);
      const focus = look.sharpness / sharpest || 0;
      put(advice,
        h(".pair", gauge("Focus", focus, `${Math.round(100 * focus)}% of its best`), gauge("Exposure", look.brightness / 255, `${percent(look.clipped)} white`)),
        h("p.soft.small", look.is_new ? "Turn the lens until the focus is at its best." : "This is the last frame that the camera gave."),
        look.hints.map((each) => callout("error", each)));
    } catch (error) {
      viewer.show("camera", null, null, error.message);
      put(advice);
    }
  });
  repeat(leaving, SERIES_MS, async () => series.checked && capture(work, "good").catch((error) => {
    if (error.status === 409 && error.message.includes("already")) return; // No new part has come.
    series.checked = false;
    Promise.reject(error);
  }));
  return { take, node: h(".stack.stage", viewer.node, advice, h(".row", take, h("label.option", series, "Every 2 s"))) };
}

export default function collect(work, leaving) {
  const camera = work.draft.camera && cameraPanel(work, leaving);
  const [title, progress, tiles] = [h("h2.gap"), h(".stack"), h(".tiles.scroll.gap")];
  const gallery = card(null, h(".row", title, sources(work, "good", camera ? "" : ".primary")), progress, additions.node, tiles);

  function update(draft) {
    const good = goodImages(draft), doubtful = good.filter((each) => each.hints.length);
    put(title, counted(good.length, "good image"));
    const advice = good.length < FEWEST_IMAGES ? `A fit needs at least ${FEWEST_IMAGES}. Collect ${ENOUGH_IMAGES} or more, each of another part.`
      : `Expect about 1 in ${good.length + 1} good parts to be rejected at best. ${good.length < PLENTY ? "More images lower that." : ""}`;
    fill(progress, [good.length, doubtful.length], () => [
      h(".track.plain", h("i", { style: { width: `${Math.min(100, (100 * good.length) / ENOUGH_IMAGES)}%` } })),
      h("p.soft", advice),
      doubtful.length > 0 && callout("error", `Look at the first ${counted(doubtful.length, "image")}: focus, light or shape is unusual.`),
    ]);
    fill(tiles, good.map(({ id, hints }) => [id, hints]), () => good.length
      ? [...doubtful, ...good.filter((each) => !each.hints.length).reverse()].map((each) => tile(work, each, each.hints.length > 0 && chip("error", "Look", "alert")))
      : empty("image", "Drop photographs of good parts here", h("p", "Use the line's own camera and light, and show every variation that counts as good.")));
  }

  return {
    node: h(camera ? ".columns.stage" : ".stack.stage", camera?.node, gallery),
    update,
    drop: (files) => upload(work, files, "good"),
    capture: () => camera?.take.click(),
  };
}
