/* What tracking learns of a sensor as it goes: its noise, its shutter, and how far its colour is to
 * be trusted. */
#ifndef RM_TRACKING_LEARNING_H
#define RM_TRACKING_LEARNING_H

#include "compute/tracking/placing.h"

/* Radians. The most that a state's `coasted` may reach. */
#define RM_MOST_COASTED 0.1

/* What the last frame had learnt, or what the settings assume. */
struct rm_tracker_state rm_tracker_state(const struct rm_history *history,
                                         const struct rm_scene_settings *settings);

/* Takes in a frame that was placed on a keyframe of that median depth. Only a frame whose motion is
 * known shows the shutter. */
void rm_tracker_learn(const struct rm_scene_settings *settings, const struct rm_placing *attempt,
                      double depth, bool shows_shutter, struct rm_tracker_state *learnt);

#endif
