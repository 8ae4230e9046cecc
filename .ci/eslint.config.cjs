const js = require("@eslint/js");
const globals = require("globals");

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc", "createContextualFragment"];

module.exports = [
  { ignores: ["**/page/lib/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      "eqeqeq": ["error", "always", { null: "ignore" }],
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-new-func": "error",
      "no-var": "error",
      "prefer-const": ["error", { destructuring: "all" }],
      // These are globals of the browser too, so a missing declaration would pass for one of them.
      "no-restricted-globals": ["error", "event", "name", "status", "length", "top", "parent", "open", "close", "screen"],
      "no-restricted-properties": ["error", ...markup.map((property) => ({ property, message: "Text stays text: use h()." }))],
      // The page reads what terminals print.
      "no-control-regex": "off",
    },
  },
];
