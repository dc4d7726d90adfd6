#include "tests/reference/heightmap/heightmap.h"

#include <math.h>
#include <stdlib.h>

static double centre(struct reference_column column, int layer) {
    return column.z_top - (layer + 0.5) * column.dz;
}

void reference_add_evidence(struct reference_column column, double height, double variance,
                            double outlier_rate, double *totals) {
    double spread = variance + column.dz * column.dz / 12;
    for (int i = 0; i < column.layers && !isnan(height + variance); i++) {
        double density =
            exp(-pow(centre(column, i) - height, 2) / (2 * spread)) / sqrt(2 * M_PI * spread);
        double floor_density = outlier_rate / (column.layers * column.dz);
        totals[i] += floor(1024 * log1p((1 - outlier_rate) * density / floor_density) + 0.5);
    }
}

static void softmax(const double *values, double scale, int count, double *probabilities) {
    double highest = -INFINITY, sum = 0;
    for (int i = 0; i < count; i++)
        highest = fmax(highest, values[i] * scale);
    for (int i = 0; i < count; i++)
        sum += probabilities[i] = exp(values[i] * scale - highest);
    for (int i = 0; i < count; i++)
        probabilities[i] /= sum;
}

static double blurred(const double *values, int count, int at, double deviation) {
    double sum = 0, weights = 0;
    int radius = (int)round(3 * deviation);
    for (int distance = -radius; distance <= radius; distance++) {
        int from = at + distance;
        while (from < 0 || from >= count)
            from = from < 0 ? -1 - from : 2 * count - 1 - from;
        double weight = distance ? exp(-0.5 * pow(distance / deviation, 2)) : 1;
        sum += weight * values[from];
        weights += weight;
    }
    return sum / weights;
}

static double neighbour_weight(int dx, int dy, int radius) {
    double distance = hypot(dx, dy);
    if (distance == 0 || (radius > 1 && distance > radius))
        return 0;
    return radius == 1 ? 1 : 1 / distance;
}

static struct reference_surface summarise(struct reference_column column, const double *chances,
                                          double mode_radius) {
    int best = 0;
    for (int i = 0; i < column.layers; i++)
        best = chances[i] > chances[best] ? i : best;
    struct reference_surface surface = {.lead = INFINITY};
    double below = 0, squares = 0;
    for (int i = 0; i < column.layers; i++) {
        double offset = centre(column, i) - centre(column, best);
        if (fabs(offset) <= mode_radius + 1e-9) {
            surface.confidence += chances[i];
            surface.height += chances[i] * offset;
            squares += chances[i] * offset * offset;
        }
        if (below < 0.5 && below + chances[i] >= 0.5)
            surface.median = column.z_top - (i + (0.5 - below) / chances[i]) * column.dz;
        below += chances[i];
        if (i != best)
            surface.lead = fmin(surface.lead, log(chances[best] / chances[i]));
    }
    double mean = surface.height / surface.confidence;
    surface.height = centre(column, best) + mean;
    surface.variance = squares / surface.confidence - mean * mean + column.dz * column.dz / 12;
    return surface;
}

static bool has_evidence(const double *totals, int layers) {
    while (layers && totals[layers - 1] == 0)
        layers--;
    return layers > 0;
}

struct reference_surface reference_read_out(struct reference_column column, const double *totals,
                                            int width, int height, int x, int y,
                                            const struct rm_smoothing *smoothing,
                                            double mode_radius) {
    int layers = column.layers, radius = smoothing->radius;
    const double *own = totals + (y * width + x) * layers;
    bool known = has_evidence(own, layers);
    double beta = known ? smoothing->beta : smoothing->empty_beta, all_weights = 0;
    double *votes = calloc(2 * (size_t)layers, sizeof *votes), *chances = votes + layers;
    for (int dy = -radius; dy <= radius && beta > 0; dy++) {
        for (int dx = -radius; dx <= radius; dx++) {
            double weight = neighbour_weight(dx, dy, radius);
            all_weights += weight;
            if (weight == 0 || x + dx < 0 || x + dx >= width || y + dy < 0 || y + dy >= height)
                continue;
            const double *theirs = own + (dy * width + dx) * layers;
            known |= has_evidence(theirs, layers);
            softmax(theirs, 1.0 / 1024, layers, chances);
            for (int i = 0; i < layers; i++) {
                double chance = blurred(chances, layers, i, smoothing->tau / column.dz);
                votes[i] += weight * log(smoothing->rho + (1 - smoothing->rho) * layers * chance);
            }
        }
    }
    for (int i = 0; i < layers; i++)
        votes[i] = own[i] / 1024 + (beta > 0 ? beta * 8 / all_weights * votes[i] : 0);
    softmax(votes, 1, layers, chances);
    struct reference_surface surface = summarise(column, chances, mode_radius);
    free(votes);
    return known ? surface : (struct reference_surface){NAN, NAN, 0, NAN, INFINITY};
}

void reference_enumerate_messages(int layers, const double *evidence, const double *prior,
                                  double *messages) {
    for (int layer = 0; layer < layers; layer++) {
        double sums[2] = {0, 0};
        for (unsigned state = 0; state < 1U << layers; state++) {
            double log_weight = state ? evidence[__builtin_ctz(state)] : 0;
            for (int i = 0; i < layers; i++)
                log_weight += i != layer && state >> i & 1 ? prior[i] : 0;
            sums[state >> layer & 1] += exp(log_weight);
        }
        messages[layer] = log(sums[1] / sums[0]);
    }
}

struct reference_surface reference_fill(const float *heights, int width, int height, int x, int y,
                                        int distance) {
    const int directions[8][2] = {{1, 0},  {1, 1},   {0, 1},  {-1, 1},
                                  {-1, 0}, {-1, -1}, {0, -1}, {1, -1}};
    double weights = 0, sum = 0, squares = 0;
    for (int i = 0; i < 8; i++) {
        int column = x, row = y;
        while (column >= 0 && column < width && row >= 0 && row < height) {
            double value = heights[row * width + column], away = hypot(column - x, row - y);
            if (!isnan(value)) {
                double weight = away <= distance ? 1 / away : 0;
                weights += weight;
                sum += weight * value;
                squares += weight * value * value;
                break;
            }
            column += directions[i][0];
            row += directions[i][1];
        }
    }
    return (struct reference_surface){.height = sum / weights,
                                      .variance = squares / weights - pow(sum / weights, 2)};
}
