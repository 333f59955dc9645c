"use strict";

// This service worker adds the proof to each request for a page. It leaves forms alone:
// another site can aim one here, and sent again by the worker it would pass for the console's own.

async function withProof(request) {
  const headers = new Headers(request.headers);
  const stored = await caches.match("/proof");
  if (stored) headers.set("Amends-Proof", await stored.text());
  return fetch(new Request(request, { headers }));
}

addEventListener("install", () => skipWaiting());
addEventListener("fetch", (event) => {
  if (event.request.method === "GET" && event.request.mode === "navigate") event.respondWith(withProof(event.request));
});
