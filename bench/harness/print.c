/* The table for people: a line a row, and its details indented below. */
#include "bench/harness/harness.h"

#include <stdio.h>

static double number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static void print_cell(double value, int decimals) {
    if (value > 0)
        printf(" %10.*f", decimals, value);
    else
        printf(" %10s", "-");
}

void print_heading(const json_t *report) {
    printf("%s (%s, driver %s), %.0f host cores\n", text(report, "device"), text(report, "type"),
           text(report, "driver"), number(report, "host_cores"));
    printf("Milliseconds an image, frame or request. Targets are for an H100 or H200.\n\n");
    printf("%-30s %-9s %10s %10s %10s %10s %10s %10s\n", "row", "", "median", "99th", "target",
           "calls", "host MiB", "device MiB");
}

static void print_kernels(const json_t *kernels) {
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i);
        printf("    %-36s %10.4f   %.3g a call\n", text(kernel, "name"), number(kernel, "ms"),
               number(kernel, "launches"));
    }
}

static void print_wire(const json_t *row) {
    const json_t *timing = json_object_get(row, "server_timing_ms");
    if (timing)
        printf("    server: decode %.3f, queue %.3f, run %.3f, store %.3f, encode %.3f\n",
               number(timing, "decode"), number(timing, "queue"), number(timing, "run"),
               number(timing, "store"), number(timing, "encode"));
    double transport_ms = number(row, "transport_ms");
    if (transport_ms > 0)
        printf("    bare transport of %.0f bytes up and %.0f down: %.3f; the row takes %.1f times "
               "that\n",
               number(row, "request_bytes"), number(row, "answer_bytes"), transport_ms,
               number(row, "median_ms") / transport_ms);
    if (number(row, "clients") > 0)
        printf("    %.0f clients: %.0f a second (target %.0f; bare transport %.0f)\n",
               number(row, "clients"), number(row, "per_second"), number(row, "target_per_second"),
               number(row, "transport_per_second"));
    if (number(row, "target_p99_ms") > 0)
        printf("    the 99th percentile's target: %g\n", number(row, "target_p99_ms"));
}

void print_row(const json_t *row) {
    printf("%-30s %-9s", text(row, "name"), text(row, "mode"));
    print_cell(number(row, "median_ms"), 4);
    print_cell(number(row, "p99_ms"), 4);
    print_cell(number(row, "target_ms"), 4);
    print_cell(number(row, "calls"), 0);
    print_cell(number(row, "host_bytes") / RM_MIB, 0);
    print_cell(number(row, "device_bytes") / RM_MIB, 1);
    putchar('\n');
    print_kernels(json_object_get(row, "kernels"));
    print_wire(row);
    const json_t *growth = json_object_get(row, "growth");
    if (growth)
        printf("    against %s: a call's time x%.2f, host memory x%.2f, device memory x%.2f\n",
               text(row, "base"), number(growth, "time"), number(growth, "host"),
               number(growth, "device"));
    if (text(row, "error"))
        printf("    FAILED: %s\n", text(row, "error"));
    fflush(stdout);
}
