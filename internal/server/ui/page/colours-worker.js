import hljs from "./lib/highlight/highlight.min.js";

const entities = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };
// These are the names and extensions that highlight.js does not know itself.
const aliases = new Map(Object.entries({
  dockerfile: "bash", env: "bash", gemfile: "ruby", htm: "xml", vue: "xml", svelte: "xml", pyi: "python", cfg: "ini",
}));

// piecesOf reads highlight.js's markup, which is only nested spans around escaped text.
function piecesOf(markup) {
  const lines = [[]], scopes = [];
  for (const [whole, scope] of markup.matchAll(/<span class="(?:hljs-)?([^"]*)">|<\/span>|\n|[^<\n]+/g)) {
    if (scope !== undefined) scopes.push(scope.split(" ")[0]);
    else if (whole === "</span>") scopes.pop();
    else if (whole === "\n") lines.push([]);
    else lines.at(-1).push([scopes.at(-1), whole.replace(/&[#\w]+;/g, (entity) => entities[entity])]);
  }
  return lines;
}

addEventListener("message", ({ data: { path, texts } }) => {
  const ending = path.toLowerCase().split(/[/.]/).at(-1);
  const language = aliases.get(ending) ?? ending;
  const colour = (text) => piecesOf(hljs.highlight(text, { language }).value);
  postMessage(hljs.getLanguage(language) ? texts.map(colour) : []);
});
