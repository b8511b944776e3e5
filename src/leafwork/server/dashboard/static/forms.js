// Forms that post to the API. One with a JSON box sends variables, and any other sends its fields.

import { call } from "./actions.js";
import { refresh } from "./live.js";

// A number goes as it was typed, so that it keeps its digits, but with the leading zeros that JSON wants.
function jsonOf(control) {
  if (control.type === "checkbox") return control.checked;
  if (control.value === "") return null;
  if (control.type !== "number") return JSON.stringify(control.value);
  return control.value.replace(/^(-?)0*(\d*)/, (_, sign, digits) => sign + (digits || "0"));
}

function bodyOf(form) {
  // They have no names, since a control's name hides the form's own property of that name.
  const controls = [...form.querySelectorAll("[data-field]:enabled")];
  const fields = `{${controls.map((control) => `${JSON.stringify(control.dataset.field)}: ${jsonOf(control)}`)}}`;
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
