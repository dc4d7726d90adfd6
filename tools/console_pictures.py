"""Takes the screenshots of docs/console.md, of the generated samples: make console-pictures"""

import io

from harness import ROOT, Server
from harness.console import Console
from PIL import Image

# For each view, what is clicked after its sample has opened.
CLICKS = {
    "xray": ["[name=label_1]", "[name=label_2]"],
    "register": ["#run-registration"],
    "scene": [],
    "heightmap": ["[name=profile]"],
    "lidar": ["#calibrate"],
}


def main() -> None:
    folder = ROOT / "docs/pictures/console"
    folder.mkdir(exist_ok=True)
    for view, clicks in CLICKS.items():
        with Server() as server, Console(server.url) as page:
            page.show(view)
            for selector in [".sample", *clicks]:
                page.click(selector)
                page.wait_until_idle()
            page.read("form", "it.scrollTo(0, 0)")
            page.hover(".picture", 50, 40)
            page.readout()
            screenshot = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
            screenshot.save(folder / f"{view}.jpg", quality=70, optimize=True)


if __name__ == "__main__":
    main()
