// Keeps the keyboard's place from one page to the next. What is left is noted as a list of
// selectors, and the next page of the same kind gives the focus to the first that it has.
"use strict";

const placeKey = () => `focus ${document.body.dataset.page}`;

function notePlace(...selectors) {
  sessionStorage.setItem(placeKey(), JSON.stringify(selectors));
}

// keepFocusNear notes the card or row that holds an element, and then its neighbours, in case that has gone.
function keepFocusNear(element) {
  const item = element.closest("[data-items] > *");
  const all = [...item?.parentElement.children ?? []];
  const at = all.indexOf(item);
  const near = [...all.slice(at), ...all.slice(0, at).reverse()];
  notePlace(...near.map((other) => `#${CSS.escape(other.id)}`), "[data-items] > :not(#empty)", "[name=search]", "h1");
}

document.addEventListener("click", ({ target }) => {
  const link = target.closest("a");
  if (!link) return;
  if (link.closest(".bar")) sessionStorage.clear(); // a page that is entered from there begins at its top
  else if (link.closest("[data-items]")) keepFocusNear(link);
  else if (link.closest(".pager")) notePlace("[data-items] > :not(#empty)", ".pager a");
  else if (link.closest(".switch")) notePlace(".switch [aria-current]");
});

document.addEventListener("submit", ({ target: form }) => {
  if (!form.matches(".filters")) return;
  const name = document.activeElement.name;
  notePlace(...name ? [`.filters [name=${name}]`] : [], ".filters button");
});

function restorePlace() {
  const selectors = JSON.parse(sessionStorage.getItem(placeKey())) ?? [];
  sessionStorage.removeItem(placeKey());
  // An intent that was opened from the inbox begins at its card.
  if (document.getElementById("return")) selectors.unshift("#decision > .card");
  selectors.unshift("[data-focus]"); // a page that asks for one thing
  const found = selectors.map((selector) => document.querySelector(selector)).find((element) => element?.checkVisibility());
  if (!found || location.hash) return;
  const target = found.querySelector(".whole") ?? found; // never a button that acts
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: true });
  if (["text", "search"].includes(target.type)) target.setSelectionRange(target.value.length, target.value.length);
  if (!found.closest("#decision")) found.scrollIntoView({ block: "nearest" });
}

// The notices stay in sight, so what gets the focus has to be kept from under them.
function makeRoomForNotices() {
  const notices = document.getElementById("notices");
  if (!notices) return;
  const fit = () => document.documentElement.style.setProperty("--notices", `${notices.offsetHeight}px`);
  const hide = notices.querySelector("button");
  hide.hidden = false;
  hide.addEventListener("click", () => {
    holdWhatMoves(() => notices.remove());
    fit();
  });
  fit();
  new ResizeObserver(fit).observe(notices);
}

addEventListener("DOMContentLoaded", () => {
  makeRoomForNotices();
  restorePlace();
});
