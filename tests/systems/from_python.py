"""The four pictures, from Python, among the sample files. `private` starts a server for them."""

import sys
from pathlib import Path

import numpy as np
import raymill

with raymill.serve() if sys.argv[1:] == ["private"] else raymill.Client() as client:
    client.put_volume("chest", "ct_dicom.zip").drr(format="png").save("xray.png")

    camera = {"width": 320, "height": 240, "K": np.loadtxt("room/camera-intrinsics.txt")}
    room = client.put_scene("room", camera=camera, depth_scale=5000)
    room.add_frames("room/depth")
    room.render(format="png").save("room.png")

    street = {"calibration": "calibration.yaml", "photo": "photo.jpg"}
    client.project("scan.pcd", **street, outputs=["overlay"], format="png").save("street.png")

    town = client.put_heightmap("town", like="dsm1.tif")
    for model in sorted(Path().glob("dsm*.tif")):
        town.add(model.stem, model)
    town.estimate(format="png").save("town.png")
