// Runs one JavaScript script task: the order comes on standard input, and the answer is one line of output.

const { readFileSync } = require("node:fs");
const vm = require("node:vm");

class BpmnError extends Error {
  constructor(code, message = "", variables = null) {
    super(message);
    this.answer = { code: String(code), error: String(message), variables };
  }
}

// The script's `result`, or else the value of its last expression. Either may be a promise.
function evaluate({ script, variables, seconds }) {
  const { result: _, ...names } = variables;
  const scope = vm.createContext({ ...names, variables, BpmnError, require, setTimeout });
  // In case the worker is gone by then.
  const timeout = Math.min(Math.ceil(seconds + 1) * 1000, 2 ** 31 - 1);
  setTimeout(() => process.exit(1), timeout);
  const last = vm.runInContext(script, scope, { filename: "script", timeout });
  const result = vm.runInContext('typeof result === "undefined" ? undefined : result', scope);
  return result === undefined ? last : result;
}

function finite(_, value) {
  if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError(`JSON has no ${value}`);
  return value;
}

async function answer() {
  try {
    return JSON.stringify({ result: await evaluate(JSON.parse(readFileSync(0, "utf8"))) }, finite);
  } catch (error) {
    return JSON.stringify(error instanceof BpmnError ? error.answer : { error: String(error) });
  }
}

answer().then((line) => process.stdout.write(`${line}\n`, () => process.exit(0)));
