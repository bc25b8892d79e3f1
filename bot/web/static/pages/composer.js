// The question input and its attachments. Both are cleared only after the server accepts them.

import { sendRequest } from "../api.js";
import { setChildren, h } from "../dom.js";
import { renderIcon } from "../icons.js";
import { renderButton, renderIconButton, showToast } from "../widgets.js";

const MAX_FILES = 10;
const MAX_MEGABYTES = 20;

export function renderComposer(sendQuestion) {
  let files = [];
  const chips = h("div.row");
  const label = "Ask a question";
  const textarea = h("textarea", { rows: 1, placeholder: label, "aria-label": label, dir: "auto" });
  const fileInput = h("input", { type: "file", multiple: true, hidden: true });

  function setFiles(selectedFiles) {
    files = selectedFiles;
    const removeFile = (file) => setFiles(files.filter((other) => other !== file));
    const renderChip = (file) =>
      h(
        "span.chip",
        file.name,
        renderIconButton("close", `Remove ${file.name}`, () => removeFile(file)),
      );
    setChildren(chips, files.map(renderChip));
  }

  function attachFiles(added) {
    for (const file of added) {
      if (file.size > MAX_MEGABYTES * 2 ** 20)
        showToast(`${file.name} is over ${MAX_MEGABYTES} MB.`);
      else if (files.length === MAX_FILES)
        showToast(`${file.name} is left out: ${MAX_FILES} files at most.`);
      else setFiles([...files, file]);
    }
  }

  async function submitQuestion() {
    const [question, attached] = [textarea.value, files];
    if (!question.trim() && attached.length === 0) return;
    await sendQuestion(question, await Promise.all(attached.map(uploadFile)));
    // Keep text that was typed during the request.
    if (textarea.value.startsWith(question)) textarea.value = textarea.value.slice(question.length);
    setFiles(files.filter((file) => !attached.includes(file)));
  }

  const button = renderButton(renderIcon("send"), submitQuestion, "primary square", {
    "aria-label": "Send",
    title: "Send",
  });
  textarea.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    button.click();
  });
  textarea.addEventListener("paste", ({ clipboardData }) => {
    // Office applications put an image of the copied text on the clipboard too.
    if (!clipboardData.types.includes("text/plain")) attachFiles(clipboardData.files);
  });
  fileInput.addEventListener("change", () => {
    attachFiles(fileInput.files);
    fileInput.value = "";
  });
  const handleDrop = (event) => {
    if (event.dataTransfer.files.length) event.preventDefault();
    attachFiles(event.dataTransfer.files);
  };
  const inputRow = h(
    "div.box",
    renderIconButton("attach", "Attach files", () => fileInput.click()),
    textarea,
    button,
  );
  return h(
    "div.composer",
    { ondrop: handleDrop, ondragover: (event) => event.preventDefault() },
    chips,
    inputRow,
    fileInput,
  );
}

async function uploadFile(file) {
  const response = await sendRequest("POST", "/api/uploads", {
    query: { name: file.name },
    body: file,
  });
  return (await response.json()).id;
}
