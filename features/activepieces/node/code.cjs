// Runs a code step. Its bundle is evaluated afresh for each call, so that no variable outlives a step.
'use strict';

const { createRequire } = require('node:module');
const { Refusal } = require('./errors.cjs');

const SHARED = [globalThis, Object.prototype, Array.prototype, String.prototype, Date.prototype];
const namesInUse = () => SHARED.flatMap(Object.getOwnPropertyNames).join();
const oftenReplaced = () => [fetch, Date, Date.now, Math.random, JSON.parse, JSON.stringify, console.log, setTimeout];

async function code({ bundle, inputs, environment }, { begin, retire }) {
  const before = { names: namesInUse(), functions: oftenReplaced(), environment: { ...process.env } };
  Object.assign(process.env, environment);
  try {
    begin();
    const step = createRequire(bundle)(bundle);
    if (typeof step.code !== 'function') {
      throw new Refusal('the code must export a function named `code`: export const code = async (inputs) => ...');
    }
    return await step.code(inputs);
  } finally {
    delete require.cache[require.resolve(bundle)];
    for (const name of Object.keys(process.env)) delete process.env[name];
    Object.assign(process.env, before.environment);
    if (namesInUse() !== before.names || oftenReplaced().some((now, at) => now !== before.functions[at])) retire();
  }
}

module.exports = { code };
