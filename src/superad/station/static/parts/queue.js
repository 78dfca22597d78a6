// Work on many files, one after the other. Each is either done or named with its reason.
import { button, callout, h, put } from "./dom.js";
import { counted } from "./words.js";

let unfinished = 0;
window.addEventListener("beforeunload", (event) => unfinished && event.preventDefault());

/** `node` shows the progress and the refusals. The work goes on if its screen is left. */
export function workQueue(doing) {
  const node = h(".stack.queue", { role: "status" });
  let last = Promise.resolve(), total = 0, done = 0, refused = [];

  function draw() {
    const clear = button(".quiet", "Close", () => draw((refused = [])));
    const title = h(".row", h("b.gap", `${counted(refused.length, "image")} could not be taken`), clear);
    put(
      node,
      done < total && h(".progress", `${doing} ${done + 1} of ${total}…`, h("progress", { max: total, value: done })),
      refused.length > 0 && callout("fail", title, h("ul.refused", refused.map((each) => h("li", each)))),
    );
  }

  function add(name, work) {
    [total, unfinished] = [total + 1, unfinished + 1];
    last = last.then(work).catch(({ message }) => refused.push(message.includes(name) ? message : `${name}: ${message}`));
    last = last.then(() => {
      unfinished -= 1;
      if (++done === total) done = total = 0;
      draw();
    });
    draw();
    return last;
  }

  return { node, add };
}
