# mypy: warn-unused-ignores
"""For mypy, in `make lint`. It must refuse each line that has an ignore, and no other."""

import numpy as np
import raymill
from raymill.parameters import ViewsItem


def accepted(client: raymill.Client) -> None:
    chest = client.put_volume("chest", np.zeros((2, 2, 2)), spacing=(1, 1, 2.5), replace=True)
    views = [{"carm": {"primary": 30}}]
    chest.drr(width=64, height=np.int64(64), views=views, photons=np.float32(9), seed=None)
    chest.drr(views=[{"K": np.eye(3), "camera_from_world": np.eye(4)}], outputs=["image"])
    chest.drr(orbit={"from": 10, "count": 36}, labels=[[1], [2, 3]], format="npy", device="cuda")
    chest.register("x.dcm", search="wide", initial=[0, 0, 0, 0, 0, 0, 1], idempotency_key="a")
    camera = {"width": 64, "height": 48, "K": [[60, 0, 31.5], [0, 60, 23.5], [0, 0, 1]]}
    client.put_scene("room", camera=camera, voxel_size=0.04).mesh()["vertices"].mean()
    client.put_scene("room", calibration="camera.yaml", depth="0.png")
    client.project("scan.pcd", camera=camera, outputs="depth,index")
    client.heightmap("town").add("a", "dsm.tif", offset="auto", if_match=chest.describe().etag)
    client.submit.volume("chest").drr(width=64).result().save("x.png")


def refused(client: raymill.Client) -> ViewsItem:
    chest = client.volume("chest")
    chest.drr(widht="big")  # type: ignore[call-arg]
    chest.drr(width="big")  # type: ignore[arg-type]
    chest.drr(quantity="density")  # type: ignore[arg-type]
    client.submit.volume("chest").drr(widht=1)  # type: ignore[call-arg]
    client.put_scene("room", voxelsize=0.04)  # type: ignore[call-arg]
    client.scene("room").mesh(format="png")  # type: ignore[arg-type]
    return {"carm": {}, "sdi": 1200}  # type: ignore[typeddict-unknown-key]
