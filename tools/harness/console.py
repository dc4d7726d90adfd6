"""The console in Chromium, with what its views' tests ask of any view."""

import base64
import io
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from harness.browser import Browser

DESKTOP = 1280, 800, False
PHONE = 390, 844, True
# Text that would run, or make an element, if the page took it for markup. A file may be so named.
MARKUP = "<img src=x onerror=alert(1) class=injected>"

_CANVAS_COPY = """(canvas => {
  canvas.width = it.naturalWidth ?? it.width;
  canvas.height = it.naturalHeight ?? it.height;
  canvas.getContext('2d').drawImage(it, 0, 0);
  return canvas.toDataURL();
})(document.createElement('canvas'))"""


def png_pixels(png: bytes) -> NDArray[np.int_]:
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)


class Console(Browser):
    """Use it in a `with`. RAYMILL_SCREENSHOTS names a folder for what `keep_screenshot` takes."""

    def __init__(self, url: str, token: str = "") -> None:
        self.url, self.token = url, token

    def show(self, view: str, size: tuple[int, int, bool] = DESKTOP) -> None:
        """Loads the page afresh at a view, and gives the token if the page asks for it."""
        self.open("about:blank")
        self.wait_for("header", gone=True)
        self.resize(*size)
        self.open(f"{self.url}/#{view}")
        self.wait_until(lambda: self.read("dialog") or self.read("#device.up"), "the server")
        if self.read("dialog"):
            self.type(self.token)
            self.press("Enter")
        self.wait_for("#device.up")

    def wait_until_idle(self) -> None:
        """Waits for the view's work, which must end with no error."""
        self.wait_for("[aria-busy=true]", gone=True)
        assert self.read(".message") is None, self.read(".message")

    def pixels(self, selector: str = ".picture :is(img, canvas)") -> NDArray[np.int_]:
        return png_pixels(base64.b64decode(self.read(selector, _CANVAS_COPY).split(",")[1]))

    def readout(self) -> str:
        """The readout, after the page has handled the pointer's last move."""
        self.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        return self.wait_until(lambda: self.read(".readout"), "the readout")

    def readout_numbers(self, pattern: str) -> NDArray[np.float64]:
        found = self.wait_until(lambda: re.search(pattern, self.readout()), pattern)
        return np.array(found.groups(), float)

    def run_command(self, folder: Path) -> Path:
        """Pastes the page's command into a shell. Gives the file that it writes."""
        command = self.read(".command pre")
        environment = {**os.environ, "RAYMILL_TOKEN": self.token}
        subprocess.run(command, shell=True, cwd=folder, env=environment, check=True)
        return folder / re.findall(r" -o (\S+)", command)[-1]

    def download(self, label: str, folder: Path) -> Path:
        """Chooses the entry of the Download menu that has these words. Gives the saved file."""
        saved = Path(tempfile.mkdtemp(dir=folder))
        self.call("Page.setDownloadBehavior", behavior="allow", downloadPath=str(saved))
        self.click(".download summary")
        self.wait_for(".download div", label)
        has_label = f"entry => entry.innerText.includes({json.dumps(label)})"
        index = self.read(".download div", f"[...it.children].findIndex({has_label})")
        self.click(f".download button:nth-child({index + 1})")

        def finished() -> list[Path]:
            files = list(saved.iterdir())
            is_whole = len(files) == 1 and files[0].suffix != ".crdownload"
            return files if is_whole and not files[0].name.startswith(".") else []

        return self.wait_until(finished, f"the download of {label}")[0]

    def keep_screenshot(self, name: str) -> None:
        if folder := os.environ.get("RAYMILL_SCREENSHOTS"):
            Path(folder, f"{name}.png").write_bytes(self.screenshot())

    def check_page(self) -> None:
        """No script failed, the policy blocked nothing, and nothing shows that should not."""
        faults, self.events = self.faults(), []
        assert faults == [], faults
        assert not self.evaluate("!!document.querySelector('.injected')"), "text became markup"
        assert not self.token or self.token not in self.read("body")
        assert self.read("main", "it.scrollWidth <= it.clientWidth"), "the page is too wide"
