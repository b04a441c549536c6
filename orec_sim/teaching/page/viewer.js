// A turntable viewer for a point cloud whose y axis points up.

const RADIUS_QUANTILE = 0.995;  // so that a few outliers do not set the scale
const DRAG_PIXELS_PER_RADIAN = 150;
const WHEEL_ZOOM_FACTOR = 1.1;
const MIN_ZOOM = 0.4;
const MAX_ZOOM = 8;
export const ZOOM_IN = { zoom: 1.25 };
export const ZOOM_OUT = { zoom: 0.8 };
const MOTION_BY_KEY = {
  ArrowLeft: { yaw: -0.2 },
  ArrowRight: { yaw: 0.2 },
  ArrowUp: { pitch: -0.15 },
  ArrowDown: { pitch: 0.15 },
  "+": ZOOM_IN,
  "=": ZOOM_IN,
  "-": ZOOM_OUT,
};

const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

// Draw a view without depth, as large as fits.
async function drawPhoto(canvas, url) {
  const image = Object.assign(new Image(), { src: url });
  await image.decode();
  const scale = canvas.width / Math.max(image.width, image.height);
  const [width, height] = [scale * image.width, scale * image.height];
  canvas.getContext("2d").drawImage(image, (canvas.width - width) / 2, (canvas.height - height) / 2, width, height);
}

// Draw the cloud orthographically on a square canvas, from back to front. Angles are in radians.
export function drawCloud(canvas, cloud, { yaw = 0, pitch = cloud.pitch, zoom = 1 } = {}) {
  const { points, colors } = cloud;
  if (!points.length) return drawPhoto(canvas, cloud.photo);
  const cosYaw = Math.cos(yaw);
  const sinYaw = Math.sin(yaw);
  const cosPitch = Math.cos(pitch);
  const sinPitch = Math.sin(pitch);
  const rotated = [];
  for (let offset = 0; offset < points.length; offset += 3) {
    const [x, y, z] = points.slice(offset, offset + 3);
    const depth = cosYaw * z - sinYaw * x;
    rotated.push({
      x: cosYaw * x + sinYaw * z,
      y: cosPitch * y - sinPitch * depth,
      z: sinPitch * y + cosPitch * depth,
      offset,
    });
  }
  const radii = rotated.map(({ x, y, z }) => Math.hypot(x, y, z)).sort((a, b) => a - b);
  const radius = radii[Math.floor(RADIUS_QUANTILE * radii.length)] || 1;
  const size = canvas.width;
  const scale = 0.46 * zoom * size / radius;
  const pointSize = zoom * clamp(0.9 * size / Math.sqrt(rotated.length), 1.5, size / 70);
  const context = canvas.getContext("2d");
  context.clearRect(0, 0, size, size);
  for (const { x, y, z, offset } of rotated.sort((a, b) => a.z - b.z)) {
    context.fillStyle = colors ? `rgb(${colors.slice(offset, offset + 3)})` : `hsl(225 60% ${40 + 30 * z / radius}%)`;
    context.fillRect(size / 2 + x * scale - pointSize / 2, size / 2 - y * scale - pointSize / 2, pointSize, pointSize);
  }
}

export class Viewer {
  constructor(canvas) {
    this.canvas = canvas;
    canvas.onpointerdown = event => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = event => event.buttons && this.moveCamera({
      yaw: event.movementX / DRAG_PIXELS_PER_RADIAN,
      pitch: event.movementY / DRAG_PIXELS_PER_RADIAN,
    });
    canvas.onwheel = event => {
      event.preventDefault();
      this.moveCamera({ zoom: event.deltaY < 0 ? WHEEL_ZOOM_FACTOR : 1 / WHEEL_ZOOM_FACTOR });
    };
    canvas.onkeydown = event => {
      if (event.ctrlKey || event.metaKey) return;
      if (event.key === "0") {
        this.resetCamera();
      } else if (event.key in MOTION_BY_KEY) {
        event.preventDefault();
        this.moveCamera(MOTION_BY_KEY[event.key]);
      }
    };
  }

  setCloud(cloud) {
    this.cloud = cloud;
    this.resetCamera();
  }

  resetCamera() {
    this.camera = { yaw: 0, pitch: this.cloud?.pitch, zoom: 1 };
    if (this.cloud) drawCloud(this.canvas, this.cloud, this.camera);
  }

  // Add to the yaw and the pitch, in radians, and multiply the zoom.
  moveCamera({ yaw = 0, pitch = 0, zoom = 1 }) {
    if (!this.cloud) return;
    this.camera.yaw += yaw;
    this.camera.pitch = clamp(this.camera.pitch + pitch, -Math.PI / 2, Math.PI / 2);
    this.camera.zoom = clamp(this.camera.zoom * zoom, MIN_ZOOM, MAX_ZOOM);
    drawCloud(this.canvas, this.cloud, this.camera);
  }
}
