import assert from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { Logger, makeWorkerUtils, run } from "graphile-worker";
import pg from "pg";
import { clock, countdown, handler, inChunks, ONE_FAILS_IN, oneByOne, paced } from "./trial.js";
import { range, report, trial, untilInputCloses, waitForGo } from "./trial.js";

const { address: connectionString, settings, inputs } = trial;
const failing = inputs.handler === "fail";
const logger = new Logger(() => (level, message) => level === "error" && !failing && console.error(message));
const pool = new pg.Pool({ connectionString });
pool.on("error", console.error).on("connect", (conn) => conn.on("error", console.error));
const client = await makeWorkerUtils({ pgPool: pool, logger });
const types = range(0, inputs.types ?? 1).map((n) => (n ? `note-${n}` : "note"));
const document = inputs.document.length ? inputs.document : undefined;

// Unlike addJob and addJobs, the SQL functions need not send the inserted rows back.
const ADD_JOB = { name: "add", text: "select from graphile_worker.add_job('note', $1)" };
const ADD_JOBS = `select count(*) from graphile_worker.add_jobs(
  array(select json_populate_recordset(null::graphile_worker.job_spec, $1::json)))`;
const JOBS = "graphile_worker._private_jobs";

function add(numbers) {
  const jobs = numbers.map((number) => ({
    identifier: types[number % types.length],
    payload: { number, document },
    priority: inputs.priorities ? -number : undefined,
    max_attempts: failing ? 1 : undefined,
  }));
  return settings.api === "js" ? client.addJobs(jobs) : pool.query(ADD_JOBS, [JSON.stringify(jobs)]);
}

function addOne(payload) {
  return settings.api === "js" ? client.addJob("note", payload) : pool.query(ADD_JOB, [JSON.stringify(payload)]);
}

const { tick, done: allRan } = countdown(trial.count);
let runner;

async function startWorker(handle = handler, limits = {}) {
  function task(payload, helpers) {
    tick();
    return handle(payload, helpers);
  }
  const worker = {
    connectionString,
    concurrentJobs: inputs.concurrency ?? settings.concurrentJobs,
    localQueue: { size: settings.localQueue },
    completeJobBatchDelay: settings.completeJobBatchDelay,
    failJobBatchDelay: 0,
    ...limits,
  };
  const taskList = Object.fromEntries(types.map((type) => [type, task]));
  runner = await run({ taskList, logger, preset: { worker } });
}

// Completions are written behind the handlers. Each deletes its row, and a failure leaves its error there.
async function untilEmpty() {
  while ((await pool.query(`select from ${JOBS} where last_error is null limit 1`)).rowCount) await sleep(2);
}

async function drain(handle) {
  await inChunks(add);
  await clock(async () => {
    await startWorker(handle);
    await allRan;
    await untilEmpty();
  });
  const { rowCount } = await pool.query(`select from ${JOBS}`);
  assert.equal(rowCount, failing ? Math.ceil(trial.count / ONE_FAILS_IN) : 0);
}

async function drain_writing() {
  await pool.query("create table written (number integer primary key)");
  const insert = { name: "write", text: "insert into written values ($1)" };
  await drain(({ number }, helpers) => helpers.query(insert, [number]));
  trial.seen = (await pool.query("select number from written")).rows.map((row) => row.number);
}

async function load() {
  await inChunks(add);
  await clock(untilEmpty);
}

async function work() {
  await waitForGo();
  // So that 32 of them stay within the server's connections.
  await startWorker(handler, { maxPoolSize: 4 });
  await untilInputCloses();
}

async function readBack() {
  const { rows } = await pool.query(`select payload->'number' as number from ${JOBS}`);
  trial.seen = rows.map((row) => row.number);
}

const enqueue = () => clock(() => inChunks(add)).then(readBack);
const enqueue_one = () => oneByOne(addOne).then(readBack);
const produce = () => paced(addOne);

async function consume() {
  await waitForGo();
  await startWorker();
  await allRan;
}

await client.migrate();
await { drain, drain_writing, load, work, enqueue, enqueue_one, produce, consume }[trial.shape]();
await runner?.stop();
report();
