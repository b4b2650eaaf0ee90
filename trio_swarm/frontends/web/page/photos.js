// A photo as a model takes it. It is drawn again as a JPEG, which makes it small enough for a slow
// network, converts whatever the browser can read, and leaves out where it was taken.

const LONGEST_SIDE = 2000;
const QUALITY = 0.85;

/** Resolves to a data URL. */
export async function readPhoto(file) {
  const picture = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not a picture that this browser can read.`);
  });
  const scale = Math.min(1, LONGEST_SIDE / Math.max(picture.width, picture.height));
  const canvas = document.createElement("canvas");
  canvas.width = Math.ceil(picture.width * scale);
  canvas.height = Math.ceil(picture.height * scale);
  const pen = canvas.getContext("2d");
  pen.fillStyle = "white"; // What is transparent would turn black.
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.imageSmoothingQuality = "high";
  pen.drawImage(picture, 0, 0, canvas.width, canvas.height);
  picture.close();
  return canvas.toDataURL("image/jpeg", QUALITY);
}
