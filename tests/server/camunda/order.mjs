// Deploys the file that it is given, serves its task, and prints the final variables of one instance.
import createCamundaClient from "@camunda8/orchestration-cluster-api";

const camunda = createCamundaClient();
const { processes } = await camunda.deployResourcesFromFiles([process.argv[2]]);
const worker = camunda.createJobWorker({
  jobType: "add-tax",
  maxParallelJobs: 2,
  jobTimeoutMs: 30_000,
  jobHandler: (job) => job.complete({ gross: job.variables.net * 1.25 }),
});
const { variables, processInstanceKey } = await camunda.createProcessInstance({
  processDefinitionKey: processes[0].processDefinitionKey,
  variables: { net: 8 },
  awaitCompletion: true,
  requestTimeout: 60_000,
});
worker.stop();
const { state } = await camunda.getProcessInstance({ processInstanceKey }, { consistency: { waitUpToMs: 0 } });
console.log(JSON.stringify({ state, variables }));
