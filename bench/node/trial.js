// A Node driver's side of the exchange that bench/trial.py describes.
import { once } from "node:events";

export const trial = { ...JSON.parse(process.argv[2]), seconds: 0, seen: [], results: [] };

export async function clock(work) {
  console.log("ready");
  await once(process.stdin, "data");
  const start = performance.now();
  await work();
  trial.seconds = (performance.now() - start) / 1000;
}

export function report() {
  const { seconds, seen, results } = trial;
  process.stdout.write(`${JSON.stringify({ seconds, seen, results })}\n`, () => process.exit(0));
}

export const range = (start, end) => Array.from({ length: end - start }, (_, offset) => start + offset);

// Calls `send` with the indexes of the workload's jobs or trees, a chunk at a time.
export async function inChunks(send) {
  const { chunk = 10_000, lanes = 1 } = trial.settings;
  let next = 0;
  async function lane() {
    while (next < trial.count) {
      const start = next;
      next = Math.min(start + chunk, trial.count);
      await send(range(start, next));
    }
  }
  await Promise.all(range(0, lanes).map(lane));
}

// A promise that resolves at the `times`th call of `tick`.
export function countdown(times) {
  let tick;
  const done = new Promise((resolve) => (tick = () => --times === 0 && resolve()));
  return { tick, done };
}
