// Forms that post to the API. One with a JSON box sends variables, and any other sends its fields.

import { call } from "./actions.js";
import { refresh } from "./live.js";

function valueOf(control) {
  if (control.type === "checkbox") return control.checked;
  if (control.value === "") return null;
  return control.type === "number" ? control.valueAsNumber : control.value;
}

function bodyOf(form) {
  const controls = [...form.elements].filter((control) => control.name && !control.disabled);
  const fields = JSON.stringify(Object.fromEntries(controls.map((control) => [control.name, valueOf(control)])));
  const box = form.querySelector("[data-json]");
  if (!box) return fields;
  if (JSON.parse(box.value)?.constructor !== Object) throw new Error("The variables must be a JSON object.");
  // The text goes as it was typed: parsed here, a large integer would be rounded.
  const join = (...objects) => `{${objects.map((text) => text.trim().slice(1, -1).trim()).filter(Boolean).join(",")}}`;
  return join(`{"variables": ${join(fields, box.value)}}`, form.dataset.more ?? "{}");
}

async function post(form) {
  const alert = form.querySelector("[role=alert]");
  try {
    await call("POST", form.dataset.posts, bodyOf(form));
    if (form.dataset.then) return location.assign(form.dataset.then);
    alert.textContent = "";
    form.closest("dialog")?.close();
    await refresh();
  } catch (error) {
    alert.textContent = error.message;
  }
}

document.addEventListener("submit", (event) => {
  if (event.target.dataset.posts && event.submitter?.value === "post") {
    event.preventDefault();
    post(event.target);
  }
});

document.addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-opens]");
  if (opener) document.getElementById(opener.dataset.opens).showModal();
});
