// A Leafwork worker with nothing but fetch. It counts the words of the texts that it is given.

const url = process.env.LEAFWORK_URL ?? "http://127.0.0.1:8080";
const headers = { Authorization: `Bearer ${process.env.LEAFWORK_TOKEN}`, "Content-Type": "application/json" };

const handlers = {
  async "count-words"({ text }) {
    const counts = new Map();
    for (const word of text.toLowerCase().match(/\p{L}+/gu) ?? []) counts.set(word, (counts.get(word) ?? 0) + 1);
    return Object.fromEntries(counts);
  },
};

// Tries again while the server is away. A report that arrives twice is refused the second time.
async function call(verb, body) {
  for (;;) {
    const request = { method: "POST", headers, body: JSON.stringify(body) };
    const response = await fetch(`${url}/api/v1/jobs/${verb}`, request).catch(() => null);
    if (response?.ok) return response.json();
    if (response?.status < 500) throw new Error((await response.json()).detail);
    console.error(`${url} is not available. Trying again.`);
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

async function run({ id, token, type, args }) {
  try {
    return { id, token, result: await handlers[type](args) };
  } catch (error) {
    return { id, token, error: String(error), traceback: error.stack };
  }
}

const order = { types: Object.keys(handlers), worker: `node:${process.pid}`, max: 20, lease: 60, wait: 30 };

for (;;) {
  const { jobs } = await call("activate", order);
  const reports = await Promise.all(jobs.map(run));
  const succeeded = reports.filter((report) => !("error" in report));
  const failed = reports.filter((report) => "error" in report);
  if (succeeded.length) await call("complete", { jobs: succeeded });
  if (failed.length) await call("fail", { jobs: failed });
}
