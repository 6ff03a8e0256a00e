// Runs on the audio thread, and hands on the microphone as 16-bit samples at 24 kHz, a tenth of a second at a time.

const RATE = 24_000;

class Capture extends AudioWorkletProcessor {
  piece = new Int16Array(RATE / 10);
  filled = 0;
  /** Each sample that goes out is the mean of those that came in meanwhile. */
  sum = 0;
  count = 0;
  due = 0;

  /** @param {Float32Array[][]} inputs */
  process(inputs) {
    for (const sample of inputs[0][0] ?? []) {
      [this.sum, this.count, this.due] = [this.sum + sample, this.count + 1, this.due + RATE];
      if (this.due < sampleRate) continue;
      for (; this.due >= sampleRate; this.due -= sampleRate) this.add(this.sum / this.count);
      [this.sum, this.count] = [0, 0];
    }
    return true;
  }

  /** @param {number} sample */
  add(sample) {
    this.piece[this.filled] = Math.max(-1, Math.min(1, sample)) * 0x7fff;
    this.filled = (this.filled + 1) % this.piece.length;
    if (this.filled === 0) this.port.postMessage(this.piece.buffer);
  }
}

registerProcessor("capture", Capture);
