"""Starts the node, and RViz if asked:

ros2 launch "$(raymill-ros node --launch-file)" points:=/ouster/points odom_frame:=odom rviz:=true
"""

from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

TOPICS = {
    "points": "points",
    "image": "camera/image",
    "camera_info": "camera/camera_info",
    "depth": "depth/image",
    "depth_info": "depth/camera_info",
    "color": "color/image",
    "color_info": "color/camera_info",
}
PARAMETERS = {
    "url": "The server's address.",
    "jobs": "Any of project, fuse and heightmap, with commas between.",
    "map_frame": "The frame of the mesh and the cost map.",
    "odom_frame": "The frame of the robot's odometry.",
    "use_sim_time": "true to follow /clock.",
}
OTHERS = {
    "params_file": "A YAML file with any of the node's parameters. The arguments here override it.",
    "namespace": "The node's namespace.",
    "rviz": "true to start RViz with raymill's layout.",
}


def nodes(context: LaunchContext) -> list[Node]:
    given = {name: value for name, value in context.launch_configurations.items() if value}
    values = {name: given[name] for name in PARAMETERS if name in given}
    clock = {}
    if "use_sim_time" in values:
        clock["use_sim_time"] = values.pop("use_sim_time").lower() == "true"
    files = [str(Path(given["params_file"]).resolve(True))] if "params_file" in given else []
    started = [
        Node(
            executable="raymill-ros",
            arguments=["node"],
            name="raymill",
            namespace=given.get("namespace"),
            parameters=files + [each for each in (values, clock) if each],
            remappings=[(topic, given[name]) for name, topic in TOPICS.items() if name in given],
            output="screen",
        )
    ]
    if given.get("rviz", "").lower() == "true":
        layout = str(Path(__file__).with_name("raymill.rviz"))
        started.append(
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=given.get("namespace"),
                arguments=["-d", layout, "-f", given.get("map_frame", "map")],
                parameters=[clock] if clock else [],
            )
        )
    return started


def generate_launch_description() -> LaunchDescription:
    meanings = {name: f"The topic to take as {topic}." for name, topic in TOPICS.items()}
    arguments = [
        DeclareLaunchArgument(name, default_value="", description=meaning)
        for name, meaning in (meanings | PARAMETERS | OTHERS).items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=nodes)])
