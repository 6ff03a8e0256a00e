// The chat's socket, where there is no clone and the voice server speaks another protocol.

import assert from "node:assert/strict";
import { on, once } from "node:events";
import { WebSocket } from "ws";

const socket = new WebSocket(process.argv[2].replace("/?", "/api/chat?"));
const messages = on(socket, "message");

async function complaint(about: object): Promise<string> {
  socket.send(JSON.stringify(about));
  for (;;) {
    const { type, message } = JSON.parse(String((await messages.next()).value?.[0]));
    if (type === "error") return message;
  }
}

await once(socket, "open");
assert.match(await complaint({ type: "shout" }), /not as it should be/);
assert.match(await complaint({ type: "text", text: "hello" }), /in a clone/);
assert.match(await complaint({ type: "voice", on: true }), /\/v1 answers HTTP 200/);
socket.close();
