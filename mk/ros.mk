# The ROS 2 node, with a real rclpy. Both targets need root, and `make data`.
#
#   test-ros    tests/ros: a publisher and a subscriber exchange recordings with the node.
#   bench-ros   the latency that the node adds to a direct call: make bench-ros ARGS='--frames 100'.

.PHONY: test-ros bench-ros

ROS_VENV ?= $(abspath $(BUILD)/ros)
# DDS announces itself on every network that it finds. This one has loopback and nothing else.
IN_ROS = RAYMILL_BIN=$(abspath $(BUILD)/bin) PYTHONPATH=$(CURDIR):$(CURDIR)/tools:$(CURDIR)/client/python \
	unshare --net --ipc --mount sh -c 'ip link set lo up && mount -t tmpfs shm /dev/shm && exec "$$@"' - \
	$(ROS_VENV)/bin/python

test-ros: $(BUILD)/bin/raymilld $(ROS_VENV)/ready
	$(IN_ROS) -m pytest -s tests/ros $(PYTEST_ARGS)

bench-ros: $(BUILD)/bin/raymilld $(ROS_VENV)/ready
	@$(IN_ROS) -m bench.ros_node $(ARGS)

$(ROS_VENV)/ready: tests/ros/requirements.txt $(shell find tests/ros/tf2_msgs -type f)
	$(PYTHON) -m venv --clear $(ROS_VENV)
	$(ROS_VENV)/bin/pip install --quiet -r $<
	AMENT_PREFIX_PATH=$(ROS_VENV) cmake -S tests/ros/tf2_msgs -B $(ROS_VENV)/tf2_msgs --log-level=WARNING \
		-DCMAKE_PREFIX_PATH=$(ROS_VENV) -DCMAKE_INSTALL_PREFIX=$(ROS_VENV) -DBUILD_TESTING=OFF \
		-DPython3_EXECUTABLE=$(ROS_VENV)/bin/python
	+cmake --build $(ROS_VENV)/tf2_msgs --target install > $(ROS_VENV)/tf2_msgs/log
	@touch $@
