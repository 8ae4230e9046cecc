import type { components, operations } from "./generated/schema.js";

/** The API's requests and results, by name: `Schemas["Workspace"]`. */
export type Schemas = components["schemas"];

type Place<Id extends keyof operations, In extends "path" | "query" | "header"> =
  [NonNullable<operations[Id]["parameters"][In]>] extends [never] ? object : NonNullable<operations[Id]["parameters"][In]>;

/** What an operation takes in its path, its query and its headers. */
export type Params<Id extends keyof operations> =
  Place<Id, "path"> & Place<Id, "query"> & Omit<Place<Id, "header">, "Idempotency-Key">;

export type Upload = string | Uint8Array | Blob | ReadableStream<Uint8Array>;

/** A result with the bytes that came before it. They are empty if `write` took them. */
export type Download<Result> = Result & { data: Uint8Array };

export interface Options {
  signal?: AbortSignal;
  /** Makes a repeat of the request get the first one's outcome, and run nothing. */
  idempotencyKey?: string;
  /** Names the request in the server's log. By default the server chooses. */
  requestId?: string;
  /** The values of the secrets that the workspace lists. */
  secrets?: Record<string, string>;
  onProgress?: (progress: Schemas["Progress"]) => void;
  /** Takes a download's bytes as they arrive, so that they need not fit in memory. */
  write?: (bytes: Uint8Array) => void | Promise<void>;
}

/** How an operation looks on the wire. */
export interface Route {
  method: string;
  path: string;
  query: string[];
  headers: string[];
  /** The body is the request's other fields, or the argument after the request. */
  body?: "fields" | "json" | "bytes";
  /** What comes before the result. */
  answer?: "items" | "bytes";
}
