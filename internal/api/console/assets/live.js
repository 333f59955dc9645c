// Keeps a page up to date: fetches it again when the ledger has moved, and brings
// over the children of each [data-live] element, matched by id.
//
// What a person is using is left alone until they let go of it. An element with
// data-question is never changed or removed: a button must answer the question
// that was read. If that is no longer the question, its buttons are disabled.

const intervalMs = 2000;
const timeoutMs = 30000;

const follows = "follows" in document.body.dataset;
const offline = document.getElementById("offline");
const viewer = document.body.dataset.viewer;
let position = document.body.dataset.position;
let latest = null; // the newest page, while some of it has yet to be brought over

// onRow reports whether the focus is on a row's one link, which a new copy of the row has too.
const onRow = (element) => element.querySelector(".whole") === document.activeElement;

function inUse(element) {
  const selection = getSelection();
  return (element.contains(document.activeElement) && !onRow(element)) ||
    [...element.querySelectorAll("input:not([type=hidden])")].some((input) => input.value !== input.defaultValue) ||
    (!selection.isCollapsed && selection.containsNode(element, true)) ||
    element.matches("details[open]");
}

function retire(element) {
  if (element.classList.contains("retired")) return;
  element.classList.add("retired");
  const pressable = element.contains(document.activeElement) && document.activeElement.matches("button");
  for (const button of element.querySelectorAll("button")) button.disabled = true;
  const reload = Object.assign(document.createElement("a"), { href: location.pathname + location.search, textContent: "Reload" });
  const line = element.querySelector(".fine[role=status]");
  line.style.minHeight = `${line.getBoundingClientRect().height}px`; // so that nothing below it moves
  line.replaceChildren("This has changed, or was answered elsewhere. ", reload);
  if (pressable) reload.focus({ preventScroll: true }); // a disabled button would drop the focus
}

// update returns whether the region now matches the fresh one.
function update(region, fresh) {
  const wanted = new Map([...fresh.children].map((child) => [child.id, child]));
  const kept = new Map();
  let complete = true;
  for (const child of [...region.children]) {
    const next = wanted.get(child.id);
    if ("question" in child.dataset) {
      if (!next || next.dataset.question !== child.dataset.question && !("sending" in next.dataset)) retire(child);
    } else if (next?.isEqualNode(child)) {
      // Nothing is new.
    } else if (inUse(child) || !next && onRow(child)) {
      if (!next) child.classList.add("gone");
      complete = false;
    } else if (next) {
      const copy = next.cloneNode(true);
      const focused = onRow(child);
      child.replaceWith(copy);
      if (focused) copy.querySelector(".whole").focus({ preventScroll: true });
      kept.set(copy.id, copy);
      continue;
    } else {
      child.remove();
      continue;
    }
    kept.set(child.id, child);
  }
  let previous = null;
  for (const [id, next] of wanted) {
    const child = kept.get(id) ?? next.cloneNode(true);
    if (!kept.has(id)) {
      if (region.dataset.live === "append") region.append(child);
      else if (previous) previous.after(child);
      else region.prepend(child);
    }
    previous = child;
  }
  return complete;
}

function bringOver(page) {
  let complete = true;
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (fresh && !update(region, fresh)) complete = false;
  }
  if (follows) document.title = page.title;
  return complete;
}

// poll returns why the page can no longer follow, or "".
async function poll() {
  const followed = [...document.querySelectorAll("#followed > *")].map((notice) => notice.dataset.intent);
  // A page that does not follow the ledger still needs the frame, which every page has.
  const response = await fetch(follows ? location.href : "/halt", {
    headers: { "Amends-Seen": `${viewer} ${position}`, "Amends-Followed": followed.join(" "), "Amends-Proof": proof() },
    signal: AbortSignal.timeout(timeoutMs),
  });
  if (!response.ok) throw new Error(`status ${response.status}`);
  if (response.status === 204) return "";
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.body.dataset.viewer) return "You are signed out, and this page is out of date. Reload it to sign in.";
  if (page.body.dataset.viewer !== viewer) return "Someone else has signed in on this browser, so this page no longer acts. Reload it to go on as them.";
  position = page.body.dataset.position;
  latest = page;
  return "";
}

function tell(text) {
  if (offline.textContent !== text) offline.textContent = text;
}

const sending = () => document.querySelector("form[aria-busy]");

for (let ended = ""; !ended;) {
  await new Promise((resolve) => setTimeout(resolve, intervalMs));
  if (sending()) continue;
  try {
    tell(ended = await poll());
  } catch {
    tell("The server does not answer, so this page may be out of date. Trying again…");
  }
  if (latest && !sending() && holdWhatMoves(() => bringOver(latest))) latest = null;
}
