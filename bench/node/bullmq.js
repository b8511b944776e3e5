// BullMQ on Redis or on PostgreSQL, whichever the address names.
import { createPostgresBackend, FlowProducer, Queue, setDefaultBackendFactory, Worker } from "bullmq";
import { clock, countdown, handler, inChunks, oneByOne, paced, range, report, trial, waitForGo } from "./trial.js";

const { address, settings } = trial;
const onPostgres = address.startsWith("postgresql:");
if (onPostgres) setDefaultBackendFactory(createPostgresBackend);
const connection = onPostgres
  ? { connectionString: address }
  : { path: address, enableAutoPipelining: settings.autoPipelining };

const queueName = "bench";
const queue = new Queue(queueName, { connection: onPostgres ? { ...connection, migrate: true } : connection });
await queue.waitUntilReady();
const flows = new FlowProducer({ connection });
await flows.waitUntilReady();

const opts = { removeOnComplete: settings.removeOnComplete };
const note = (number) => ({ name: "note", data: { number }, opts });
const leaf = (number) => ({ name: "leaf", queueName, data: { number }, opts });
const total = (number, children) => ({ name: "total", queueName, data: { number }, opts, children });
// A root is always kept, so that its result can be read back.
const asRoot = (flow) => ({ ...flow, opts: {} });
const load = (numbers) => queue.addBulk(numbers.map(note));
const addOne = (data) => queue.add("note", data, opts);

async function handle(job) {
  if (job.name === "note") return handler(job.data);
  const { number } = job.data;
  trial.seen.push(number);
  if (job.name === "leaf") return number;
  return Object.values(await job.getChildrenValues()).reduce((sum, value) => sum + value, number);
}

let worker;

// "completed" is emitted once the store has acknowledged the completion.
function work() {
  const { tick, done } = countdown(trial.count * trial.size);
  worker = new Worker(queueName, handle, { connection, concurrency: settings.concurrency });
  worker.on("completed", tick).on("error", console.error);
  return done;
}

async function readResults(ids) {
  const roots = await Promise.all(ids.map((id) => queue.getJob(id)));
  trial.results = roots.map((root) => root.returnvalue);
}

async function drain() {
  await inChunks(load);
  await clock(work);
}

async function readBack() {
  trial.seen = (await queue.getWaiting()).map((job) => job.data.number);
}

const enqueue = () => clock(() => inChunks(load)).then(readBack);
const enqueue_one = () => oneByOne(addOne).then(readBack);
const produce = () => paced(addOne);
const consume = () => waitForGo().then(work);

async function trees() {
  const tree = (first) => asRoot(total(first, range(first + 1, first + trial.size).map(leaf)));
  const ids = [];
  await clock(async () => {
    await inChunks(async (indexes) => {
      const added = await flows.addBulk(indexes.map((index) => tree(index * trial.size)));
      added.forEach(({ job }, position) => (ids[indexes[position]] = job.id));
    });
    await work();
  });
  await readResults(ids);
}

async function chain() {
  let root;
  await clock(async () => {
    const flow = range(1, trial.size).reduce((child, number) => total(number, [child]), leaf(0));
    root = await flows.add(asRoot(flow));
    await work();
  });
  await readResults([root.job.id]);
}

await { drain, enqueue, enqueue_one, produce, consume, trees, chain }[trial.shape]();
await worker?.close();
report();
