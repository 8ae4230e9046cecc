// Syntax colours. A worker finds them, because a sandbox writes the text, and some text takes a grammar for ever.

const patience = 20_000;

const address = new URL("colours-worker.js", import.meta.url).href;
const policy = globalThis.trustedTypes?.createPolicy("colours", { createScriptURL: () => address });

let worker;
let queue = Promise.resolve();

function ask(request) {
  worker ??= new Worker(policy?.createScriptURL("") ?? address, { type: "module" });
  return new Promise((resolve) => {
    const giveUp = () => {
      clearTimeout(timer);
      worker.terminate();
      worker = undefined;
      resolve([]);
    };
    const timer = setTimeout(giveUp, patience);
    worker.onerror = giveUp;
    worker.onmessage = ({ data }) => {
      clearTimeout(timer);
      resolve(data);
    };
    worker.postMessage(request);
  });
}

// colour returns, for each line of each text, its pieces as [scope, text]. It returns nothing
// for a language that it does not know, or if wanted() is false when its turn comes.
export function colour(path, texts, wanted) {
  queue = queue.then(() => wanted() ? ask({ path, texts }) : []);
  return queue;
}
