import { setTimeout as sleep } from "node:timers/promises";
import { Logger, makeWorkerUtils, run } from "graphile-worker";
import pg from "pg";
import { clock, countdown, inChunks, report, trial } from "./trial.js";

const { address: connectionString, settings } = trial;
const logger = new Logger(() => (level, message) => level === "error" && console.error(message));
const pool = new pg.Pool({ connectionString });
pool.on("error", console.error).on("connect", (conn) => conn.on("error", console.error));
const client = await makeWorkerUtils({ pgPool: pool, logger });

// Unlike addJobs, the SQL function need not send every inserted row back.
const ADD_JOBS = `select count(*) from graphile_worker.add_jobs(
  array(select json_populate_recordset(null::graphile_worker.job_spec, $1::json)))`;

function load(numbers) {
  const jobs = numbers.map((number) => ({ identifier: "note", payload: { number } }));
  return settings.api === "addJobs" ? client.addJobs(jobs) : pool.query(ADD_JOBS, [JSON.stringify(jobs)]);
}

async function drain() {
  await inChunks(load);
  const { tick, done } = countdown(trial.count);
  async function note({ number }) {
    trial.seen.push(number);
    tick();
  }
  const worker = {
    connectionString,
    concurrentJobs: settings.concurrentJobs,
    localQueue: { size: settings.localQueue },
    completeJobBatchDelay: settings.completeJobBatchDelay,
    failJobBatchDelay: 0,
  };
  let runner;
  await clock(async () => {
    runner = await run({ taskList: { note }, logger, preset: { worker } });
    await done;
    // Completions are written behind the handlers, and each deletes its row.
    while ((await pool.query("select 1 from graphile_worker._private_jobs limit 1")).rowCount) await sleep(2);
  });
  await runner.stop();
}

async function enqueue() {
  await clock(() => inChunks(load));
  const { rows } = await pool.query("select payload from graphile_worker._private_jobs");
  trial.seen = rows.map((row) => row.payload.number);
}

await client.migrate();
await { drain, enqueue }[trial.shape]();
report();
