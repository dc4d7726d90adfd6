"""A headless Chromium with one tab, driven through the DevTools protocol on a pair of pipes."""

import base64
import json
import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

WAIT_SECONDS = 120

# It calls no service of its own accord, and no name but loopback's resolves.
_FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--use-angle=swiftshader",  # WebGL in software, the same on every machine
    "--enable-unsafe-swiftshader",
    "--disable-gpu-compositing",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-extensions",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),  # Chromium has no sandbox for root
]

# The browser's own controls, and some libraries, go by a key's code and not by its name.
_KEY_CODES = {
    "Tab": 9,
    "Enter": 13,
    "Escape": 27,
    " ": 32,
    "End": 35,
    "Home": 36,
    "+": 187,
    "-": 189,
}
_KEY_CODES |= {"ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}


class Browser:
    """Use it in a `with`. `events` gathers what the tab reports, such as errors and requests."""

    def __enter__(self) -> Self:
        self._profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        # Chromium reads descriptor 3 and writes descriptor 4.
        shell = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "chromium"]
        self._process = subprocess.Popen(
            [*shell, *_FLAGS, f"--user-data-dir={self._profile.name}", "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._unread, self._calls = b"", 0
        self._session: dict[str, str] = {}
        self.events: list[dict[str, Any]] = []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Log"):
            self.call(f"{domain}.enable")
        self.resize(1280, 800)
        return self

    def __exit__(self, *_: object) -> None:
        with self._profile, self._process:
            os.killpg(self._process.pid, signal.SIGKILL)

    def _receive(self) -> dict[str, Any]:
        pipe = self._process.stdout
        assert pipe
        while b"\0" not in self._unread:
            ready = select.select([pipe], [], [], WAIT_SECONDS)[0]
            if not (more := os.read(pipe.fileno(), 1 << 20) if ready else b""):
                raise RuntimeError("Chromium has stopped answering")
            self._unread += more
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method: str, **params: Any) -> Any:
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params, **self._session}
        assert self._process.stdin
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != self._calls:
            self.events.append(message)
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def evaluate(self, script: str) -> Any:
        answer = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        if "exceptionDetails" in answer:
            raise RuntimeError(f"{script}: {answer['result'].get('description')}")
        return answer["result"].get("value")

    def read(self, selector: str, expression: str = "it.innerText") -> Any:
        """An expression of `it`, the first visible match; None if there is none."""
        matches = f"[...document.querySelectorAll({json.dumps(selector)})]"
        found = f"{matches}.find(it => it.checkVisibility({{visibilityProperty: true}}))"
        return self.evaluate(f"(it => it && ({expression}))({found})")

    def wait_until(self, condition: Callable[[], Any], what: str = "") -> Any:
        """Gives the condition's first true value."""
        deadline = time.monotonic() + WAIT_SECONDS
        while not (value := condition()):
            if time.monotonic() > deadline:
                raise AssertionError(f"waited for {what}; the page says:\n{self.read('body')}")
            time.sleep(0.05)
        return value

    def wait_for(self, selector: str, words: str = "", gone: bool = False) -> str:
        """Waits until a visible match has the words, or no longer has them. Gives its text."""

        def settled() -> list[str]:
            text = self.read(selector)
            return [text] if (text is not None and words in text) != gone else []

        return self.wait_until(settled, f"{selector} {words!r}")[0]

    def open(self, url: str) -> None:
        self.call("Page.navigate", url=url)

    def resize(self, width: int, height: int, touch: bool = False) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": touch}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.call("Emulation.setTouchEmulationEnabled", enabled=touch, maxTouchPoints=2)

    def _centre(self, selector: str, right: float = 0, down: float = 0) -> tuple[float, float]:
        self.wait_for(selector)
        self.read(selector, "it.scrollIntoView({block: 'nearest'})")
        box = self.read(selector, "it.getBoundingClientRect().toJSON()")
        return box["x"] + box["width"] / 2 + right, box["y"] + box["height"] / 2 + down

    def _mouse(self, kind: str, x: float, y: float) -> None:
        button = {"button": "left", "buttons": int(kind != "mouseReleased"), "clickCount": 1}
        self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, **button)

    def _next_frame(self) -> None:
        """Leaflet follows a pointer once a frame, and drops a move that ends sooner."""
        self.evaluate("new Promise(requestAnimationFrame)")

    def drag(
        self, selector: str, right: float, down: float, start: tuple[float, float] = (0, 0)
    ) -> None:
        x, y = self._centre(selector, *start)
        self._mouse("mousePressed", x, y)
        for share in (0.5, 1) if right or down else ():  # Leaflet's drag begins at the first move
            self._mouse("mouseMoved", x + share * right, y + share * down)
            self._next_frame()
        self._mouse("mouseReleased", x + right, y + down)

    def click(self, selector: str) -> None:
        self.drag(f"{selector}:not(:disabled)", 0, 0)

    def hover(self, selector: str, right: float = 0, down: float = 0) -> None:
        """Moves the mouse to a place, which is measured from the match's centre."""
        x, y = self._centre(selector, right, down)
        self.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)

    def scroll(self, selector: str, down: float) -> None:
        x, y = self._centre(selector)
        self.call("Input.dispatchMouseEvent", type="mouseWheel", x=x, y=y, deltaX=0, deltaY=down)

    def touch(self, selector: str, *steps: list[tuple[float, float]]) -> None:
        """Each step lists the fingers' places, from the match's centre. One step is a tap."""
        x, y = self._centre(selector)
        for number, fingers in enumerate(steps):
            points = [{"x": x + right, "y": y + down} for right, down in fingers]
            kind = "touchMove" if number else "touchStart"
            self.call("Input.dispatchTouchEvent", type=kind, touchPoints=points)
            self._next_frame()
        self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

    def press(self, key: str, shift: bool = False) -> None:
        event = {
            "key": key,
            "windowsVirtualKeyCode": _KEY_CODES.get(key, 0),
            "modifiers": 8 * shift,
        }
        text = {"text": "\r"} if key == "Enter" else {"text": key} if len(key) == 1 else {}
        self.call("Input.dispatchKeyEvent", type="keyDown", **event, **text)
        self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def fill(self, selector: str, value: object) -> None:
        """Sets a field, a slider or a menu, with the events that a user's change makes."""
        self.wait_for(f"{selector}:not(:disabled)")
        events = (
            "['input', 'change'].map(type => it.dispatchEvent(new Event(type, {bubbles: true})))"
        )
        self.read(selector, f"(it.value = {json.dumps(str(value))}, {events})")

    def type(self, text: str) -> None:
        self.call("Input.insertText", text=text)

    def drop(self, selector: str, *paths: Path) -> None:
        x, y = self._centre(selector)
        data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            self.call("Input.dispatchDragEvent", type=kind, x=x, y=y, data=data)

    def screenshot(self) -> bytes:
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def faults(self) -> list[str]:
        """Uncaught exceptions, and what the content security policy blocked."""
        return [
            json.dumps(event["params"])
            for event in self.events
            if event["method"] == "Runtime.exceptionThrown"
            or event.get("params", {}).get("entry", {}).get("source") == "security"
        ]
