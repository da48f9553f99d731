// The pages work without this. It keeps them fresh, sends forms in place, and fills folds.
"use strict";

const EVERY = 2000;
const PATIENCE = 15000;
const served = new Map(); // each live region, as the server last gave it
const regions = () => document.querySelectorAll("[data-live]");

async function ask(url, options = {}) {
  const answer = await fetch(url, { signal: AbortSignal.timeout(PATIENCE), ...options }).catch(() => {
    throw new Error("Longwatch does not answer.");
  });
  if (answer.ok) return answer;
  const said = await answer.json().catch(() => ({}));
  throw new Error(said.error ?? `Longwatch answered ${answer.status}.`);
}

function isInUse(region) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && region.contains(selection.anchorNode);
  return isSelected || region.querySelector("input:not([type=hidden]):focus, [aria-busy]");
}

function replace(region, fresh) {
  for (const fold of region.querySelectorAll("details[id][open]")) {
    fresh.querySelector(`#${fold.id}`)?.setAttribute("open", "");
  }
  const across = region.querySelector(".screen")?.scrollLeft ?? 0;
  region.replaceWith(fresh);
  fresh.querySelector(".screen")?.scrollBy(across, 0);
}

async function refresh() {
  const banner = document.getElementById("offline");
  try {
    const page = new DOMParser().parseFromString(await (await ask(location.href)).text(), "text/html");
    for (const region of regions()) {
      const fresh = page.getElementById(region.id);
      if (fresh && fresh.outerHTML !== served.get(region.id) && !isInUse(region)) {
        served.set(region.id, fresh.outerHTML);
        replace(region, fresh);
      }
    }
    document.title = page.title;
    banner.hidden = true;
  } catch (error) {
    banner.textContent = `${error.message} This page may be out of date.`;
    banner.hidden = false;
  }
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, EVERY);
}

// In place, so that a refusal loses nothing that was typed.
async function send(form) {
  const body = new URLSearchParams(new FormData(form));
  const notice = form.closest(".card").querySelector(":scope > .refusal");
  notice?.remove();
  form.ariaBusy = true;
  try {
    const answer = await ask(form.action, { method: "POST", body, signal: AbortSignal.timeout(2 * PATIENCE) });
    if (answer.url === location.href.split("#")[0]) {
      form.reset();
      location.reload();
    } else {
      location.assign(answer.url);
    }
  } catch (error) {
    const refusal = Object.assign(document.createElement("p"), { className: "refusal", role: "alert" });
    refusal.textContent = error.message;
    form.closest(".card").append(refusal);
  } finally {
    form.ariaBusy = null;
  }
}

async function fill(fold) {
  const source = fold.dataset.source;
  if (!fold.open || !source) return;
  delete fold.dataset.source;
  try {
    fold.lastElementChild.innerHTML = await (await ask(source)).text();
  } catch (error) {
    fold.dataset.source = source;
    fold.lastElementChild.textContent = error.message;
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || !form.closest("main")) return;
  event.preventDefault();
  if (!form.ariaBusy && (!form.dataset.confirm || confirm(form.dataset.confirm))) send(form);
});
document.addEventListener("toggle", (event) => fill(event.target), true);
document.querySelectorAll("details[data-source][open]").forEach(fill);
for (const region of regions()) served.set(region.id, region.outerHTML);
if (served.size) setTimeout(keepFresh, EVERY);
