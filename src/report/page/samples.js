// The samples by thread, time and stack, as src/report/html/selectable.rs packs them.

class Varints {
  at = 0;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
  }

  next() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }

  /**
   * @template {Int32Array | Float64Array} Numbers
   * @param {Numbers} numbers
   */
  into(numbers, from = 0, offset = 0) {
    for (let index = from; index < numbers.length; index++) numbers[index] = this.next() + offset;
    return numbers;
  }
}

/**
 * A node is a frame with all its callers, and node 0 is the root. Each node is followed by those below it.
 * A function, line or instruction that the report lacks is -1.
 */
export class Samples {
  /**
   * @param {Uint8Array} bytes
   * @param {Timeline} timeline
   * @param {Packed} packed
   */
  constructor(bytes, { threads }, { grain, usualWeight }) {
    const reader = new Varints(bytes);
    const placeCount = reader.next();
    const [functions, lines, instructions, inlined] = [-1, -1, -1, 0].map((offset) =>
      reader.into(new Int32Array(placeCount), 0, offset),
    );
    this.size = reader.next() + 1;
    const [climbs, places] = [0, 0].map(() => reader.into(new Int32Array(this.size), 1));
    const ofNodes = (/** @type {Int32Array} */ ofPlaces) => places.map((place) => ofPlaces[place]);
    this.functions = ofNodes(functions);
    this.lines = ofNodes(lines);
    this.instructions = ofNodes(instructions);
    this.inlined = ofNodes(inlined);
    this.parents = new Int32Array(this.size);
    /** The nearest node that is not inlined: itself, or the one that it was inlined into. */
    this.hosts = new Int32Array(this.size);
    for (let node = 1; node < this.size; node++) {
      let parent = node - 1;
      for (let climb = climbs[node]; climb > 0; climb--) parent = this.parents[parent];
      this.parents[node] = parent;
      this.hosts[node] = this.inlined[node] && parent > 0 ? this.hosts[parent] : node;
    }
    /** The first node after those below it. */
    this.ends = this.parents.map((_, node) => node + 1);
    for (let node = this.size - 1; node > 0; node--)
      this.ends[this.parents[node]] = Math.max(this.ends[this.parents[node]], this.ends[node]);

    this.grain = grain;
    this.cellsPerThread = Math.ceil(threads[0].weights.length / grain);
    this.threadCount = threads.length;
    this.cellStarts = reader.into(new Int32Array(this.threadCount * this.cellsPerThread + 1), 1);
    for (let cell = 1; cell < this.cellStarts.length; cell++) this.cellStarts[cell] += this.cellStarts[cell - 1];
    const entries = this.cellStarts[this.cellStarts.length - 1];
    this.steps = reader.into(new Int32Array(entries));
    this.counts = reader.into(new Int32Array(entries));
    this.weights = reader
      .into(new Float64Array(entries))
      .map((coded, entry) => this.counts[entry] * usualWeight + (coded % 2 ? -(coded - 1) : coded) / 2);
  }

  /**
   * @param {Timeline} timeline
   * @param {Packed} packed
   */
  static async unpack(timeline, packed) {
    const text = atob(packed.bytes);
    const bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate-raw"));
    return new Samples(new Uint8Array(await new Response(inflated).arrayBuffer()), timeline, packed);
  }

  /**
   * The samples and weight of the stacks that end at each node.
   * @param {Choice} selection
   */
  within({ thread, slices }) {
    const [counts, weights] = [new Int32Array(this.size), new Float64Array(this.size)];
    const [first, end] = slices?.map((slice) => Math.ceil(slice / this.grain)) ?? [0, this.cellsPerThread];
    for (let row = thread ?? 0; row < (thread === null ? this.threadCount : thread + 1); row++) {
      for (let cell = row * this.cellsPerThread + first; cell < row * this.cellsPerThread + end; cell++) {
        for (let entry = this.cellStarts[cell], node = 0; entry < this.cellStarts[cell + 1]; entry++) {
          node += this.steps[entry];
          counts[node] += this.counts[entry];
          weights[node] += this.weights[entry];
        }
      }
    }
    return { counts, weights };
  }
}
