// Operations that run over a socket.

import { socket } from "./state.js";

// converse sends a request, and hands what comes to the listeners progress, item and data.
// The promise result fails with the API's error, or with one that is marked lost.
export function converse(path, request, listeners = {}) {
  const line = socket(path);
  line.binaryType = "arraybuffer";
  const write = (message) => line.readyState === WebSocket.OPEN && line.send(message);
  const send = (item) => write(JSON.stringify({ item }));
  const result = new Promise((resolve, reject) => {
    line.onopen = () => send(request);
    line.onclose = () => reject(Object.assign(new Error("The connection to berth ui was lost."), { lost: true }));
    line.onmessage = ({ data }) => {
      const frame = typeof data === "string" ? JSON.parse(data) : { data: new Uint8Array(data) };
      if (frame.error) reject(Object.assign(new Error(), frame.error));
      else if (frame.result) resolve(frame.result);
      else for (const kind of Object.keys(frame)) listeners[kind]?.(frame[kind]);
    };
  });
  return { result, send, write, close: () => line.close() };
}
