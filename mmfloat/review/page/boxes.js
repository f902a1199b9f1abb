// Drawing, moving and resizing boxes on a picture, with Konva. Coordinates are the whole image's pixels.
import { $, colourOf, tell } from "./common.js";

// On the screen: how far a press may move and still be a tap, and the room that a box leaves around its object.
const TAP_PIXELS = 6, HIT_PIXELS = 12, MAX_ZOOM = 30;

export class BoxEditor {
  constructor(owner) {
    this.owner = owner;
    Konva.hitOnDragEnabled = true;
    Konva.dragDistance = TAP_PIXELS;
    this.stage = new Konva.Stage({ container: $("stage"), width: 1, height: 1 });
    this.back = new Konva.Layer({ listening: false });
    this.boxes = new Konva.Group();
    this.handles = new Konva.Transformer({
      rotateEnabled: false, flipEnabled: false, keepRatio: false, ignoreStroke: true, borderEnabled: false, padding: 7,
      anchorSize: matchMedia("(pointer: coarse)").matches ? 16 : 10,
      enabledAnchors: ["top-left", "top-right", "bottom-left", "bottom-right"],
      boundBoxFunc: (old, next) => (Math.min(next.width, next.height) < 3 ? old : next),
    });
    this.stage.add(this.back, new Konva.Layer().add(this.boxes, this.handles));
    this.pointers = new Map();
    this.stage.on("pointerdown", (event) => this.pressed(event));
    addEventListener("pointermove", (event) => this.moved(event));
    for (const name of ["pointerup", "pointercancel"]) addEventListener(name, (event) => this.released(event));
    $("stage").oncontextmenu = (event) => event.preventDefault();
    $("stage").onwheel = (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-Math.max(-100, Math.min(event.deltaY, 100)) / 300), this.onScreen(event));
    };
    new ResizeObserver(() => this.resize()).observe($("stage"));
  }

  async show(place, url) {
    const image = Object.assign(new Image(), { src: url });
    await image.decode().catch(() => Promise.reject(new Error(`${place.name} cannot be read. Has it been moved?`)));
    const isSame = this.url === url;
    Object.assign(this, { place, url });
    const [x, y, right, bottom] = place.shown, [x1, y1, x2, y2] = place.area;
    this.back.destroyChildren();
    this.back.add(new Konva.Image({ image, x, y, width: right - x, height: bottom - y }));
    const outside = `M${x} ${y}H${right}V${bottom}H${x}zM${x1} ${y1}V${y2}H${x2}V${y1}z`;
    this.back.add(new Konva.Path({ data: outside, fill: "#0008" }));
    this.select(null);
    this.boxes.destroyChildren();
    for (const mark of place.marks) this.add(mark);
    this.resize();
    if (!isSame) this.fit();
  }

  resize() {
    const size = { width: $("stage").clientWidth, height: $("stage").clientHeight };
    if (!this.place || !size.width || (size.width === this.stage.width() && size.height === this.stage.height())) return;
    const wasFitted = !this.leastScale || this.stage.scaleX() <= this.leastScale * 1.001;
    this.stage.size(size);
    if (wasFitted) this.fit();
  }

  fit() {
    const [x, y, right, bottom] = this.place.shown, { width, height } = this.stage.size();
    const scale = (this.leastScale = Math.min(width / (right - x), height / (bottom - y)));
    this.stage.scale({ x: scale, y: scale }).position({ x: (width - (x + right) * scale) / 2, y: (height - (y + bottom) * scale) / 2 });
  }

  zoom(factor, at = { x: this.stage.width() / 2, y: this.stage.height() / 2 }) {
    const scale = Math.min(this.stage.scaleX() * factor, MAX_ZOOM), point = this.inImage(at);
    if (scale <= this.leastScale) return this.fit();
    this.stage.scale({ x: scale, y: scale }).position({ x: at.x - point.x * scale, y: at.y - point.y * scale });
  }

  onScreen(event) {
    const { left, top } = $("stage").getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  inImage(point) {
    return this.stage.getAbsoluteTransform().copy().invert().point(point);
  }

  add(mark) {
    const [x, y, right, bottom] = mark.box;
    const box = new Konva.Rect({
      x, y, width: right - x, height: bottom - y, mark,
      stroke: colourOf(mark.class), strokeWidth: 2, strokeScaleEnabled: false, hitStrokeWidth: HIT_PIXELS, draggable: true,
    });
    box.on("dragend transformend", () => {
      const [x, y] = [box.x(), box.y()], moved = this.within([x, y, x + box.width() * box.scaleX(), y + box.height() * box.scaleY()]);
      const [x1, y1, x2, y2] = (mark.box = moved ?? mark.box);
      box.setAttrs({ x: x1, y: y1, width: x2 - x1, height: y2 - y1, scaleX: 1, scaleY: 1 });
      if (moved) this.owner.changed();
    });
    this.boxes.add(box);
    return box;
  }

  // The box cut to what is shown, or null if its middle is not in this place.
  within(box) {
    const { shown, area } = this.place;
    const [x1, y1, x2, y2] = box.map((value, at) => Math.round(10 * Math.max(shown[at % 2], Math.min(value, shown[2 + (at % 2)]))) / 10);
    const [x, y] = [(x1 + x2) / 2, (y1 + y2) / 2];
    if (x2 > x1 && y2 > y1 && x >= area[0] && x < area[2] && y >= area[1] && y < area[3]) return [x1, y1, x2, y2];
    tell("That object's middle is outside the bright part, so it does not belong here.");
    return null;
  }

  select(box) {
    this.handles.nodes(box ? [box] : []);
    this.owner.selected(box?.getAttr("mark"));
  }

  get marks() {
    return this.boxes.children.map((box) => box.getAttr("mark"));
  }

  recolour() {
    for (const box of this.boxes.children) box.stroke(colourOf(box.getAttr("mark").class));
  }

  remove() {
    const [box] = this.handles.nodes();
    this.select(null);
    box?.destroy();
  }

  pressed({ evt, target }) {
    const at = this.onScreen(evt), pans = evt.button > 0 || $("pan").ariaPressed === "true";
    this.pointers.set(evt.pointerId, at);
    for (const box of this.boxes.children) box.draggable(!pans && this.pointers.size === 1);
    if (this.pointers.size > 1 || pans) {
      this.gesture?.outline?.destroy();
      this.gesture = { pans: true };
    } else if (target === this.stage) this.gesture = { from: at };
    else if (target.getAttr("mark")) this.select(target);
  }

  moved(event) {
    const last = this.pointers.get(event.pointerId), at = this.onScreen(event), gesture = this.gesture;
    if (!last || !gesture) return;
    const other = [...this.pointers].find(([id]) => id !== event.pointerId)?.[1];
    this.pointers.set(event.pointerId, at);
    const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
    if (gesture.pans) {
      const share = other ? 0.5 : 1;
      this.stage.move({ x: (at.x - last.x) * share, y: (at.y - last.y) * share });
      if (other) this.zoom(distance(at, other) / distance(last, other), { x: (at.x + other.x) / 2, y: (at.y + other.y) / 2 });
    } else if (gesture.outline || distance(at, gesture.from) > TAP_PIXELS) {
      const [a, b] = [this.inImage(gesture.from), this.inImage(at)];
      gesture.box = [Math.min(a.x, b.x), Math.min(a.y, b.y), Math.max(a.x, b.x), Math.max(a.y, b.y)];
      if (!gesture.outline) this.back.add((gesture.outline = new Konva.Rect({ stroke: "white", strokeWidth: 2, strokeScaleEnabled: false })));
      gesture.outline.setAttrs({ ...a, width: b.x - a.x, height: b.y - a.y });
    }
  }

  released(event) {
    const gesture = this.gesture;
    if (!this.pointers.delete(event.pointerId) || this.pointers.size) return;
    this.gesture = null;
    gesture?.outline?.destroy();
    if (!gesture || gesture.pans || event.type === "pointercancel") return;
    // A tap lets go of a box, or else marks an object of the usual size.
    if (!gesture.box && this.handles.nodes().length) return this.select(null);
    const { x, y } = this.inImage(gesture.from), half = this.place.usual / 2;
    const box = this.within(gesture.box ?? [x - half, y - half, x + half, y + half]);
    if (!box) return;
    this.select(null);
    this.add({ box, class: this.owner.className() });
    this.owner.changed();
  }
}
