"""Reading bags: ROS 1's, and ROS 2's db3 and MCAP.

rosbags decodes the messages. The files are walked here, since its readers refuse a file that is
cut off and an MCAP of ROS 1 messages, and keep an index that grows with the recording.
"""
