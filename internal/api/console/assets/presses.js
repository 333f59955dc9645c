// Makes one gesture one act. A button that acts is held, and does nothing, until it
// has stood in its place for longer than a double click takes. So the second click
// cannot answer whatever a new page or a live update has put under the pointer.
"use strict";

const holdMs = 600;
const acting = "form[method=post] button";
const heldUntil = new WeakMap();
let shown = false; // until then every button is held

function hold(button) {
  const until = performance.now() + holdMs;
  heldUntil.set(button, until);
  button.ariaDisabled = "true";
  setTimeout(() => {
    if (heldUntil.get(button) === until) button.ariaDisabled = null;
  }, holdMs);
}

function holdAll() {
  document.querySelectorAll(acting).forEach(hold);
}

// holdWhatMoves makes a change to the page, and holds the buttons that it moves or adds.
function holdWhatMoves(change) {
  const places = () => new Map([...document.querySelectorAll(acting)].map((button) => {
    const { x, y } = button.getBoundingClientRect();
    return [button, `${x} ${y}`];
  }));
  const before = places();
  const result = change();
  for (const [button, place] of places()) {
    if (place !== before.get(button)) hold(button);
  }
  return result;
}

// Enter and the space bar make clicks too. A click counts by when it was made, however late it is handled.
document.addEventListener("click", (event) => {
  const button = event.target.closest(acting);
  if (!button) return;
  const early = !shown || event.timeStamp < (heldUntil.get(button) ?? 0);
  if ("urgent" in button.dataset) { // hammering on it must get through
    if (early) event.preventDefault();
  } else if (early || event.detail > 1) {
    event.preventDefault();
    hold(button);
  }
}, true);

document.addEventListener("keydown", (event) => {
  const presses = event.key === "Enter" && !event.target.matches("textarea") || event.key === " " && event.target.matches("button");
  if (event.repeat && presses) event.preventDefault();
}, true);

// A form is sent once, however often its button is pressed while the answer is on its way.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  const inPlace = "back" in form.elements; // all but signing in and out
  if (form.ariaBusy || inPlace) event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  if (inPlace && !await sendInPlace(form, event.submitter)) form.ariaBusy = null;
  else setTimeout(() => form.ariaBusy = null, 10000); // the person may have stopped the page from loading
});

addEventListener("DOMContentLoaded", holdAll);
// Safari has no second pageshow for a page that another has written in its place.
for (const type of ["load", "pageshow"]) {
  addEventListener(type, () => {
    for (const form of document.forms) form.ariaBusy = null;
    shown = true;
    holdAll();
  });
}
