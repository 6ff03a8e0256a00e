// A spoken round trip. The microphone is a sound file, which Chromium plays over and over.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { assertAccessible, visit } from "./browser.ts";
import { LONG_REPLY, Realtime } from "./realtime.ts";

const [port, key] = process.argv.slice(3);
const speech = resolve("speech.wav");
execFileSync("espeak-ng", ["-m", "-w", speech, 'What is the answer? <break time="2s"/>']);
const microphone = ["ui", "device"].map((it) => `--use-fake-${it}-for-media-stream`);
using server = new Realtime(Number(port));

await visit(
  async (page) => {
    const [frames, log] = [[] as string[], page.getByRole("log")];
    page.on("websocket", (socket) => socket.on("framereceived", ({ payload }) => frames.push(String(payload))));
    await page.getByRole("button", { name: "Voice" }).click();
    const said = [
      "What is the answer?",
      "Asking the agent",
      "The answer is 41",
      "Interrupted",
      "That will",
      "Goodbye.",
    ];
    await log.getByText("Goodbye.").waitFor();
    assert.match(await log.innerText(), new RegExp(said.join(".*"), "s"));
    await assertAccessible(page);

    const items = () => server.received.flatMap((it) => (it.type === "conversation.item.create" ? [it.item] : []));
    assert.deepEqual(items(), [{ type: "function_call_output", call_id: "call_1", output: "It holds 41." }]);
    const cut = server.received.find((it) => it.type === "conversation.item.truncate");
    assert(cut?.item_id === "long" && cut.audio_end_ms > 0 && cut.audio_end_ms < LONG_REPLY, JSON.stringify(cut));

    server.hangUp();
    await once(server, "session.update");
    await once(server, "input_audio_buffer.append");
    assert.match(JSON.stringify(items().slice(1)), /What is the answer.*It holds 41.*Goodbye/);
    assert.deepEqual(server.callers, Array(2).fill(`/v1/realtime?model=spoken Bearer ${key}`));

    await page.getByRole("button", { name: "Voice", pressed: true }).click();
    await page.getByRole("button", { name: "Voice", pressed: false }).waitFor();
    assert(frames.some((it) => it.includes("audio_delta")) && !frames.some((it) => it.includes(key)));
  },
  [...microphone, `--use-file-for-fake-audio-capture=${speech}`],
);
server.assertTypes();
