// The field that starts a task: a workspace, and an agent in it with a prompt.

import { converse } from "./converse.js";
import { $, h, oneLine, problem, show, toast } from "./dom.js";
import { recall, remember } from "./remember.js";
import { call, href, may, nameOf, state, workspaceOf } from "./state.js";

const facts = (rows) => h("dl", null, rows.filter(([, values]) => values?.length)
  .map(([name, values]) => [h("dt.quiet", null, name),
    h("dd", null, h("code", null, values.map((v) => oneLine(String(v))).join(", ")))]));

const accessOf = (a = {}) => [["hosts", a.hosts], ["ports of localhost", a.host_ports], ["secrets", a.secrets],
  ["reads", a.read], ["writes", a.write]];

// question resolves to the value of the button that was chosen, or to "" if none was.
function question(title, body, buttons) {
  return new Promise((resolve) => {
    const dialog = h("dialog.comments",
      { "aria-label": title, close: () => { dialog.remove(); resolve(dialog.returnValue); } },
      h("h2", null, title), body,
      h("form.actions", { method: "dialog" }, h("button", { autofocus: "" }, "Cancel"),
        Object.entries(buttons).map(([value, text], i, all) =>
          h(i === all.length - 1 ? "button.primary" : "button", { value }, text))));
    document.body.append(dialog);
    dialog.showModal();
  });
}

// answer asks what berth run would, and returns what to add to the next try.
async function answer({ profile: p, inferred }) {
  if (p) {
    const login = p.renew ? "login (a readable copy; renewed tokens are written back)" : "login (a readable copy)";
    const agreed = await question(`Allow ${p.name} this, now and from now on?`, [
      h("p", null, "It, and every command that it runs in the sandbox, gets:"),
      facts([...accessOf(p), ["variables", p.env], [login, p.login],
        ["settings (copies, with the scripts that they name)", p.settings]]),
    ], { allow: "Allow" });
    return agreed && { confirm: p };
  }
  const { proposal, withheld } = inferred;
  const infer = await question("Do this in the repository's workspaces?", [
    h("p", null, `There is no berth.toml. From ${oneLine(proposal.sources.join(", "))}, berth infers:`),
    facts([["set-up", proposal.setup], ["checks", proposal.checks], ["validation", proposal.validate],
      ...accessOf(withheld), ["notes", proposal.notes]]),
  ], { decline: "No, and do not ask again", accept: "Accept" });
  return infer && { infer: { infer, grant: infer === "accept" ? withheld : {} } };
}

async function start(form) {
  const { prompt, agent, dir, name, fields } = form.elements;
  const log = $(".log", form), status = h("p.quiet", null, "Starting…"), notes = [];
  const task = { prompt: prompt.value, agent: agent.value, dir: dir.value.trim(), name: name.value.trim() };
  const listeners = {
    item: (made) => { name.value = made.name; },
    progress: ({ kind, message, step, steps }) => {
      const line = h(kind === "note" ? "p" : "p.quiet", null, steps ? `${step}/${steps} ` : "", message);
      if (kind === "note") notes.push(line);
      if (kind === "status") status.replaceChildren(...line.childNodes);
      else status.before(line);
    },
  };
  fields.disabled = true;
  log.replaceChildren(status);
  try {
    let outcome = {};
    for (let answers = {}; answers; answers = !outcome.workspace && await answer(outcome)) {
      outcome = await converse(["tasks", "start"], { ...task, ...answers }, listeners).result;
    }
    log.replaceChildren();
    if (!outcome.workspace) return;
    const made = workspaceOf(outcome.workspace) ?? { name: name.value, repos: [{ root: task.dir }] };
    toast("good", h("div", null, h("p", null, `The agent runs in ${nameOf(made)}.`), notes),
      h("a.chip", { href: href(outcome.workspace, "terminal") }, "Terminal"));
    prompt.value = name.value = "";
  } catch (error) {
    if (error.lost) error.hint = "The task may have started all the same: look for its card.";
    status.replaceWith(problem(error));
  } finally {
    fields.disabled = false;
    keep(form);
  }
}

const keep = ({ elements: { prompt, agent, dir } }) =>
  remember("task", { prompt: prompt.value, agent: agent.value, dir: dir.value });

function build() {
  const field = (name, label, more) => h("label", null, h("span.quiet", null, label),
    h("input", { name, autocomplete: "off", spellcheck: "false", ...more }));
  const form = h("form.task", { submit: (event) => { event.preventDefault(); start(form); }, input: () => keep(form) },
    h("fieldset", { name: "fields" },
      h("textarea", {
        name: "prompt", rows: 1, placeholder: "Start a task with a prompt", "aria-label": "Prompt for a new task",
        keydown: (event) => {
          if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
          if (event.key === "Escape") event.target.blur();
        },
      }),
      h("div.choices", null,
        field("agent", "Agent", { list: "agents", required: "" }),
        field("dir", "Repository", { list: "repositories", required: "" }),
        field("name", "Name", { placeholder: "from the prompt" }),
        h("button.primary", { title: "Ctrl-Enter" }, "Start"))),
    h("datalist", { id: "agents" }), h("datalist", { id: "repositories" }),
    h("div.log", { role: "status" }));
  const { prompt, agent, dir } = form.elements, last = recall("task") ?? {};
  [prompt.value, agent.value] = [last.prompt ?? "", last.agent ?? ""];
  call("GET", ["tasks"]).then((choices) => {
    show($("#agents", form), choices.agents.map((value) => h("option", { value })));
    agent.value ||= state.workspaces.findLast((w) =>
      choices.agents.includes(w.agent?.program))?.agent.program ?? choices.agents[0];
    dir.value ||= (last.prompt && last.dir) || choices.dir || last.dir ||
      (state.workspaces.at(-1)?.repos?.[0]?.root ?? "");
  }, () => {}); // they can be typed
  return form;
}

let form;

export function drawTask() {
  if (!state.loaded || !may("operator")) return;
  form ??= $("#compose").appendChild(build());
  const roots = new Set(state.workspaces.map((w) => w.repos?.[0]?.root).filter(Boolean));
  show($("#repositories"), [...roots].map((value) => h("option", { value })));
}
