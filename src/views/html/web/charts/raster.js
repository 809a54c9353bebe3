// Fills rectangles straight into pixels. A screen of noisy charts has tens of thousands of them,
// which a canvas without a GPU cannot draw within a frame.

/** @type {Map<number, ImageData>} One for each height, shared by the charts of that height. */
const spareImages = new Map();

/**
 * As an image holds it, on a little-endian machine.
 * @param {string} colour "#rrggbb"
 */
function pixelOf(colour) {
  const rgb = parseInt(colour.slice(1), 16);
  return (0xff << 24) | ((rgb & 0xff) << 16) | (rgb & 0xff00) | (rgb >> 16);
}

/** An opaque picture of a row's time axis, with its grid. Sizes are CSS pixels, as on the row. */
class Raster {
  /** @param {number} height */
  constructor(height) {
    this.density = devicePixelRatio;
    this.left = Math.round((axis.left - 2) * this.density); // dots reach beyond the axis
    this.width = Math.round((axis.right + 3) * this.density) - this.left;
    this.height = Math.round(height * this.density);
    const spare = spareImages.get(height);
    const fits = spare?.width === this.width && spare.height === this.height;
    this.image = fits ? spare : new ImageData(this.width, this.height);
    spareImages.set(height, this.image);
    this.pixels = new Int32Array(this.image.data.buffer).fill(pixelOf(theme.surface));
    this.pixel = 0;
    this.weight = 0;
    this.use(theme.grid);
    for (const time of rulerTicks().times) this.fillRect(Math.round(axis.x(time)), 0, 0, height);
  }

  /** @param {string} colour @param {number} opacity */
  use(colour, opacity = 1) {
    this.pixel = pixelOf(colour);
    this.weight = Math.round(opacity * 256);
  }

  /**
   * It is at least one of the screen's pixels wide, so that no column is lost at any density.
   * @param {number} x @param {number} y @param {number} width @param {number} height
   */
  fillRect(x, y, width, height) {
    const { density, pixels, pixel, weight, width: stride } = this;
    const left = Math.max(0, ((x * density + 0.5) | 0) - this.left);
    const end = (((x + width) * density + 0.5) | 0) - this.left;
    const right = Math.min(stride, Math.max(end, left + 1));
    const top = Math.max(0, (y * density + 0.5) | 0);
    const bottom = Math.min(this.height, ((y + height) * density + 0.5) | 0);
    let under = 0, blended = 0;
    // Most are a pixel wide or a few high, so the inner loop takes the longer side.
    const upright = bottom - top > right - left;
    const along = upright ? stride : 1;
    const across = upright ? 1 : stride;
    const length = upright ? (bottom - top) * stride : right - left;
    let first = top * stride + left;
    for (let lines = upright ? right - left : bottom - top; lines > 0; lines--, first += across)
      for (let at = first, stop = first + length; at < stop; at += along) {
        if (pixels[at] !== under) blended = blend((under = pixels[at]), pixel, weight);
        pixels[at] = blended;
      }
  }

  /** @param {CanvasRenderingContext2D} pen */
  put(pen) {
    pen.putImageData(this.image, this.left, 0);
  }
}

/** @param {number} under @param {number} over @param {number} weight Of `over`, from 0 to 256. */
function blend(under, over, weight) {
  const rest = 256 - weight;
  const outer = Math.imul(over & 0xff00ff, weight) + Math.imul(under & 0xff00ff, rest);
  const green = (over & 0xff00) * weight + (under & 0xff00) * rest;
  return (0xff << 24) | ((outer >>> 8) & 0xff00ff) | ((green >>> 8) & 0xff00);
}
