"""Real recordings, played as a robot's drivers would publish them, and what RViz would keep."""

import time

import numpy as np
from harness import ros_messages as sent
from harness.ros_peer import NodeProcess, wait_until
from raymill.ros.headers import SECOND, stamp_of
from raymill.ros.messages import pose_of
from raymill.ros.node.context import CLOUD, COMPRESSED, IMAGE, INFO, TF
from raymill.ros.poses import OPTICAL_FROM_BODY, inverse, matrix_of

MARKERS, GRID = "visualization_msgs/MarkerArray", "nav_msgs/OccupancyGrid"
START = 1_700_000_000 * SECOND


def start_node(url, *remappings, reliable=True, **parameters):
    """Reliable by default, so that a test knows that each of its messages arrives."""
    parameters |= {"url": url, "reliable": reliable}
    given = [f"{name.replace('__', '.')}:={value}" for name, value in parameters.items()]
    words = [word for each in given for word in ("-p", each)]
    return NodeProcess(*words, *(word for each in remappings for word in ("-r", each)))


def await_line(node, text, send=lambda: None):
    def is_logged():
        send()
        time.sleep(0.1)
        return text in node.log

    wait_until(is_logged, lambda: f"{text!r} is not in:\n{node.log}")
    return next(line for line in node.log.splitlines() if text in line)


def pixels_of(image):
    dtype, shape = (np.float32, ()) if image.encoding == "32FC1" else (np.uint8, (3,))
    return np.frombuffer(image.data, dtype).reshape(image.height, image.width, *shape)


class Status:
    """The node's newest diagnostics."""

    def __init__(self, peer):
        self._received = peer.subscribe("/diagnostics", "diagnostic_msgs/DiagnosticArray")

    def counts(self, worker):
        self._received.so_far()
        status = next(s for s in self._received.next().status if s.name == f"raymill: {worker}")
        return {each.key: int(each.value) for each in status.values}


class Car:
    """KITTI's lidar and camera 2."""

    def __init__(self, peer, data, photos="/camera/image/compressed"):
        self.kitti = sent.kitti(data)
        self.send_scan = peer.publisher("/points", CLOUD)
        self.send_photo = peer.publisher(photos, COMPRESSED) if photos else None
        self._info = peer.publisher("/camera/camera_info", INFO)
        self._static = peer.publisher("/tf_static", TF)

    def introduce(self, info=True, link=True):
        if info:
            self._info(sent.camera_info("camera_optical", self.kitti.camera))
        if link:
            lidar_from_camera = inverse(self.kitti.camera_from_lidar)
            self._static(sent.links(0, ("lidar", "camera_optical", lidar_from_camera)))

    def send(self, stamp, scan=None, photo=None):
        if self.send_photo:
            self.send_photo(sent.compressed(stamp, "camera_optical", photo or self.kitti.photo))
        self.send_scan(sent.cloud(stamp, "lidar", self.kitti.scan if scan is None else scan))


