// A stand-in for OpenAI's Realtime server. It hears speech by its loudness, and plays one conversation:
// a question, a call of the tool, a long reply that is interrupted, a short one, and a dropped connection.

import { execFileSync } from "node:child_process";
import { EventEmitter } from "node:events";
import { mkdtempDisposableSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { RealtimeClientEvent, RealtimeResponse, RealtimeServerEvent } from "openai/resources/realtime/realtime";
import { type WebSocket, WebSocketServer } from "ws";

type Unnumbered<Event> = Event extends unknown ? Omit<Event, "event_id"> : never;

/** Of 16-bit sound at 24 kHz. */
const BYTES_A_MILLISECOND = 48;
const [LOUD, PAUSE] = [500, 700];
export const LONG_REPLY = 60_000;

function loudness(sound: Buffer): number {
  let sum = 0;
  for (let at = 0; at < sound.length; at += 2) sum += sound.readInt16LE(at) ** 2;
  return Math.sqrt(sum / (sound.length / 2));
}

export class Realtime extends EventEmitter {
  received: RealtimeClientEvent[] = [];
  sent: RealtimeServerEvent[] = [];
  /** The address and the key of each connection. */
  callers: string[] = [];
  #server: WebSocketServer;
  #socket: WebSocket | undefined;
  #stage: "question" | "call" | "reply" | "thanks" | "over" = "question";
  /** In milliseconds of the microphone. */
  #clock = 0;
  #lastLoud: number | undefined;
  #replyBegan = 0;

  constructor(port: number) {
    super();
    this.#server = new WebSocketServer({ host: "127.0.0.1", port }).on("connection", (socket, { url, headers }) => {
      this.#socket = socket;
      this.callers.push(`${url} ${headers.authorization}`);
      socket.on("message", (text) => this.#follow(JSON.parse(String(text))));
      this.#send({ type: "session.created", session: { type: "realtime" } });
    });
  }

  hangUp(): void {
    this.#socket?.terminate();
  }

  [Symbol.dispose](): void {
    this.hangUp();
    this.#server.close();
  }

  /** Has the compiler hold each message, in either direction, against the types of OpenAI's SDK. */
  assertTypes(): void {
    using dir = mkdtempDisposableSync(join(tmpdir(), "realtime-"));
    const modules = join(import.meta.dirname, "../node_modules");
    symlinkSync(modules, join(dir.path, "node_modules"));
    const source = `import type * as api from "openai/resources/realtime/realtime";
      export const received: api.RealtimeClientEvent[] = ${JSON.stringify(this.received)};
      export const sent: api.RealtimeServerEvent[] = ${JSON.stringify(this.sent)};`;
    writeFileSync(join(dir.path, "messages.mts"), source);
    const flags = ["--strict", "--noEmit", "--skipLibCheck", "--module", "nodenext", "messages.mts"];
    execFileSync(join(modules, ".bin/tsc"), flags, { cwd: dir.path, stdio: ["ignore", 2, 2] });
  }

  #send(event: Unnumbered<RealtimeServerEvent>): void {
    const numbered = { ...event, event_id: `event_${this.sent.length}` };
    this.sent.push(numbered as RealtimeServerEvent);
    this.#socket?.send(JSON.stringify(numbered));
  }

  #follow(event: RealtimeClientEvent): void {
    this.received.push(event);
    if (event.type === "session.update") this.#send({ type: "session.updated", session: event.session });
    if (event.type === "input_audio_buffer.append") this.#hear(Buffer.from(event.audio, "base64"));
    if (event.type === "response.create") {
      [this.#stage, this.#replyBegan] = ["reply", this.#clock];
      this.#speak("long", "The answer is 41, and here is its history.", LONG_REPLY);
    }
    this.emit(event.type);
  }

  #hear(sound: Buffer): void {
    this.#clock += sound.length / BYTES_A_MILLISECOND;
    const isDeaf = this.#stage === "reply" ? this.#clock < this.#replyBegan + 1000 : /call|over/.test(this.#stage);
    if (isDeaf) return;
    if (loudness(sound) > LOUD) {
      if (this.#stage === "reply") this.#stage = "thanks";
      if (this.#lastLoud === undefined)
        this.#send({ type: "input_audio_buffer.speech_started", item_id: this.#stage, audio_start_ms: this.#clock });
      this.#lastLoud = this.#clock;
    } else if (this.#lastLoud !== undefined && this.#clock - this.#lastLoud >= PAUSE) {
      this.#lastLoud = undefined;
      this.#answer();
    }
  }

  #answer(): void {
    const [item_id, isQuestion] = [this.#stage, this.#stage === "question"];
    this.#stage = isQuestion ? "call" : "over";
    this.#send({ type: "input_audio_buffer.speech_stopped", item_id, audio_end_ms: this.#clock });
    this.#send({
      type: "conversation.item.input_audio_transcription.completed",
      item_id,
      content_index: 0,
      transcript: isQuestion ? "What is the answer?" : "That will do.",
      usage: { type: "duration", seconds: 1 },
    });
    const call = { name: "run_agent", call_id: "call_1", arguments: '{"query":"read the answer"}' };
    if (isQuestion) this.#respond([{ type: "function_call", status: "completed", ...call }]);
    else this.#speak("short", "Goodbye.", 200);
  }

  #speak(item_id: string, transcript: string, ms: number): void {
    const place = { item_id, response_id: "response", output_index: 0, content_index: 0 };
    const delta = Buffer.alloc(200 * BYTES_A_MILLISECOND, "hum").toString("base64");
    this.#respond([], () => {
      this.#send({ type: "response.output_audio_transcript.delta", ...place, delta: transcript.slice(0, 4) });
      for (let at = 0; at < ms; at += 200) this.#send({ type: "response.output_audio.delta", ...place, delta });
      this.#send({ type: "response.output_audio_transcript.done", ...place, transcript });
    });
  }

  #respond(output: RealtimeResponse["output"], stream?: () => void): void {
    this.#send({ type: "response.created", response: { id: "response", status: "in_progress" } });
    stream?.();
    this.#send({ type: "response.done", response: { id: "response", status: "completed", output } });
  }
}
