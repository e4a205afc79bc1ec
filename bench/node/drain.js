// This script drains a backlog with one of the Node peers. It speaks to the
// benchmark as any child process does; see ../process.go.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const kind = "welcome";
const callSize = 1000;

// Each peer can store jobs, start a server, and ask the store how many jobs have not ended.
const peers = {
  async "Graphile Worker"(connectionString) {
    const { Logger, makeWorkerUtils, run } = await import("graphile-worker");
    const logger = new Logger(() => (level, message) => {
      if (level === "error") console.error(message);
    });
    const utils = await makeWorkerUtils({ connectionString, logger });
    await utils.migrate();
    const query = (sql) => utils.withPgClient((client) => client.query(sql));
    const worker = {
      connectionString,
      concurrentJobs: 24,
      maxPoolSize: 26, // its documentation advises two more than the concurrency
      localQueue: { size: 500 },
      completeJobBatchDelay: 0,
    };
    return {
      enqueue: (list) => utils.addJobs(list.map((payload) => ({ identifier: kind, payload }))),
      serve: (handle) => run({ logger, preset: { worker }, taskList: { [kind]: handle }, parsedCronItems: [] }),
      unfinished: async () => Number((await query("SELECT count(*) FROM graphile_worker._private_jobs")).rows[0].count),
    };
  },

  async BullMQ(url) {
    const { Queue, Worker } = await import("bullmq");
    const { Redis } = await import("ioredis");
    const connection = new Redis(url, { maxRetriesPerRequest: null });
    const queue = new Queue("default", { connection });
    return {
      enqueue: (list) => queue.addBulk(list.map((data) => ({ name: kind, data }))),
      serve: (handle) => new Worker("default", async (job) => handle(job.data), { connection, concurrency: 100 }),
      unfinished: () => queue.getJobCountByTypes("waiting", "active", "delayed"),
    };
  },
};

const input = createInterface({ input: process.stdin }).on("close", () => process.exit(0));
const lines = input[Symbol.asyncIterator]();
const { Peer, URL: url, Jobs: jobs } = JSON.parse((await lines.next()).value);

const peer = await peers[Peer](url);
for (let first = 0; first < jobs; first += callSize) {
  const length = Math.min(callSize, jobs - first);
  await peer.enqueue(Array.from({ length }, (_, i) => ({ user_id: first + i, email: "user@example.com", plan: "annual" })));
}
console.log("ready");
await lines.next();

const attempts = new Uint32Array(jobs);
await new Promise((allHandled) => {
  let handled = 0;
  peer.serve((args) => {
    attempts[args.user_id]++;
    if (++handled === jobs) allHandled();
  });
});
while ((await peer.unfinished()) > 0) await sleep(1);
const wrong = attempts.findIndex((n) => n !== 1);
if (wrong >= 0) throw new Error(`job ${wrong} ran ${attempts[wrong]} times`);
console.log("done");
