// Gives a piece its props in the types that it declares.
'use strict';

const path = require('node:path');
const { Readable } = require('node:stream');
const { Refusal } = require('./errors.cjs');

const FILE_BYTES = 25 * 1024 * 1024;
const isMap = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);

function expect(holds, wanted) {
  if (!holds) throw new Refusal(`must be ${wanted}`);
}

function parsed(value) {
  try {
    return typeof value === 'string' ? JSON.parse(value) : value;
  } catch {
    return value;
  }
}

function checkFileSize(bytes) {
  if (bytes > FILE_BYTES) throw new Refusal('is larger than the limit of 25 MB for a file');
}

// A file travels as a data URI, which any worker can read and which every FILE prop takes.
async function writeFile({ fileName, data }) {
  const chunks = [];
  let size = 0;
  for await (const chunk of data?.[Symbol.asyncIterator] ? data : [data]) {
    size += chunks[chunks.push(Buffer.from(chunk)) - 1].length;
    if (size > FILE_BYTES) throw new Refusal(`the file ${fileName} is larger than the limit of 25 MB`);
  }
  const content = Buffer.concat(chunks).toString('base64');
  return `data:application/octet-stream;name=${encodeURIComponent(fileName)};base64,${content}`;
}

async function readFile(address, { streaming }) {
  expect(typeof address === 'string' && /^(https?|data):/i.test(address), 'a URL or a data URI');
  const response = await fetch(address).catch((error) => {
    throw new Error(`a file cannot be fetched: ${(error.cause ?? error).message}`);
  });
  if (!response.ok) throw new Error(`a file cannot be fetched: the server answered ${response.status}`);
  const header = (name) => response.headers.get(name) ?? '';
  const named = /name\*?=(?:UTF-8'')?"?([^";]+)/i.exec(`${header('content-disposition')};${header('content-type')}`);
  const fromPath = /^data:/i.test(address) ? '' : new URL(response.url).pathname;
  const subtype = /\/(\w+)/.exec(header('content-type').replace('plain', 'txt').replace('octet-stream', 'bin'))?.[1];
  const filename = path.basename(require('node:querystring').unescape(named?.[1] ?? fromPath)) || `unknown.${subtype}`;
  const about = { filename, extension: path.extname(filename).slice(1) || undefined };
  if (streaming && !/^data:/i.test(address)) {
    // The length of a compressed answer is not that of what the piece reads.
    const isKnown = header('content-length') && !header('content-encoding');
    const body = Readable.from(response.body ?? [], { objectMode: false });
    return { ...about, size: isKnown ? Number(header('content-length')) : undefined, body };
  }
  const chunks = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    checkFileSize((size += chunk.length));
    chunks.push(chunk);
  }
  const data = Buffer.concat(chunks);
  if (streaming) return { ...about, size, body: Readable.from([data], { objectMode: false }) };
  return { ...about, data, base64: data.toString('base64') };
}

function rowsOf(columns) {
  const length = Math.max(1, ...Object.values(columns).map((column) => (Array.isArray(column) ? column.length : 1)));
  const cell = (column, at) => (Array.isArray(column) ? column[at] : column);
  return Array.from({ length }, (_, at) =>
    Object.fromEntries(Object.entries(columns).map(([key, column]) => [key, cell(column, at)])),
  );
}

const unescapeKey = (key) =>
  key.startsWith('~ap~') ? key.slice(4).replace(/~([0-5])/g, (_, digit) => '~.[]"\''[digit]) : key;

const text = (value) => (typeof value === 'object' ? JSON.stringify(value) : String(value));

const BY_TYPE = {
  SHORT_TEXT: text,
  LONG_TEXT: text,
  SECRET_TEXT: text,
  FILE: readFile,
  NUMBER: (value) => (expect(!Number.isNaN(Number(value)), 'a number'), Number(value)),
  CHECKBOX: (value) => (expect(typeof value === 'boolean', 'true or false'), value),
  JSON: (value) => (expect(typeof (value = parsed(value)) === 'object', 'a JSON object or list'), value),
  OBJECT: (value) => (expect(isMap((value = parsed(value))), 'a map'), value),
  DATE_TIME(value) {
    // A time with no zone is UTC, wherever the worker stands.
    const date = new Date(/^\d{4}-\d\d-\d\d[T ][\d:.]+$/.test(value) ? `${value.replace(' ', 'T')}Z` : value);
    expect(!Number.isNaN(date.getTime()), 'a date and time, as in 2030-01-31T09:00:00Z');
    return date.toISOString();
  },
  async ARRAY(value, { properties }) {
    const rows = properties && isMap(value) ? rowsOf(value) : value;
    expect(Array.isArray(rows), 'a list');
    return properties ? Promise.all(rows.map((row) => (isMap(row) ? coerce(row, properties) : row))) : rows;
  },
  async DYNAMIC(value, _, setting) {
    if (!isMap(value)) return value;
    const fields = Object.entries(await coerce(value, setting?.schema ?? {}));
    return Object.fromEntries(fields.map(([key, field]) => [unescapeKey(key), field]));
  },
};

async function coerceOne(value, prop, setting) {
  const convert = BY_TYPE[prop?.type];
  if (!convert) return value;
  const isBlank = value === '' && (convert !== text || !prop.required);
  if (!isBlank && value !== null && value !== undefined) return convert(value, prop, setting);
  expect(!prop.required, 'given');
  return isBlank ? undefined : value;
}

async function coerce(values, declared, settings = {}) {
  const [result, faults] = [[], []];
  for (const [name, value] of Object.entries(values)) {
    try {
      result.push([name, await coerceOne(value, declared[name], settings[name])]);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      faults.push(`the prop \`${name}\` ${error.message}`);
    }
  }
  if (faults.length) throw new Refusal(faults.join('; '));
  return Object.fromEntries(result.filter(([, value]) => value !== undefined));
}

module.exports = { coerce, writeFile };
