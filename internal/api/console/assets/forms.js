"use strict";

document.addEventListener("formdata", (event) => {
  if (event.target.method === "post") event.formData.set("proof", proof());
}, true);

const formTimeoutMs = 60000;
const unanswered = "The server did not answer, so it is not known whether that was done. What you typed is still here.";

// sendInPlace sends a form, and returns whether that leads to another page. If not,
// the error is shown at the form, which keeps what was typed and the focus.
async function sendInPlace(form, button) {
  const place = form.closest("li") ?? form;
  place.querySelector(".failed")?.remove();
  const error = Object.assign(document.createElement("p"), { className: "callout bad failed", role: "alert" });
  try {
    const response = await fetch(button?.getAttribute("formaction") ?? form.getAttribute("action"), {
      method: "POST",
      headers: { "Amends-Script": "1" },
      body: new URLSearchParams(new FormData(form, button)),
      signal: AbortSignal.timeout(formTimeoutMs),
    });
    if (response.status === 204) {
      keepFocusNear(form);
      location.assign(response.headers.get("Location"));
      return true;
    }
    error.append(...await errorOf(response));
  } catch {
    error.append(unanswered);
  }
  place.append(error);
  error.scrollIntoView({ block: "nearest" });
  return false;
}

async function errorOf(response) {
  if (response.status === 401) {
    const link = Object.assign(document.createElement("a"), { href: "/", target: "_blank", textContent: "Sign in in a new tab" });
    return ["You are signed out, so nothing was done. ", link, ", and then try again here."];
  }
  const text = await response.text();
  const alert = new DOMParser().parseFromString(text, "text/html").querySelector("main [role=alert]");
  if (alert) return [`${alert.querySelector("h1").textContent}. ${alert.querySelector("p").textContent}`];
  return [response.status === 403 ? text : unanswered]; // or else it is a proxy's
}

// A sign-in link has its code in the fragment. It is spent only when a person presses the button.
function offerLink() {
  const form = document.getElementById("by-link");
  if (!form) return;
  if (location.pathname !== "/sign-in" || !location.hash) {
    (document.querySelector(".by-provider button") ?? document.getElementById("by-token").elements.token).focus();
    return;
  }
  form.elements.code.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  form.hidden = false;
  for (const other of document.querySelectorAll("#by-token, .by-provider")) other.hidden = true;
  form.querySelector("button").focus();
}

addEventListener("DOMContentLoaded", offerLink);
addEventListener("DOMContentLoaded", () => document.getElementById("by-code")?.submit());
addEventListener("hashchange", offerLink);
