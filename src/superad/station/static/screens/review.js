// The queue of rejects, errors and near misses. Nothing is decided about a part that was not chosen.
import { get, latestOnly, send, session } from "../parts/api.js";
import { ask, whyField } from "../parts/dialogs.js";
import { button, empty, fill, h, put, redirect } from "../parts/dom.js";
import { partPanel } from "../parts/part.js";
import { watchStatus } from "../parts/status.js";
import { counted, nameOf, shortName, verdictChip, when, whole } from "../parts/words.js";

export default function review(leaving) {
  let queue = null, chosen = null, waiting = 0, decidedAt = 0;
  const [list, news, body, count] = [h("ul.list.scroll.gap", { id: "queue" }), h(".stack"), h(".stack.stage"), h("h2.gap")];
  const panel = partPanel(leaving, (part) => {
    const place = queue.items.findIndex((each) => each.id === part.id);
    if (place < 0 || part.waiting) return;
    queue.items.splice(place, 1);
    [queue.total, decidedAt] = [queue.total - 1, performance.now()];
    if (part.id === chosen) go(queue.items[place] ?? queue.items[place - 1]);
    if (queue.next_before && queue.items.length < 10) load(true);
    draw();
  });
  const clear = button(".quiet", "Dismiss all", dismissAll);
  const node = h(".review", h("aside.card", h(".row", count, clear), list, news), body);
  const go = (part) => redirect("review", part ? `review/${part.id}` : "review");

  const load = latestOnly(leaving, async (signal, more) => {
    const page = await get("inspections", { review: true, before: more ? queue.next_before : null }, signal);
    queue = { ...page, items: [...(more ? queue.items : []), ...page.items], total: more ? queue.total : page.total };
    draw();
  });

  function draw() {
    if (!queue) return;
    put(count, `${whole(queue.total)} to review`);
    clear.disabled = !queue.items.length;
    put(list, queue.items.map((part) => h("li", h(
      "a",
      { href: `#/review/${part.id}`, ariaCurrent: String(part.id === chosen), dataset: { key: part.id } },
      shortName(nameOf(part)),
      h(".row", verdictChip(part), h("span.soft.small.gap.right", when(part.time))),
    ))), queue.next_before && h("li", button(".whole", "Show older parts", () => load(true))));
    if (chosen) return;
    put(body, queue.items.length
      ? empty("inbox", "Choose a part", h("p", "Tap one in the queue, or press ", h("kbd", "↓"), ". A decision is recorded, and leaves the model as it is."))
      : empty("check", "Nothing to review", h("p", "Rejects, errors and near misses wait here.")));
  }

  async function dismissAll() {
    const [why, reason] = whyField(), up_to = queue.items[0].id;
    const body = [h("p", "They leave the queue and stay in the history. Nothing is taught. Parts that came after this list was loaded stay."), why];
    const action = () => send("inspections/dismiss", { up_to, ...session.signed(reason.value) });
    if ((await ask({ title: `Dismiss ${counted(queue.total, "part")}`, body, verb: "Dismiss them", action })) === undefined) return;
    go(null);
    await load();
  }

  function step(by) {
    const place = queue.items.findIndex((part) => part.id === chosen);
    const next = queue.items[Math.max(0, place + by)];
    if (next) go(next);
    else if (queue.next_before) load(true);
  }

  // New parts do not push into the list, where they would move the rows under a finger.
  watchStatus(({ to_review: now = 0 }) => {
    if (performance.now() < decidedAt + 1000) return; // This count may be from before the decision.
    const more = queue ? now - queue.total : 0;
    if (now !== waiting && queue && !chosen && (!queue.items.length || more < 0)) load();
    waiting = now;
    fill(news, more > 0 && more, () => more > 0 && button(".primary", `Show ${whole(more)} new`, () => load(), { dataset: { key: "new" } }));
  }, leaving);
  load();

  function show(id) {
    chosen = Number(id) || null;
    draw();
    if (!chosen) return;
    list.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
    if (!panel.node.isConnected) put(body, panel.node);
    panel.open(chosen);
  }

  return { node, show, keys: { ...panel.keys, arrowdown: () => step(1), arrowup: () => step(-1) } };
}
