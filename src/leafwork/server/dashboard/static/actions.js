// Buttons that call the API.

import { refresh } from "./live.js";

const jobs = (count) => `${count.toLocaleString("en")} job${count === 1 ? "" : "s"}`;
const picked = () => [...document.querySelectorAll("[name=job]:checked")];

function notify(text, isBad) {
  const notice = Object.assign(document.createElement("p"), { textContent: text, className: isBad ? "bad" : "" });
  document.getElementById("notices").append(notice);
  setTimeout(() => notice.remove(), isBad ? 12000 : 4000);
}

function confirmed(question) {
  const dialog = document.getElementById("confirm");
  document.getElementById("confirm-text").textContent = question;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

export async function call(method, address, body) {
  const headers = { "Content-Type": "application/json", "X-Requested-With": "leafwork" };
  const response = await fetch(address, { method, headers, body });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function report(done, { changed, id, refusals = [] }) {
  if (refusals.length) notify(`${jobs(refusals.length)} left out: ${refusals[0]}`, true);
  if (changed !== undefined) notify(changed ? `${done} ${jobs(changed)}.` : "No job was changed.");
  else notify(id ? `${done} job ${id}.` : `${done}.`);
}

function bulkRequest(bar, verb) {
  const ids = picked().map((box) => box.value);
  const every = document.getElementById("every")?.checked;
  return {
    body: every ? `{"filter": ${bar.dataset.filter}}` : JSON.stringify({ ids }),
    confirm: `${verb} ${every ? "every job that matches this search" : jobs(ids.length)}?`,
  };
}

async function act(button) {
  // Read now, since a refresh may change the button while the question is open.
  const bar = button.closest("#bulk");
  const request = { ...button.dataset, ...(bar && bulkRequest(bar, button.textContent)) };
  if (request.confirm && !(await confirmed(request.confirm))) return;
  button.disabled = true;
  try {
    report(request.done, await call(request.method, request.call, request.body));
    if (request.then) return location.assign(request.then);
    for (const box of document.querySelectorAll(".jobs :checked, #every")) box.checked = false;
  } catch (error) {
    notify(error.message, true);
  }
  button.disabled = false;
  await refresh();
}

function openEditor() {
  const dialog = document.getElementById("editor");
  dialog.querySelector("textarea").value = document.getElementById("args").textContent;
  dialog.querySelector("[role=alert]").textContent = "";
  dialog.showModal();
}

async function saveEdit(form) {
  const text = form.elements.args.value;
  try {
    if (JSON.parse(text)?.constructor !== Object) throw new Error("The arguments must be a JSON object.");
    // The text goes as it was typed: parsed here, a large integer would be rounded.
    report("Retried", await call("POST", form.dataset.edits, `{"args": ${text}}`));
    form.closest("dialog").close();
    await refresh();
  } catch (error) {
    form.querySelector("[role=alert]").textContent = error.message;
  }
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-call]")) act(target.closest("[data-call]"));
  if (target.closest("#edit")) openEditor();
});

document.addEventListener("submit", (event) => {
  if (event.target.dataset.edits && event.submitter?.value === "retry") {
    event.preventDefault();
    saveEdit(event.target);
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.id === "pick-all") {
    for (const box of document.querySelectorAll("[name=job]")) box.checked = target.checked;
  }
  if (target.matches("#pick-all, [name=job]")) {
    document.getElementById("selected").textContent = `${picked().length} selected`;
  }
});
