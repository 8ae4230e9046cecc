// berth writes this plug-in before each run. It does nothing outside one.
import { execFile } from "node:child_process"

const program = process.env.BERTH_MCP
const tools = { bash: "Bash", edit: "Edit", write: "Write", patch: "apply_patch" }

// tell resolves to what berth has to say to the model, if anything.
const tell = (verb, event) =>
  new Promise((resolve) => {
    const child = execFile(program, [verb], { timeout: 120_000 }, (_, answer) => {
      try {
        resolve(JSON.parse(answer).hookSpecificOutput.additionalContext)
      } catch {
        resolve()
      }
    })
    child.stdin.on("error", () => {})
    child.stdin.end(JSON.stringify(event))
  })

export const Berth = async () => {
  if (!program) return {}
  const subagents = new Set()
  // replies has what was said last in each session's turn.
  const replies = new Map()
  let last = Promise.resolve()
  // Each event changes the agent's state, in order. Some go to another verb too.
  const send = (name, fields, verb) => {
    const event = { hook_event_name: name, ...fields }
    return (last = last.then(() => tell("state", event)).then(() => verb && tell(verb, event)))
  }
  return {
    config: async (config) => {
      config.mcp = { ...config.mcp, berth: { type: "local", command: [program, "mcp"] } }
    },
    "chat.message": async ({ sessionID }, output) => {
      if (subagents.has(sessionID)) return
      replies.delete(sessionID)
      const news = await send("UserPromptSubmit", { session_id: sessionID }, "conversation")
      const part = output.parts.findLast((part) => part.type === "text")
      if (news && part) part.text += "\n\n" + news
    },
    "tool.execute.after": async ({ tool, args }, output) => {
      const tool_input = { file_path: args?.filePath, command: args?.command ?? args?.patchText }
      const news = await send("PostToolUse", { tool_name: tools[tool] ?? tool, tool_input }, "checkpoint")
      if (news && typeof output?.output === "string") output.output += "\n\n" + news
    },
    "experimental.text.complete": async ({ sessionID }, { text }) => {
      if (!subagents.has(sessionID)) replies.set(sessionID, text)
    },
    event: async ({ event: { type, properties } }) => {
      if (type === "session.created" && properties.info?.parentID) subagents.add(properties.info.id)
      if (type === "session.error") replies.set(properties.sessionID, properties.error?.data?.message)
      if (type === "session.idle" && !subagents.has(properties.sessionID)) {
        const session_id = properties.sessionID
        await send("Stop", { session_id, last_assistant_message: replies.get(session_id) }, "conversation")
      }
      if (type === "permission.asked") {
        const command = properties.patterns?.join(" ")
        await send("PermissionRequest", { tool_name: properties.permission, tool_input: { command } })
      }
      if (type === "question.asked") {
        await send("PermissionRequest", { tool_name: "question", tool_input: { questions: properties.questions } })
      }
      if (/^(permission|question)\.(replied|rejected)$/.test(type)) await send("PreToolUse")
    },
  }
}
