import type { Schemas } from "./types.js";

export const framesType = "application/vnd.berth.frames";

export type Frame = Schemas["Frame"] | Uint8Array;

export function join(pieces: Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(pieces.reduce((size, piece) => size + piece.length, 0));
  pieces.reduce((at, piece) => (whole.set(piece, at), at + piece.length), 0);
  return whole;
}

/** Yields each line's frame, and the raw bytes that a frame announces. Leaving the loop closes the connection. */
export async function* framesOf(body: ReadableStream<Uint8Array>): AsyncGenerator<Frame, void> {
  const reader = body.getReader();
  let line: Uint8Array[] = [];
  let raw = 0;
  try {
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      let rest = read.value;
      while (rest.length > 0) {
        const newline = raw > 0 ? -1 : rest.indexOf(0x0a);
        const piece = rest.subarray(0, raw || (newline < 0 ? rest.length : newline + 1));
        rest = rest.subarray(piece.length);
        if (raw > 0) {
          raw -= piece.length;
          yield piece;
          continue;
        }
        line.push(piece);
        if (newline < 0) continue;
        const frame: Schemas["Frame"] = JSON.parse(new TextDecoder().decode(join(line)));
        line = [];
        raw = frame.data ?? 0;
        yield frame;
      }
    }
  } finally {
    await reader.cancel().catch(() => {}); // it has failed already
  }
}
