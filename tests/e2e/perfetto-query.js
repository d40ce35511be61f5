#!/usr/bin/env node
// Loads a trace with Perfetto's wasm trace processor and prints the rows of each query as JSON.
// Integers are exact to 64 bits. Blobs are printed as hex strings, and infinities as null.
'use strict';

const crypto = require('crypto');
const fs = require('fs');
const path = require('path');
const vm = require('vm');

const USAGE = 'usage: perfetto-query.js PERFETTO_DIR TRACE SQL...';
const CHUNK_BYTES = 1 << 24;

// Field and enum numbers of Perfetto's trace_processor.proto.
const STREAM = { message: 1 };
const RPC = { sequence: 1, method: 2, fatalError: 5 };
const APPEND = { method: 1, args: 101, result: 201, error: 2 };
const FINALIZE = { method: 2, result: 212, error: 1 };
const QUERY = { method: 3, args: 103, result: 203, error: 2, sql: 1, columns: 1, batches: 3 };
const BATCH = { types: 1, integers: 2, doubles: 3, blobs: 4, strings: 5 };
const CELL = { null: 1, integer: 2, double: 3, string: 4, blob: 5 };

const WIRE = { varint: 0, fixed64: 1, bytes: 2, fixed32: 5 };

function encodeVarint(value) {
  const bytes = [];
  for (; value > 127; value >>>= 7) bytes.push((value & 127) | 128);
  return Buffer.from([...bytes, value]);
}

function integerField(field, value) {
  return Buffer.concat([encodeVarint((field << 3) | WIRE.varint), encodeVarint(value)]);
}

function bytesField(field, bytes) {
  const tag = encodeVarint((field << 3) | WIRE.bytes);
  return Buffer.concat([tag, encodeVarint(bytes.length), bytes]);
}

class Reader {
  constructor(buffer) {
    this.buffer = buffer;
    this.offset = 0;
  }

  varint() {
    let value = 0n;
    for (let shift = 0n; ; shift += 7n) {
      const byte = this.buffer.readUInt8(this.offset++);
      value |= BigInt(byte & 127) << shift;
      if (byte < 128) return value;
    }
  }

  bytes(length) {
    this.offset += length;
    return this.buffer.subarray(this.offset - length, this.offset);
  }

  value(wireType) {
    if (wireType === WIRE.varint) return this.varint();
    if (wireType === WIRE.bytes) return this.bytes(Number(this.varint()));
    return this.bytes(wireType === WIRE.fixed64 ? 8 : 4);
  }
}

// A decoded protobuf message.
class Message {
  constructor(buffer) {
    this.fields = new Map();
    const reader = new Reader(buffer);
    while (reader.offset < buffer.length) {
      const tag = Number(reader.varint());
      if (!this.fields.has(tag >> 3)) this.fields.set(tag >> 3, []);
      this.fields.get(tag >> 3).push(reader.value(tag & 7));
    }
  }

  values(field) {
    return this.fields.get(field) ?? [];
  }

  bytes(field) {
    return Buffer.concat(this.values(field));
  }

  messages(field) {
    return this.values(field).map((buffer) => new Message(buffer));
  }

  throwIfSet(field, context) {
    const error = this.bytes(field).toString();
    if (error) throw new Error(`${context}: ${error}`);
  }
}

// The bundle expects a web worker, in which it reads its wasm with a synchronous request.
function workerGlobals(directory) {
  class XMLHttpRequest {
    open(_method, url) {
      this.response = fs.readFileSync(path.join(directory, path.basename(url)));
    }

    send() {}
  }
  const globals = {
    WorkerGlobalScope: class {},
    XMLHttpRequest,
    TextDecoder,
    setTimeout,
    clearTimeout,
    performance,
    crypto: crypto.webcrypto,
    location: { href: 'file:///' },
    // The engine's log would bury our output; a crash still quotes it in the exception.
    console: { log() {}, warn() {}, error: console.error },
  };
  globals.self = globals;
  return globals;
}

// Returns a function that hands the engine a request and returns its reply.
async function startEngine(directory) {
  const worker = vm.createContext(workerGlobals(directory));
  const bundle = fs.readFileSync(path.join(directory, 'engine_bundle.js'), 'utf8');
  vm.runInContext(bundle, worker, 'engine_bundle.js');
  await new Promise(setImmediate); // The bundle finishes starting in a promise callback.

  const replies = [];
  const port = { postMessage: (reply) => replies.push(reply) };
  worker.onmessage({ data: port });
  // The bundle checks requests with instanceof, so they must be of its context's type.
  const WorkerBytes = vm.runInContext('Uint8Array', worker);
  return (request) => {
    port.onmessage({ data: new WorkerBytes(request) });
    return Buffer.concat(replies.splice(0));
  };
}

// A batch lists its cells' types in order, and stores the values of each type apart.
function decodeCells(batch) {
  const integers = new Reader(batch.bytes(BATCH.integers));
  const doubles = new Reader(batch.bytes(BATCH.doubles));
  const strings = batch.bytes(BATCH.strings).toString().split('\0').values();
  const blobs = batch.values(BATCH.blobs).values();
  const next = {
    [CELL.null]: () => null,
    [CELL.integer]: () => BigInt.asIntN(64, integers.varint()),
    [CELL.double]: () => doubles.bytes(8).readDoubleLE(),
    [CELL.string]: () => strings.next().value,
    [CELL.blob]: () => blobs.next().value.toString('hex'),
  };
  return Array.from(batch.bytes(BATCH.types), (type) => next[type]());
}

function* chunks(sequence, size) {
  for (let start = 0; start < sequence.length; start += size) {
    yield sequence.slice(start, start + size);
  }
}

class TraceProcessor {
  constructor(exchange) {
    this.exchange = exchange;
    this.sequence = 0;
  }

  // Returns the call's result messages; `context` starts the text of any error.
  call(kind, args, context) {
    const fields = [
      integerField(RPC.sequence, this.sequence++),
      integerField(RPC.method, kind.method),
    ];
    if (args) fields.push(bytesField(kind.args, args));
    const stream = this.exchange(bytesField(STREAM.message, Buffer.concat(fields)));
    const replies = new Message(stream).messages(STREAM.message);
    for (const reply of replies) reply.throwIfSet(RPC.fatalError, context);
    const results = replies.flatMap((reply) => reply.messages(kind.result));
    for (const result of results) result.throwIfSet(kind.error, context);
    return results;
  }

  load(file) {
    const context = `cannot load ${file}`;
    for (const chunk of chunks(fs.readFileSync(file), CHUNK_BYTES)) {
      this.call(APPEND, chunk, context);
    }
    this.call(FINALIZE, null, context);
  }

  query(sql) {
    const results = this.call(QUERY, bytesField(QUERY.sql, Buffer.from(sql)), 'query failed');
    const cells = results.flatMap((result) => result.messages(QUERY.batches)).flatMap(decodeCells);
    return [...chunks(cells, results[0].values(QUERY.columns).length)];
  }
}

// JSON.stringify refuses BigInt, and a Number would round above 2^53.
function toJson(value) {
  if (Array.isArray(value)) return `[${value.map(toJson).join(',')}]`;
  return typeof value === 'bigint' ? value.toString() : JSON.stringify(value);
}

async function main([directory, trace, ...queries]) {
  if (trace === undefined) throw new Error(USAGE);
  const processor = new TraceProcessor(await startEngine(directory));
  processor.load(trace);
  console.log(toJson(queries.map((sql) => processor.query(sql))));
}

main(process.argv.slice(2)).catch((error) => {
  console.error(`perfetto-query: ${error.message}`);
  process.exitCode = 1;
});
