// Sends each drawing or picture to the dashboard, and shows the HTML that it answers with.
"use strict";

const canvas = document.querySelector("canvas"), pen = canvas.getContext("2d");
const answer = document.getElementById("answer"), chooser = document.querySelector("input");
const grey = (level) => `rgb(${level} ${level} ${level})`;
const WAITING = "<h3>The answer will appear here.</h3>";
/** The picture that is next to be sent. Only the latest matters. */
let next, busy = false, drawing = false, photo = false;

async function send(picture, query = "") {
  next = [picture, query];
  if (busy) return;
  for (busy = true; next; busy = Boolean(next)) {
    const [body, query] = next;
    next = null;
    try {
      if (body.size > canvas.dataset.maxBytes) throw new Error("the picture is too large. Scale it down.");
      const headers = { "Content-Type": "application/octet-stream" };
      const response = await fetch(location.pathname + query, { method: "POST", headers, body });
      if (!response.ok) throw new Error((await response.json()).reason);
      answer.innerHTML = (await response.text()) || WAITING;
    } catch (error) {
      const reason = error instanceof TypeError ? "the dashboard does not answer." : error.message;
      answer.innerHTML = '<p class="warning"></p>';
      answer.firstChild.textContent = `Error: ${reason}`;
    }
  }
}

function wipe() {
  pen.fillStyle = grey(canvas.dataset.paper);
  pen.fillRect(0, 0, canvas.width, canvas.height);
  photo = false;
}

/** The file goes as it is. The canvas shows it, if the browser can read it. */
async function take(file) {
  if (!file) return;
  send(file);
  display(await createImageBitmap(file).catch(() => null));
}

function display(image) {
  wipe();
  if (!image) return;
  const scale = Math.min(canvas.width / image.width, canvas.height / image.height);
  const width = scale * image.width, height = scale * image.height;
  pen.imageSmoothingEnabled = scale < 2;
  pen.drawImage(image, (canvas.width - width) / 2, (canvas.height - height) / 2, width, height);
  photo = true;
}

function stroke(event) {
  const scale = canvas.width / canvas.clientWidth;
  pen.lineTo(event.offsetX * scale, event.offsetY * scale + 0.01);
  pen.stroke();
}

canvas.addEventListener("pointerdown", (event) => {
  if (photo) wipe();
  drawing = true;
  canvas.setPointerCapture(event.pointerId);
  pen.beginPath();
  stroke(event);
  stroke(event);
});
canvas.addEventListener("pointermove", (event) => drawing && stroke(event));
canvas.addEventListener("lostpointercapture", () => {
  drawing = false;
  canvas.toBlob(send);
});
document.getElementById("clear").addEventListener("click", () => {
  wipe();
  send(new Blob());
});
chooser.addEventListener("change", () => {
  take(chooser.files[0]);
  chooser.value = "";
});
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  take(event.dataTransfer.files[0]);
});
addEventListener("paste", (event) => take(event.clipboardData.files[0]));
for (const button of document.querySelectorAll("button[value]")) {
  button.addEventListener("click", async () => {
    send(new Blob(), `?example=${button.value}`);
    display(await createImageBitmap(button.firstChild));
  });
}

pen.strokeStyle = grey(canvas.dataset.ink);
pen.lineWidth = 0.07 * Math.min(canvas.width, canvas.height);
pen.lineCap = pen.lineJoin = "round";
wipe();
send(new Blob());
