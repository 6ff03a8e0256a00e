// The microphone and the speaker.

const RATE = 24_000;

export class Headset {
  input = new AudioContext();
  output = new AudioContext({ sampleRate: RATE });
  /** @type {MediaStream | undefined} */
  microphone;
  /** @type {Set<AudioBufferSourceNode>} */
  queued = new Set();
  /** The reply that is being played, and when it starts and ends on the speaker's clock. */
  reply = { item: "", start: 0, end: 0 };

  /** @param {(audio: string) => void} send */
  async listen(send) {
    if (!navigator.mediaDevices) throw new Error("A browser offers its microphone only on localhost, or over HTTPS.");
    this.microphone = await navigator.mediaDevices.getUserMedia({ audio: { channelCount: 1, echoCancellation: true } });
    if (this.input.state === "closed") return this.close();
    await this.input.audioWorklet.addModule(import.meta.resolve("./capture.js"));
    const capture = new AudioWorkletNode(this.input, "capture", { numberOfOutputs: 0 });
    capture.port.onmessage = (event) => send(new Uint8Array(event.data).toBase64());
    this.input.createMediaStreamSource(this.microphone).connect(capture);
  }

  /** @type {(item: string, audio: string) => void} */
  play(item, audio) {
    const bytes = Uint8Array.fromBase64(audio);
    const samples = Float32Array.from(new Int16Array(bytes.buffer, 0, bytes.length >> 1), (sample) => sample / 0x8000);
    if (!samples.length) return;
    const buffer = this.output.createBuffer(1, samples.length, RATE);
    buffer.copyToChannel(samples, 0);
    const source = new AudioBufferSourceNode(this.output, { buffer });
    const at = Math.max(this.reply.end, this.output.currentTime + 0.02);
    this.reply = { item, start: item === this.reply.item ? this.reply.start : at, end: at + buffer.duration };
    this.queued.add(source);
    source.onended = () => this.queued.delete(source);
    source.connect(this.output.destination);
    source.start(at);
  }

  /** Returns how many milliseconds of the reply were heard, if it was cut short. */
  hush() {
    const heard = this.queued.size ? Math.max(0, this.output.currentTime - this.reply.start) : undefined;
    for (const source of this.queued) source.stop();
    this.queued.clear();
    this.reply = { item: "", start: 0, end: 0 };
    return heard === undefined ? undefined : Math.floor(heard * 1000);
  }

  close() {
    for (const track of this.microphone?.getTracks() ?? []) track.stop();
    for (const context of [this.input, this.output]) if (context.state !== "closed") context.close();
  }
}
