// Runs the theme's own search worker behind docs/search.js, as a browser does.
// stdin has the `worker` and `page` scripts, the `index` and the `queries`. It prints what each finds.
const fs = require("fs");
const vm = require("vm");

const given = JSON.parse(fs.readFileSync(0, "utf8"));
let receive, answer;
const inWorker = {
  console,
  addEventListener: (_, listener) => (receive = listener),
  postMessage: (message) => answer(message),
};
inWorker.self = inWorker;
vm.runInNewContext(given.worker, inWorker);

class Worker {
  postMessage(data) {
    return new Promise((resolve) => {
      answer = resolve;
      receive({ data });
    });
  }
}
vm.runInNewContext(given.page, { Worker });

async function main() {
  const worker = new Worker();
  await worker.postMessage({ type: 0, data: { ...given.index, options: { suggest: false } } });
  const found = {};
  for (const query of given.queries) {
    const result = await worker.postMessage({ type: 2, data: query });
    found[query] = result.data.items.map((page) => page[0].location);
  }
  console.log(JSON.stringify(found));
}
main();
