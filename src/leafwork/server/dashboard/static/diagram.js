// Draws the page's BPMN diagram, and keeps its marks current: tokens, incidents and the path taken.

const holder = document.getElementById("diagram");
const viewer = new BpmnJS({
  container: holder,
  bpmnRenderer: { defaultFillColor: "var(--card)", defaultStrokeColor: "var(--muted)", defaultLabelColor: "var(--text)" },
});

function badge(id, kind, count, position) {
  const html = Object.assign(document.createElement("span"), { className: `count ${kind}`, textContent: count });
  viewer.get("overlays").add(id, "count", { html, position });
}

function mark() {
  const marks = JSON.parse(document.getElementById("model").dataset.marks);
  const [visits, tokens, incidents] = [marks.visits, marks.tokens, marks.incidents].map((each) => new Map(Object.entries(each ?? {})));
  const canvas = viewer.get("canvas");
  viewer.get("overlays").remove({ type: "count" });
  for (const { id, parent, type } of viewer.get("elementRegistry").getAll()) {
    if (!parent || type === "label") continue;
    for (const [name, counts] of Object.entries({ passed: visits, token: tokens, stuck: incidents })) {
      canvas[counts.has(id) ? "addMarker" : "removeMarker"](id, name);
    }
    if (incidents.has(id)) badge(id, "stuck", incidents.get(id), { top: -12, left: -12 });
    else if (tokens.has(id)) badge(id, "token", tokens.get(id), { top: -12, left: -12 });
    if (visits.get(id) > 1 && type !== "bpmn:SequenceFlow") badge(id, "passed", visits.get(id), { top: -12, right: 12 });
  }
}

function fit() {
  const canvas = viewer.get("canvas");
  canvas.resized();
  canvas.zoom("fit-viewport", "auto");
  canvas.zoom(canvas.zoom() * 0.92, "auto");
}

try {
  await viewer.importXML(await (await fetch(holder.dataset.source)).text());
  new ResizeObserver(fit).observe(holder);
  mark();
  document.addEventListener("refreshed", mark);
} catch {
  viewer.destroy();
  holder.append(Object.assign(document.createElement("p"), { className: "aside", textContent: "The file has no diagram to draw." }));
}
