// The proof is made here, given to the server at sign-in, and sent with every form and for
// every page. Other ports of this host are sent the cookie, but cannot read this.
// It has only functions at its top, because a page that writes another runs it twice.
"use strict";

function proof() {
  if (!localStorage.getItem("proof")) {
    localStorage.setItem("proof", crypto.getRandomValues(new Uint32Array(6)).join("-"));
  }
  return localStorage.getItem("proof");
}

// startWorker has later pages come with the proof at once. Browsers have service workers
// only over HTTPS and on loopback, and may forbid them.
async function startWorker() {
  await (await caches.open("console")).put("/proof", new Response(proof())); // a worker has no localStorage
  await navigator.serviceWorker.register("/assets/worker.js", { scope: "/" });
  await navigator.serviceWorker.ready;
}

// showWithProof fetches a page that was asked for without the proof, and shows it in place of this one.
async function showWithProof() {
  const response = await fetch(location.href, { headers: { "Amends-Proof": proof() } });
  const text = await response.text();
  if (!response.headers.get("Content-Type").startsWith("text/html")) {
    document.body.replaceChildren(Object.assign(document.createElement("pre"), { textContent: text }));
    return;
  }
  document.open();
  document.write(text);
  document.close();
}

addEventListener("DOMContentLoaded", async () => {
  const unproven = document.getElementById("unproven");
  if (!document.body.dataset.viewer) await startWorker().catch(() => {});
  if (unproven) await showWithProof().catch(() => { unproven.hidden = false; });
});
