// JSON in which no integer loses a digit, and no value silently becomes another.

import { describe, LimitExceeded, RaftcastError, ValidationError } from "./errors.js";

/** An integer beyond 2^53 - 1 is a bigint. */
export type Json = null | boolean | number | bigint | string | Json[] | { [name: string]: Json };
/** It is checked when it is sent, since TypeScript cannot say that an interface is JSON. */
export type JsonInput = null | boolean | number | bigint | string | object;

interface SourceAccess {
  rawJSON?(text: string): object;
  isRawJSON?(value: unknown): boolean;
}

const json = JSON as SourceAccess;
const LONG_INTEGER = /\d{16}/;
const INTEGER = /^-?\d+$/;
// A node cannot parse a frame beyond these, so its refusal could not name the call.
const MAX_DEPTH = 128;
const MAX_DIGITS = 4300;

const tooOld = () =>
  new ValidationError("this JavaScript engine would round an integer: it lacks JSON.rawJSON");

function withBigInts(_name: string, value: unknown, context?: { source?: string }): unknown {
  if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  if (!context?.source) throw tooOld();
  return INTEGER.test(context.source) ? BigInt(context.source) : value;
}

function withRawNumbers(_name: string, value: unknown, context?: { source?: string }): unknown {
  if (typeof value !== "number") return value;
  if (!context?.source || !json.rawJSON) return withBigInts(_name, value);
  const isExact = String(value) === context.source && !LONG_INTEGER.test(context.source);
  return isExact ? value : json.rawJSON(context.source);
}

export function parse(text: string, rawNumbers = false): any {
  if (rawNumbers) return JSON.parse(text, withRawNumbers);
  return LONG_INTEGER.test(text) ? JSON.parse(text, withBigInts) : JSON.parse(text);
}

function checkNumberText(text: string): void {
  const isTooLarge = INTEGER.test(text) ? text.length > MAX_DIGITS : Math.abs(+text) === Infinity;
  if (isTooLarge) throw new ValidationError(`the number ${text.slice(0, 20)} is too large`);
}

export function stringify(root: unknown): string {
  const depths = new Map<unknown, number>();

  function checked(this: unknown, name: string, value: unknown): unknown {
    const refusal = (what: string) =>
      new ValidationError(`${JSON.stringify(name.slice(0, 80))} cannot be JSON: it is ${what}`);
    if (!name.isWellFormed()) throw refusal("named with half of a surrogate pair");
    switch (typeof value) {
      case "string":
        if (!value.isWellFormed()) throw refusal("text with half of a surrogate pair");
        return value;
      case "number":
        if (!Number.isFinite(value)) throw refusal(String(value));
        // Written out, 2 ** 60 ends in zeros, and would be read as that other integer.
        if (Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
        if (!json.rawJSON) throw tooOld();
        return json.rawJSON(value.toExponential());
      case "bigint":
        if (!json.rawJSON) throw tooOld();
        checkNumberText(String(value));
        return json.rawJSON(String(value));
      case "undefined":
        if (Array.isArray(this)) throw refusal("undefined");
        return value;
      case "function":
      case "symbol":
        throw refusal(`a ${typeof value}`);
    }
    if (value === null && (this as any)[name] instanceof Date) throw refusal("an invalid date");
    if (json.isRawJSON?.(value)) {
      checkNumberText((value as { rawJSON: string }).rawJSON);
    } else if (value && typeof value === "object") {
      // A Map, an Error or a Promise would be sent as {}.
      const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
      if (kind !== "Object" && kind !== "Array") throw refusal(`of the class ${kind}`);
      const depth = (depths.get(this) ?? 0) + 1;
      if (depth > MAX_DEPTH) throw new LimitExceeded("a value is nested too deep");
      depths.set(value, depth);
    }
    return value;
  }

  try {
    return JSON.stringify(root, checked);
  } catch (error) {
    if (error instanceof RaftcastError) throw error;
    throw new ValidationError(`a value cannot be JSON: ${describe(error)}`, { cause: error });
  }
}
