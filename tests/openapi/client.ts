// A user's program, on the types that openapi-typescript makes of a server's /openapi.json.
import createClient from "openapi-fetch";
import type { components, paths } from "./api.js";

declare const process: { argv: string[] };
const [baseUrl, token] = process.argv.slice(2);
const api = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${token}` } });

const manifest: components["schemas"]["Manifest"] = {
    name: "typed",
    script: "print(6 * 7)",
    env: { A: "b" },
    inputs: [{ text: "x", as: "x.txt" }],
    limits: { memory: "256M", timeout: 30 },
    matrix: { n: [1] },
};
// @ts-expect-error: a manifest has no such key
export const misspelt: components["schemas"]["Manifest"] = { comand: "ls" };
// @ts-expect-error: limits are a mapping
export const mistyped: components["schemas"]["Manifest"] = { command: "ls", limits: [1] };

const job = (await api.POST("/v1/jobs", { params: { query: { wait: "1m" } }, body: manifest })).data!.jobs[0];
const milliseconds: number | null = job.run_ms;
// @ts-expect-error: a job has no such status
export const never = job.status === "done";

const run = (await api.GET("/v1/runs/{run}", { params: { path: { run: `${job.run_id}` } } })).data!;
const schedule = (await api.POST("/v1/schedules", { body: { ...manifest, schedule: { cron: "@yearly" } } })).data!;
const refusal = (await api.GET("/v1/jobs/{id}", { params: { path: { id: 99 } } })).error!;
console.log(job.status, job.stdout?.trim(), milliseconds !== null, run.succeeded, schedule.name, refusal.code);