class Kinect:
    """TUM's fr1_rpy, as if on a robot whose odometry slides away at 10 cm/s. Each depth frame has
    the photo that is nearest in time."""

    REMAPPING = "color/image:=color/image/compressed"
    BASE_FROM_CAMERA = matrix_of((0.1, 0, 0.4, 0, 0, 0, 1)) @ inverse(OPTICAL_FROM_BODY)

    def __init__(self, peer, folder):
        self.depths, photos = (sent.tum_files(folder, name) for name in ("depth.txt", "rgb.txt"))
        self.photos = [min(photos, key=lambda p: abs(p[0] - at))[1] for at, _ in self.depths]
        height, width = sent.pixels(self.depths[0][1]).shape
        matrix = np.diag([width / 640, width / 640, 1]) @ [
            [517.3, 0, 318.6],
            [0, 516.5, 255.3],
            [0, 0, 1],
        ]
        self.camera = {"width": width, "height": height, "K": matrix.tolist()}
        truth = np.loadtxt(folder / "groundtruth.txt")
        rows = [truth[np.abs(truth[:, 0] - at / SECOND).argmin(), 1:] for at, _ in self.depths]
        self.truth = np.array([matrix_of(row) for row in rows])
        self._depth = peer.publisher("/depth/image", IMAGE)
        self._photo = peer.publisher("/color/image/compressed", COMPRESSED)
        self.tf = peer.publisher("/tf", TF)
        self._infos = [peer.publisher(f"/{name}/camera_info", INFO) for name in ("depth", "color")]
        time.sleep(1)  # a best-effort subscriber may yet have to learn of these
        mount = sent.links(0, ("base_link", "optical", self.BASE_FROM_CAMERA))
        peer.publisher("/tf_static", TF)(mount)

    def stamp(self, index):
        return self.depths[index][0]

    def depth(self, index):
        return sent.tum_metres(self.depths[index][1])

    def odom_from_camera(self, index):
        slide = 0.1 * (self.stamp(index) - self.stamp(0)) / SECOND
        return matrix_of((slide, 0, 0, 0, 0, 0, 1)) @ self.truth[index]

    def send(self, index, depth=None):
        stamp, base = (
            self.stamp(index),
            self.odom_from_camera(index) @ inverse(self.BASE_FROM_CAMERA),
        )
        self.tf(sent.links(stamp, ("odom", "base_link", base)))
        for send in self._infos:
            send(sent.camera_info("optical", self.camera))
        self._photo(sent.compressed(stamp, "optical", self.photos[index]))
        if not index:
            time.sleep(0.5)  # the node does not wait for a camera that it has never heard
        self._depth(sent.image(stamp, "optical", self.depth(index) if depth is None else depth))

    def map_from_camera(self, tf, index):
        """Waits for the node's transform of that frame, and follows the tree down from it."""
        while True:
            (link,) = tf.next().transforms
            if link.header.frame_id == "map" and stamp_of(link) == self.stamp(index):
                assert link.child_frame_id == "odom"
                return pose_of(link).matrix @ self.odom_from_camera(index)


class Viewer:
    """Keeps markers as RViz does."""

    def __init__(self, peer):
        self.received = peer.subscribe("/raymill/mesh", MARKERS)
        self.markers, self.wholes, self.patches = {}, 0, []

    def update(self):
        for array in self.received.so_far():
            assert len({(each.ns, each.id) for each in array.markers}) == len(array.markers)
            for marker in array.markers:
                if marker.action == marker.DELETEALL:
                    self.markers.clear()
                    self.wholes += 1
                elif marker.action == marker.DELETE:
                    del self.markers[marker.id]
                else:
                    assert marker.type == marker.TRIANGLE_LIST and marker.header.frame_id == "map"
                    assert marker.points and marker.pose.orientation.w == marker.scale.z == 1
                    self.markers[marker.id] = marker
            self.patches.append((len(array.markers), len(self.markers)))

    def _triangles(self):
        rows = [
            (point.x, point.y, point.z, *(round(255 * each) for each in (tint.r, tint.g, tint.b)))
            for marker in self.markers.values()
            for point, tint in zip(marker.points, marker.colors, strict=True)
        ]
        return sorted(map(bytes, np.reshape(rows, (-1, 18))))

    def await_mesh(self, mesh):
        """Until it shows exactly these triangles and colours."""
        corners = np.hstack([mesh["vertices"].astype(float), mesh["colors"]])[mesh["triangles"]]
        wanted, seen = sorted(map(bytes, corners)), [-1]

        def is_equal():
            self.update()
            is_new, seen[0] = seen[0] != len(self.patches), len(self.patches)
            return is_new and self._triangles() == wanted

        assert len(wanted) > 500
        wait_until(is_equal, lambda: f"{len(self._triangles())} triangles, not {len(wanted)}")
