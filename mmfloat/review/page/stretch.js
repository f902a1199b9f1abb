// Marking what crosses the line in a stretch of footage. A mark's box is around its time and its share of the line.
import { $, address, element, tell } from "./common.js";

// Shares of the frame's width: a ring's radius, and how far from the line a tap may be.
const RING = 0.016, NEAR_LINE = 0.08;
const middle = ({ box }) => [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];
const set = (node, values) => Object.entries(values).forEach(([name, value]) => node.setAttribute(name, value));

export class StretchEditor {
  constructor(owner) {
    this.owner = owner;
    $("time").oninput = () => this.go(Number($("time").value));
    $("play").onclick = () => this.play();
    $("film").onclick = (event) => this.tapped(event);
    $("turn").onclick = () => {
      this.chosen.upstream = !this.chosen.upstream;
      this.draw();
      owner.changed();
    };
  }

  async show(place) {
    this.frames = place.times.map((_, at) => Object.assign(new Image(), { src: address(`/frames/${place.number}/${at}.jpg`) }));
    if (!this.frames.length) throw new Error(`${place.name} cannot be read. Has it been moved?`);
    await this.frames[0].decode();
    Object.assign(this, { place, marks: place.marks, chosen: null });
    const [width, height] = place.size, [x1, y1, x2, y2] = place.line, [across, down] = place.downstream, side = RING * width;
    set($("film"), { viewBox: `0 0 ${width} ${height}` });
    set($("frame"), { width, height });
    set($("line"), { d: `M${x1} ${y1} ${x2} ${y2}` });
    set($("arrow"), { d: `M0 ${-side / 2} ${side} 0 0 ${side / 2}z`, transform: `matrix(${across} ${down} ${-down} ${across} ${(x1 + x2) / 2} ${(y1 + y2) / 2})` });
    $("time").max = place.times.length - 1;
    this.owner.selected(null);
    this.go(0);
  }

  go(at, keepsPlaying = false) {
    if (!keepsPlaying) this.playing = clearTimeout(this.playing);
    this.at = $("time").value = Math.max(0, Math.min(at, this.frames.length - 1));
    $("play").textContent = this.playing ? "Pause" : "Play";
    set($("frame"), { href: this.frames[this.at].src });
    this.draw();
  }

  play() {
    if (this.playing) return this.go(this.at);
    const { times } = this.place;
    const step = (at) => {
      const isLast = at >= times.length - 1;
      this.playing = isLast ? undefined : setTimeout(() => step(at + 1), Math.min(1000 * (times[at + 1] - times[at]), 500));
      this.go(at, true);
    };
    step(this.at >= times.length - 1 ? 0 : this.at);
  }

  get now() {
    return this.place.times[this.at];
  }

  draw() {
    const { area, line, size, reach, times } = this.place, [x1, y1, x2, y2] = line;
    const lasts = Math.max(reach[0], times[1] - times[0] || 0);
    $("film").classList.toggle("outside", this.now < area[0] || this.now >= area[2]);
    $("moment").textContent = `${(this.now - area[0]).toFixed(1)} s`;
    this.marks.sort((a, b) => middle(a)[0] - middle(b)[0]);
    const near = this.marks.filter((mark) => Math.abs(middle(mark)[0] - this.now) <= lasts);
    $("rings").replaceChildren(...near.map((mark) => {
      const [seconds, share] = middle(mark), ring = document.createElementNS($("film").namespaceURI, "circle");
      set(ring, { cx: x1 + share * (x2 - x1), cy: y1 + share * (y2 - y1), r: RING * size[0], opacity: 1 - (0.8 * Math.abs(seconds - this.now)) / lasts });
      ring.classList.toggle("chosen", mark === this.chosen);
      return Object.assign(ring, { mark });
    }));
    $("chips").replaceChildren(...this.marks.map((mark) => element("button", {
      textContent: `${(middle(mark)[0] - area[0]).toFixed(1)} s${mark.upstream ? ", upstream" : ""}`,
      ariaPressed: mark === this.chosen,
      onclick: () => {
        const misses = times.map((time) => Math.abs(time - middle(mark)[0]));
        this.select(mark);
        this.go(misses.indexOf(Math.min(...misses)));
      },
    })));
    $("turn").disabled = !this.chosen;
  }

  select(mark) {
    this.chosen = mark;
    this.owner.selected(mark);
    this.draw();
  }

  tapped(event) {
    if (event.target.mark) return this.select(event.target.mark);
    const { area, line, size, reach } = this.place, [x1, y1, x2, y2] = line, length = Math.hypot(x2 - x1, y2 - y1);
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform($("film").getScreenCTM().inverse());
    const share = ((x - x1) * (x2 - x1) + (y - y1) * (y2 - y1)) / length ** 2;
    const isOnLine = share >= 0 && share < 1 && Math.abs((x - x1) * (y2 - y1) - (y - y1) * (x2 - x1)) / length < NEAR_LINE * size[0];
    if (!isOnLine) return tell("Tap an object at the moment when it crosses the pink line.");
    if (this.now < area[0] || this.now >= area[2]) return tell("This dim frame is before or after the stretch, so what crosses now does not belong here.");
    // A little after the frame, so that rounding cannot put a mark on the first one before the stretch.
    const seconds = Math.min(this.now + 0.001, (this.now + area[2]) / 2);
    this.marks.push({ box: [seconds - reach[0], share - reach[1], seconds + reach[0], share + reach[1]], class: this.owner.className() });
    this.select(this.marks.at(-1));
    this.owner.changed();
  }

  remove() {
    this.marks = this.marks.filter((mark) => mark !== this.chosen);
    this.select(null);
  }

  recolour() {}
}
