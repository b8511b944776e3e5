// Requests to the API. One whose answer is lost is sent again with its Idempotency-Key, so it takes effect once.

const RETRY_DELAYS_MS = [0, 500, 2000]; // before each try
const REPEAT_WITHIN = 10 * 60 * 1000; // after that, the same button means a new action
const HARMLESS_TWICE = /\/(pause|resume|assign)$/; // these set a state, so a new click needs no old key

const unanswered = () => JSON.parse(sessionStorage.leafworkUnanswered ?? "{}");

// The page's controls for an address, each as the links and states in its row or heading.
function shownFor(address) {
  const controls = [...document.querySelectorAll("[data-call], [data-posts], [data-edits]")]
    .filter(({ dataset }) => (dataset.call ?? dataset.posts ?? dataset.edits) === address);
  const facts = (control) => (control.closest("[data-row], .head") ?? control).querySelectorAll("a, .state");
  return JSON.stringify(controls.map((control) => [...facts(control)].map((fact) => fact.href ?? fact.textContent)));
}

// Once the page has shown the action's effect, or any other state, the same click means a new action.
function forgetKeyIfOutdated() {
  const { address, shown } = unanswered();
  if (address && shownFor(address) !== shown) delete sessionStorage.leafworkUnanswered;
}

document.addEventListener("refreshed", forgetKeyIfOutdated);
forgetKeyIfOutdated();

// Kept until an answer comes, and through a reload, so that pressing the button again repeats the same request.
function keyFor(method, address, body) {
  const request = `${method} ${address} ${checksum(body ?? "")}`;
  const last = unanswered();
  if (last.request === request && Date.now() < last.until && !HARMLESS_TWICE.test(address)) return last.key;
  // crypto.randomUUID() is missing on a page that is served over plain HTTP.
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const until = Date.now() + REPEAT_WITHIN;
  sessionStorage.leafworkUnanswered = JSON.stringify({ request, key, until, address, shown: shownFor(address) });
  return key;
}

// A checksum stands for the body, which may be too large to store. After a collision, the server refuses the key.
function checksum(text) {
  let sum = 0;
  for (let n = 0; n < text.length; n++) sum = (Math.imul(sum, 31) + text.charCodeAt(n)) | 0;
  return sum;
}

// Returns null if the request failed on the network, or a proxy answered instead of the server.
async function send(method, address, body, more) {
  const headers = { "Content-Type": "application/json", "X-Requested-With": "leafwork", ...more };
  try {
    const response = await fetch(address, { method, headers, body });
    const answer = await response.json();
    return response.ok || answer.code ? { ok: response.ok, answer } : null;
  } catch {
    return null;
  }
}

function unwrap({ ok, answer }) {
  if (!ok) throw new Error(answer.detail);
  return answer;
}

export async function preview(targets) {
  const reply = await send("POST", `${document.body.dataset.base}api/v1/jobs/preview`, JSON.stringify(targets));
  if (!reply) throw new Error("The server did not answer. Nothing was changed.");
  return unwrap(reply);
}

export async function change(method, address, body) {
  const headers = { "Idempotency-Key": keyFor(method, address, body) };
  for (const pause of RETRY_DELAYS_MS) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    const reply = await send(method, address, body, headers);
    if (reply) {
      delete sessionStorage.leafworkUnanswered;
      return unwrap(reply);
    }
  }
  throw new Error("The server did not answer, so this may have taken effect. Unless the page shows that it has, try again: it will not be done twice.");
}
