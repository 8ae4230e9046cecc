import type { Schemas } from "./types.js";

/** What every operation fails with, unless its signal has aborted it. */
export class BerthError extends Error {
  override name = "BerthError";
  /** Such as `not_found`. After `outcome_unknown`, the operation may or may not have happened. */
  readonly code: string;
  /** The next step, for a person. */
  readonly hint: string;
  /** Finds the request in the server's log. It is missing if no answer came. */
  readonly requestId: string | undefined;

  constructor(failure: Schemas["Error"], options?: ErrorOptions) {
    super(failure.message, options);
    this.code = failure.code;
    this.hint = failure.hint;
    this.requestId = failure.request_id;
  }
}

export const invalid = (message: string, hint = "") => new BerthError({ code: "invalid", message, hint });
