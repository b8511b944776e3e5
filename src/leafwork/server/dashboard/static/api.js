// Requests to the API. One whose answer is lost is sent again with its Idempotency-Key, so it takes effect once.

const PAUSES = [0, 500, 2000]; // before each try
const REPEAT_WITHIN = 10 * 60 * 1000; // after that, the same button means a new action

// Kept until an answer comes, and through a reload, so that pressing the button again repeats the same request.
function keyFor(request) {
  const unanswered = JSON.parse(sessionStorage.leafworkUnanswered ?? "{}");
  if (unanswered.request === request && Date.now() < unanswered.until) return unanswered.key;
  // crypto.randomUUID() is missing on a page that is served over plain HTTP.
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  sessionStorage.leafworkUnanswered = JSON.stringify({ request, key, until: Date.now() + REPEAT_WITHIN });
  return key;
}

// A body may be too large for the storage. A collision only has the server refuse the key.
function checksum(text) {
  let sum = 0;
  for (let n = 0; n < text.length; n++) sum = (Math.imul(sum, 31) + text.charCodeAt(n)) | 0;
  return sum;
}

// Gives null if the network or a proxy has answered in the server's place.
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
  const headers = { "Idempotency-Key": keyFor(`${method} ${address} ${checksum(body ?? "")}`) };
  for (const pause of PAUSES) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    const reply = await send(method, address, body, headers);
    if (reply) {
      delete sessionStorage.leafworkUnanswered;
      return unwrap(reply);
    }
  }
  throw new Error("The server did not answer, so this may have taken effect. Try again: it will not be done twice.");
}
