"""Robots' own data: the command `raymill-ros`, for bags and for a live ROS 2 node.

`messages`, `transforms` and `pairing` serve both. They import neither rosbags nor rclpy, and take
the message objects of either. A stamp is a whole number of nanoseconds throughout.
"""
