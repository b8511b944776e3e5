// Keeps the page current: fetches it again, and changes only what differs, so focus and scroll stay.

const REFRESH_MS = 2000;

const main = document.getElementById("main");
const toggle = document.getElementById("live");
let live = sessionStorage.leafworkLive !== "off";
let latest = 0;
let lastPointedAt = -Infinity;

const callbacks = {
  beforeNodeMorphed(old, fresh) {
    if (old.matches?.("[data-chart]")) old.dataset.series = fresh.dataset.series;
    return !old.matches?.("[data-keep], [data-chart]");
  },
  beforeAttributeUpdated: (name, node) => !(name === "open" && node.matches("details")),
};

function showState(error) {
  toggle.setAttribute("aria-pressed", live);
  toggle.classList.toggle("bad", Boolean(error));
  toggle.lastChild.textContent = error ?? (live ? "Live" : "Frozen");
}

export async function refresh() {
  const request = ++latest;
  try {
    const response = await fetch(location.href, { headers: { Accept: "text/html" } });
    if (response.status === 401) return location.reload();
    if (response.status >= 500) return showState("No data");
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (request !== latest) return;
    document.dispatchEvent(new Event("refreshing"));
    Idiomorph.morph(main, page.getElementById("main").childNodes, { morphStyle: "innerHTML", callbacks });
  } catch {
    return showState("Offline");
  }
  showState();
  document.dispatchEvent(new Event("refreshed"));
  continueSearch();
}

function swapTo(link) {
  history.replaceState(null, "", link.href);
  return refresh();
}

// A search looks at a bounded number of jobs for each request, and goes on by itself while it has found none.
function continueSearch() {
  const link = main.querySelector("[data-onward]");
  if (link) swapTo(link);
}

// The page is not refreshed while the user points at a row, has rows or text selected, or has a dialog open.
function isBusy() {
  const isEngaged = !getSelection().isCollapsed || document.querySelector("dialog[open], [name=job]:checked");
  return document.hidden || isEngaged || performance.now() - lastPointedAt < REFRESH_MS;
}

async function tick() {
  if (live && !isBusy()) await refresh();
  setTimeout(tick, REFRESH_MS);
}

toggle.addEventListener("click", () => {
  live = !live;
  sessionStorage.leafworkLive = live ? "on" : "off";
  showState();
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-swap]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  swapTo(link);
});

for (const type of ["pointermove", "focusin"]) {
  main.addEventListener(type, ({ target }) => {
    if (target.closest(".jobs")) lastPointedAt = performance.now();
  });
}

// A refresh that is under way must not undo a checkbox that is ticked meanwhile.
main.addEventListener("change", () => latest++);

showState();
continueSearch();
setTimeout(tick, REFRESH_MS);
