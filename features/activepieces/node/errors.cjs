// Turns whatever was thrown into what the worker reports.
'use strict';

const { inspect } = require('node:util');

// The request may have been acted on, though no whole answer came.
const BROKEN = /^(ECONNRESET|ECONNABORTED|EPIPE|UND_ERR_(SOCKET|HEADERS_TIMEOUT|BODY_TIMEOUT)|AbortError|TimeoutError)$/;
const LONGEST = 20000;

// A fault of the step as it is written, which another attempt would not mend.
class Refusal extends Error {}

function asText(value) {
  try {
    return (typeof value === 'string' ? value : JSON.stringify(value)) ?? inspect(value);
  } catch {
    return inspect(value);
  }
}

function causesOf(error) {
  const chain = [];
  for (let link = error; link instanceof Object && chain.length < 5; link = link.cause) chain.push(link);
  return chain;
}

function describeError(error) {
  if (error instanceof Refusal) return { message: error.message, errorName: 'Error', final: true };
  const chain = causesOf(error);
  const messages = new Set(chain.map((link) => asText(link.message || link.code || link)));
  const described = { message: [...messages].join(': ') || asText(error), errorName: asText(error?.name ?? 'Error') };
  const response = error?.response;
  const broken = chain.some((link) => BROKEN.test(link.code) || BROKEN.test(link.name));
  if (Number.isInteger(response?.status)) {
    const responseBody = response instanceof Response ? '' : (response.data ?? response.body);
    const body = asText(responseBody ?? '').slice(0, LONGEST);
    // The message of the pieces' own HTTP error is JSON that repeats the request's body.
    const own = described.message.startsWith('{') ? '' : `${described.message}: `;
    described.message = `${own}the service answered ${response.status}${body && `: ${body}`}`;
    described.status = response.status;
    described.responseBody = body.length < LONGEST && responseBody?.constructor === Object ? responseBody : body;
  }
  // Only the step's own frames: those below are this program's.
  const frames = String(error?.stack ?? '').split('\n').filter((line) => /^\s+at .*\bcode\.ts:/.test(line));
  const stack = frames.map((line) => line.replace(/[^\s(]*code\.ts:/, 'code.ts:')).join('\n');
  return { ...described, unknown: broken, stack: stack && `${described.errorName}: ${described.message}\n${stack}` };
}

module.exports = { Refusal, describeError };
